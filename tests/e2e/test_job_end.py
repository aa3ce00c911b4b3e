"""When a job that leaves processes behind is over, and what a pause does to its energy."""

import json
import shlex
import signal
import time

import pytest
from control import on, processes
from program import require_root, wait_until

pytestmark = pytest.mark.realtime

HELPER = "setsid sleep 8 >/dev/null 2>&1 </dev/null & "


def job(sim, script, seconds):
    return "--", "sh", "-c", script.format(shlex.join(sim.work("--seconds", seconds)))


@pytest.mark.parametrize(
    "script, seconds",
    [
        (HELPER + "{}", 1.5),
        ("{} &", 1.5),
        ("(sleep 1; {}) &", 2.5),
        (HELPER + "{} & sleep 0.5", 1.5),
        (HELPER + "({}; sleep 8) >/dev/null 2>&1 & sleep 0.5", 1.5),
    ],
)
def test_it_is_over_when_no_survivor_holds_a_gpu(gpugauge, sim, script, seconds):
    result = gpugauge.json("run", *job(sim, script, 1.5))
    assert seconds < result["time_s"]["mean"] < seconds + 0.3 and result["marks"] == []
    assert result["gpu_energy_j"]["mean"] == pytest.approx(450 + 60 * (seconds - 1.5), rel=0.05)
    helpers = [line for line in processes(gpugauge).values() if line.startswith("sleep 8")]
    assert bool(helpers) == script.startswith(HELPER)


def test_what_is_left_running_is_named(gpugauge, sim):
    err = gpugauge("run", *job(sim, HELPER + "{}", 0.5)).stderr
    assert "left running holds no GPU: sleep (pid" in err


def test_analyze_knows_of_a_pause_that_cost_the_log_energy(gpugauge, sim):
    sim.init("counter=none")
    script = "touch began; sleep 3; touch ended; sleep 0.3"
    with gpugauge.start("monitor", "-o", "log", "sh", "-c", script) as monitor:
        wait_until((gpugauge.folder / "began").exists)
        monitor.send_signal(signal.SIGSTOP)
        wait_until((gpugauge.folder / "ended").exists)
        monitor.send_signal(signal.SIGCONT)
        assert "partial" in monitor.communicate()[1]
    total = gpugauge.json("analyze", "log")["all"]
    assert total["energy_partial"] and total["energy_source"] == "power"


def test_monitor_sees_that_between_sparse_samples(gpugauge, sim):
    gpugauge("monitor", "-o", "log", *job(sim, HELPER + "{} & sleep 0.7", 1.5))
    assert 1.5 < float((gpugauge.folder / "log").read_text().split(",")[-1]) < 2.2


def test_a_helper_hides_no_slowdown(gpugauge, sim):
    require_root()
    args = "sweep", *on(sim), "--clocks", "1410,705", "-n", 1, "--min-time", 1
    result = gpugauge.json(*args, *job(sim, HELPER + "{}", 2))
    (slowed,) = [point for point in result["points"] if not point["reference"]]
    assert slowed["slowdown_pct"]["mean"] == pytest.approx(40, abs=4)


@pytest.mark.realtime
@pytest.mark.parametrize("command", [["sweep", "--param", "x=1", "-n", 1], ["tune"]])
def test_experiments_need_not_wait(gpugauge, sim, command):
    require_root()
    began_s = time.monotonic()
    args = *command, *on(sim), "--no-wait", "--min-time", 0, "sh", "-c", HELPER + ": {x}"
    gpugauge(*args)
    assert time.monotonic() - began_s < 7


@pytest.mark.parametrize("counter", ["ok", "none"])
def test_only_a_counter_spans_a_pause_of_gpugauge(gpugauge, sim, counter):
    sim.init(f"counter={counter}")
    script = "touch began; sleep 0.5; {}; sleep 0.5; touch ended; sleep 1"
    with gpugauge.start("run", "--json", *job(sim, script, 2)) as run:
        wait_until((gpugauge.folder / "began").exists)
        run.send_signal(signal.SIGSTOP)
        wait_until((gpugauge.folder / "ended").exists)
        run.send_signal(signal.SIGCONT)
        result = json.loads(run.communicate()[0])
    assert "suspended" in result["marks"] and ("partial" in result["marks"]) == (counter == "none")
    if counter == "ok":
        expected_j = 240 * 2 + 60 * result["time_s"]["mean"]
        assert result["gpu_energy_j"]["mean"] == pytest.approx(expected_j, rel=0.02)
