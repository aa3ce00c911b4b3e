"""`tune --live --pid`: tuning a process that is running already."""

import json
import signal
import subprocess

import pytest
from control import on, settings
from program import require_root, wait_until


@pytest.fixture(autouse=True)
def as_root():
    require_root()


def is_changed(sim):
    now = settings(sim)
    return now["lock_mhz"] is not None or now["cap_w"] < 400


@pytest.fixture
def logging_job(gpugauge, sim, tmp_path):
    """A shell whose child works on the GPU, and writes its steps to job.log."""
    work = sim.work("--steps", 3000, "--step-time", 0.04, "--progress", "lines")
    script = '"$@" >job.log & trap "kill $!" TERM; wait'
    with subprocess.Popen(["sh", "-c", script, "-", *work], cwd=tmp_path, env=gpugauge.env) as job:
        wait_until(lambda: sim.truth()["running"])
        yield job
        job.terminate()


@pytest.mark.realtime
def test_ctrl_c_restores_and_reports_and_the_job_runs_on(gpugauge, sim, logging_job):
    flags = "--json", "--pid", logging_job.pid, "--progress-file", "job.log"
    with gpugauge.start("tune", *on(sim), "--live", *flags) as tool:
        wait_until(lambda: is_changed(sim))
        tool.send_signal(signal.SIGINT)
        out, err = tool.communicate()
    assert tool.returncode == 0 and "the process runs on" in err, err
    assert not is_changed(sim) and logging_job.poll() is None
    assert json.loads(out)["job_slowdown_pct"]["mean"] < 5


def test_a_killed_tuner_leaves_the_job_and_the_gpu_as_they_were(gpugauge, sim, logging_job):
    flags = "--pid", logging_job.pid, "--progress-file", "job.log"
    with gpugauge.start("tune", *on(sim), "--live", *flags) as tool:
        wait_until(lambda: is_changed(sim))
        tool.kill()
    wait_until(lambda: not is_changed(sim))
    assert logging_job.poll() is None


def test_a_neighbour_is_not_slowed(gpugauge, sim, logging_job):
    with sim.start("--seconds", 60):
        done = gpugauge("tune", *on(sim), "--live", "--pid", logging_job.pid, status=1)
    assert "someone else is computing" in done.stderr


@pytest.mark.parametrize(
    "flags, why",
    [
        ("--pid 1", "goes with --live"),
        ("--live --pid 1 -- true", "not both"),
        ("--live --pid 1 --progress step", "--progress-file"),
        ("--live --pid 1 --metric a=(b) --limit a=1", "no --metric"),
        ("--live --pid one", "not the id"),
    ],
)
def test_bad_usage(gpugauge, sim, flags, why):
    assert why in gpugauge("tune", *flags.split(), status=2).stderr


@pytest.mark.parametrize("conf, knob", [("none", "clock_mhz"), (None, "power_cap_w")])
def test_a_silent_job_is_tuned_by_the_counters_until_it_ends(virtual, conf, knob):
    """A GPU that is busy from the start, with persistence mode on, may have a lock."""
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            work = f"work --steps 6000 --scatter 1 --pid-as {process.pid}\n"
            (virtual.folder / "job.txt").write_text(work)
            job = (0, "job", "job.txt", "--truth", "truth.json")
            virtual.prepare(1, "persistence=on", events=[job, (640, "kill", process.pid)])
            flags = ["--restore-clock", conf] if conf else []
            result = virtual.json("tune", "--live", "--pid", process.pid, *flags)
        finally:
            process.kill()
    truth = json.loads((virtual.folder / "truth.json").read_text())
    assert list(result["setting"]) == [knob] and result["speed_signal"] == "dram-and-fp"
    assert 615 < truth["time_s"] < 630 and truth["energy_j"] < 0.92 * 600 * 300
