"""Tuning inside one run."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from control import calls, guardian, on, processes, settings
from program import require_root, wait_until
from sanitizers import expect_crash

# Relays the workload's steps as an unmodified Python program would print them: never flushed.
PYTHON = """
import subprocess, sys
for line in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE).stdout:
    print("batch done")
"""

# Adds the mean time of each ten steps.
TIMER = """
import subprocess, sys, time
last = time.monotonic()
for n, line in enumerate(subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout):
    print(line, end="")
    if n % 10 == 9:
        now = time.monotonic()
        print(f"took {100 * (now - last):.2f} ms")
        last = now
"""


@pytest.fixture(autouse=True)
def as_root():
    require_root()


def live(sim, pattern=r"step (\d+)"):
    return "tune", *on(sim), "--live", "--progress", pattern


def steps(sim, count, *more):
    return sim.work("--steps", count, "--step-time", 0.04, "--progress", "lines", *more)


@pytest.mark.slow
@pytest.mark.realtime
def test_two_thousand_steps_with_a_slow_start(gpugauge, sim):
    job = steps(sim, 2000, "--startup", 2, "--exit", 5)
    done = gpugauge(*live(sim), "--json", "--max-slowdown", 10, *job, status=5)
    result, (truth,) = json.loads(done.stdout), sim.truth()["workloads"]
    assert result["verdict"] == "saves" and settings(sim)["lock_mhz"] is None
    saved_j = 2 * 60 + 80 * 300 - truth["energy_j"]
    assert saved_j > 0.12 * 80 * 300 and truth["duration_s"] < 1.1 * 82
    assert result["job_saved_j"]["mean"] == pytest.approx(saved_j, rel=0.15)
    printed = [line for line in done.stderr.splitlines() if line.startswith("step ")]
    assert printed == [f"step {i}/2000" for i in range(1, 2001)]


@pytest.mark.slow
@pytest.mark.realtime
def test_a_bound_on_a_metric_is_kept(gpugauge, sim):
    flags = "--max-slowdown", "none", "--metric", r"ms=took ([\d.]+)", "--limit", "ms=43"
    job = sys.executable, "-c", TIMER, *steps(sim, 1000)
    done = gpugauge(*live(sim), "--json", *flags, *job)
    took = [float(line.split()[1]) for line in done.stderr.splitlines() if line.startswith("took")]
    assert sum(ms > 43 for ms in took) < 0.15 * len(took) and max(took[1:]) < 46
    assert json.loads(done.stdout)["job_saved_pct"]["mean"] > 5


@pytest.mark.parametrize("style", ["bar", "python"])
def test_progress_is_seen_as_it_happens(gpugauge, sim, style):
    if style == "bar":
        args = [
            *live(sim, r"(\d+)/\d+"),
            *sim.work("--steps", 9000, "--step-time", 0.04, "--progress", "bar"),
        ]
    else:
        script = f"{shlex.join([sys.executable, '-c', PYTHON, *steps(sim, 9000)])} | cat"
        args = [*live(sim, "batch done"), "sh", "-c", script]
    with open(os.devnull, "w") as null, gpugauge.start(*args, stdout=null, stderr=null) as run:
        wait_until(lambda: settings(sim)["lock_mhz"])
        run.terminate()
        assert run.wait(30) == 143 and settings(sim)["lock_mhz"] is None


def test_output_and_input_pass_unchanged(gpugauge, sim):
    data = bytes(range(256)) * 2000
    (gpugauge.folder / "in").write_bytes(data)
    with open(gpugauge.folder / "in") as source, open(gpugauge.folder / "out", "w") as out:
        err = gpugauge(*live(sim), "cat", stdin=source, stdout=out).stderr
    assert (gpugauge.folder / "out").read_bytes() == data
    assert "no line of the output matched" in err and calls(sim) == {}


def test_the_job_sees_streams_like_its_own(gpugauge, sim):
    script = "test ! -t 1 && for i in $(seq 300); do echo $i; echo $i. >&2; done"
    with open(gpugauge.folder / "out", "w") as out:
        gpugauge(*live(sim), "sh", "-c", script, stdout=out, stderr=out)
    lines = (gpugauge.folder / "out").read_text().splitlines()
    assert lines[:600] == [f"{i}{dot}" for i in range(1, 301) for dot in ("", ".")]
    with gpugauge.start(*live(sim), "yes", stdout=subprocess.PIPE) as run:
        run.stdout.close()
        assert run.wait(30) in (128 + signal.SIGPIPE, -signal.SIGPIPE)
    with open("/dev/full", "w") as full:
        err = gpugauge(*live(sim), "seq", 100000, stdout=full, status=1).stderr
    assert "could not be written: No space left" in err


@pytest.mark.realtime
@pytest.mark.parametrize(
    "pattern, more, cure",
    [(r"step \d+/(\d+)", [], "hardly moves"), (r"step (\d+)", ["--buffered"], "stdbuf -oL")],
)
def test_output_that_cannot_be_counted_is_explained(gpugauge, sim, pattern, more, cure):
    job = sim.work("--steps", 700, "--step-time", 0.005, "--progress", "lines", *more)
    result = gpugauge.json(*live(sim, pattern), *job)
    assert cure in result["problem"] and result["job_saved_j"] is None


@pytest.mark.slow
@pytest.mark.realtime
@pytest.mark.parametrize("failure", ["killed", "crashed", "guardian killed", "other process"])
def test_failure_restores_the_gpu_and_the_job_runs_on(gpugauge, sim, failure):
    if failure == "crashed":
        expect_crash(gpugauge)
    out = gpugauge.folder / "out"
    with open(out, "w") as file, gpugauge.start(*live(sim), *steps(sim, 300), stdout=file) as run:
        wait_until(lambda: settings(sim)["lock_mhz"])
        if failure == "other process":
            sim.set("process=1:100")
        elif failure == "guardian killed":
            os.kill(*guardian(gpugauge), signal.SIGKILL)
        else:
            run.send_signal(signal.SIGKILL if failure == "killed" else signal.SIGSEGV)
        wait_until(
            lambda: not guardian(gpugauge) or failure in ("other process", "guardian killed")
        )
        wait_until(lambda: settings(sim)["lock_mhz"] is None)
        assert sim.truth()["running"]
        _, err = run.communicate()
    wait_until(lambda: not processes(gpugauge))
    assert len(out.read_text().splitlines()) == 301 and settings(sim)["lock_mhz"] is None
    assert failure in ("killed", "crashed") or ("the job runs on" in err and run.returncode == 0)


@pytest.mark.parametrize(
    "fault", ["lock=210,1395", "clock-control=unsupported", "clock-control=ignored"]
)
def test_falls_back_to_the_cap(gpugauge, sim, fault):
    sim.init(fault)
    found = settings(sim)
    with open(os.devnull, "w") as null, gpugauge.start(
        *live(sim), *steps(sim, 9000), stdout=null
    ) as run:
        wait_until(lambda: settings(sim)["cap_w"] < 400)
        run.terminate()
        assert "tuning the power cap" in run.communicate()[1]
    assert settings(sim) == found
