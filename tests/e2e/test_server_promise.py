"""`--scrape` on simulated servers on the virtual clock, judged by the simulator's truth."""

import json

import pytest
import sanitizers
from live_run import Run
from program import require_root
from pytest import approx
from servers import KINDS, Case, growth

MODELS = "a100", "h100", "rtx4080"
URL = "http://localhost:8000/metrics"
DECODER = "serve --step-time 0.02 --fixed 0.7 --token-time 0.0002 --scatter 3"


@pytest.fixture
def judge(tmp_path):
    require_root()

    def judge(*flags, kind="vllm", model="a100", script=None):
        run = Run(Case(kind, model, 600, 101), tmp_path, [str(flag) for flag in flags])
        run.env |= sanitizers.environment()
        if script:
            (tmp_path / "job.txt").write_text(script + "\n")
        return run.judge(tmp_path / "log")

    return judge


@pytest.mark.parametrize("place, kind", list(enumerate(KINDS)))
def test_the_time_per_token_is_kept_under_a_varying_load(judge, place, kind):
    outcome = judge(kind=kind, model=MODELS[place % len(MODELS)])
    assert (
        outcome.overrun < 0.5
        and outcome.saved_pct > (0.1 if kind == "whole-batches" else 0.65) * outcome.best_saved_pct
    )
    assert growth(outcome) < 2.5
    low, high = outcome.result["job_saved_pct"]["ci95"]
    assert outcome.slowdown_error < 1.5 and outcome.saving_error < 3.5
    assert low < outcome.saved_pct < high
    assert outcome.result["speed_signal"] == "time-per-token"


def test_a_change_of_load_does_not_pass_for_the_effect_of_a_clock(judge):
    """The time per token doubles and halves every few seconds, far beyond what a clock does."""
    outcome = judge(
        script=f"{DECODER} --seconds 600 --rates 10,50 --period 7 --tokens 40 --batch 500"
    )
    assert 2.5 < outcome.slowdown_pct < 5.5 and outcome.slowdown_error < 1.5


def test_a_standing_queue_keeps_the_baseline_unless_latency_does_not_matter(judge):
    backlog = f"{DECODER} --seconds 100 --rates 4 --batch 4"
    outcome = judge(script=backlog)
    assert outcome.slowdown_pct < 0.2 and "without a queue" in outcome.result["conclusion"]
    assert 3.5 < judge("--batch", script=backlog).slowdown_pct < 5.5


def test_work_that_the_page_does_not_count_runs_at_the_baseline(judge):
    outcome = judge(script=f"{DECODER} --seconds 30 --rates 4\nwork --seconds 300 --fixed 0")
    assert outcome.truth["time_s"] - outcome.baseline["time_s"] < 0.5


def test_a_bound_on_latency_alone_decides(judge):
    script = f"{DECODER} --seconds 900 --rates 2,6 --tokens 70 --spread 20"
    outcome = judge("--max-slowdown", "none", "--limit", "latency_p95=2.5s", script=script)
    assert outcome.baseline["latency_permilles_s"][949] < 2.2
    assert outcome.truth["latency_permilles_s"][949] < 2.5 and outcome.slowdown_pct > 8
    assert outcome.result["limits"][0]["max"] == 2.5


def test_a_bound_that_the_baseline_breaks_or_the_page_lacks_changes_nothing(judge):
    script = f"{DECODER} --seconds 60 --rates 4"
    outcome = judge("--limit", "tpot_p99=10ms", script=script)
    assert outcome.result["reason"] == "baseline-over-limit" and outcome.slowdown_pct < 0.01
    outcome = judge("--limit", "ttft_p95=1s", script=script + " --style llama.cpp")
    assert "no histogram" in outcome.result["problem"] and outcome.slowdown_pct < 0.01


@pytest.mark.parametrize("model, style", zip(MODELS, ["vllm", "sglang", "llama.cpp"]))
def test_run_gives_the_true_energy_of_a_token(virtual, model, style):
    script = f"{DECODER} --seconds 120 --rates 2,0 --period 20 --tokens 50 --style {style}\n"
    (virtual.folder / "job.txt").write_text(script)
    job = "--", *virtual.sim.argv("job", "job.txt", "--truth", "truth.json")
    server = virtual.prepare(1, f"model={model}").json("run", "--scrape", URL, *job)["server"]
    truth = json.loads((virtual.folder / "truth.json").read_text())
    assert server["tokens"]["mean"] == truth["tokens"] and not server["partial"]
    assert server["energy_per_token_j"]["mean"] == approx(truth["energy_j"] / truth["tokens"], 0.01)

    (virtual.folder / "idle.txt").write_text("serve --seconds 10 --rates 0\n")
    idle_w = (
        json.loads(virtual.sim("job", "idle.txt", "--predict").stdout)["baseline"]["energy_j"] / 10
    )
    net_j = truth["energy_j"] - idle_w * truth["time_s"]
    assert server["net_energy_per_token_j"]["mean"] == approx(net_j / truth["tokens"], 0.03)
    if style != "llama.cpp":
        assert server["net_energy_per_request_j"]["mean"] == approx(net_j / truth["requests"], 0.03)
    said = virtual.prepare(1, f"model={model}")("run", "--scrape", URL, *job).stderr
    assert f"generated token {truth['tokens']} " in " ".join(said.split())
