"""`tune --live --scrape` where the page shows too little, judged by the simulator's truth."""

import pytest
import sanitizers
from live_run import Run
from program import require_root
from servers import Case

SERVE = "serve --step-time 0.015"


@pytest.fixture
def judge(tmp_path):
    require_root()

    def judge(*flags, script, gpus=1):
        run = Run(Case("vllm", "a100", 600, 2), tmp_path, list(flags))
        run.env |= sanitizers.environment()
        (tmp_path / "job.txt").write_text(script + "\n")
        return run.judge(tmp_path / "log")

    return judge


def covers(outcome, key, truth):
    low, high = outcome.result[key]["ci95"]
    return low <= truth <= high


@pytest.mark.parametrize(
    "bound, step_s, words",
    [
        ("tpot_p99=20ms", 0.011, "bucket from 0.01 s to 0.025 s"),
        ("tpot_p90=24.5ms", 0.023, "--limit tpot_p90=0.025s can be kept"),
        ("tpot_p99=20ms", 0.03, "over its limit of 0.02 s"),
    ],
)
def test_a_bound_inside_a_bucket_is_not_guessed_at(judge, bound, step_s, words):
    outcome = judge("--limit", bound, script=f"serve --seconds 60 --step-time {step_s} --rates 2")
    assert words in outcome.result["conclusion"] and outcome.slowdown_pct < 0.01


def test_a_bound_on_latency_needs_the_page(virtual):
    said = virtual.prepare(1)("tune", "--live", "--limit", "ttft_p95=1s", "--", "true", status=2)
    assert "--scrape URL" in said.stderr
