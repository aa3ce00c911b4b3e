"""The virtual clock stands for the real one: a dozen runs on each give the same results."""

import shutil

import pytest
from control import on
from program import Program, require_root
from simulator import Simulator

pytestmark = [pytest.mark.realtime, pytest.mark.plain]

STEADY = "--seconds", 4
BURSTY = "--steps", 4, "--step-time", 0.4, "--pace", 1
PACED = "--steps", 40, "--step-time", 0.03, "--pace", 0.1


@pytest.fixture
def both(virtual, tmp_path):
    """Calls a function with the real program and with the virtual one, on like machines."""

    def call(function, *settings):
        folder = tmp_path / "real"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        real = Program(folder)
        sim = Simulator(real).init(*settings)
        return function(real, sim), function(virtual.prepare(1, *settings), virtual.sim)

    return call


@pytest.mark.parametrize(
    "load, settings",
    [
        (STEADY, []),
        (STEADY, ["counter=none", "delay-ms=20"]),
        (STEADY, ["counter=stuck", "power=mean-only"]),
        (BURSTY, ["power=old", "gpus=4"]),
        (BURSTY, ["delay-ms=50"]),
        (PACED, ["power=short-window"]),
        (PACED, ["power=short-window", "counter=wrong-unit"]),
    ],
)
def test_run(both, load, settings):
    def run(gpugauge, sim):
        result = gpugauge.json("run", "-m", r"n=(\d+) images,", "--", *sim.work(*load))
        (truth,) = sim.truth()["workloads"]
        labels = (
            result["marks"],
            result["gpus"][0]["energy_source"],
            result["metrics"]["n"]["value"],
        )
        return result["gpu_energy_j"]["mean"] / truth["energy_j"], result["time_s"]["mean"], labels

    real, virtual = both(run, *settings)
    assert real[:2] == pytest.approx(virtual[:2], rel=0.02) and real[2] == virtual[2]
    assert real[0] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("settings", [[], ["counter=none"]])
def test_monitor(both, settings):
    def monitor(gpugauge, sim):
        result = gpugauge.json("monitor", "-i", 0.9, "-o", "log", "--", *sim.work(*BURSTY))
        summary = gpugauge.json("analyze", "log")["all"]
        assert summary["energy_j"] == pytest.approx(result["gpus"][0]["energy_j"], abs=0.01)
        assert summary["energy_source"] == ("power" if settings else "counter")
        return summary["energy_j"], result["samples"]

    real, virtual = both(monitor, *settings)
    assert real == pytest.approx(virtual, rel=0.03)


def test_a_held_clock(both):
    require_root()

    def run(gpugauge, sim):
        args = *on(sim), "--clock", 900, "--restore-clock", "none"
        result = gpugauge.json("run", *args, "--", *sim.work("--seconds", 3))
        assert sim.truth()["gpus"][0]["lock_mhz"] is None
        return result["gpu_energy_j"]["mean"], result["time_s"]["mean"]

    real, virtual = both(run)
    assert real == pytest.approx(virtual, rel=0.02)


@pytest.mark.parametrize("live", [False, True])
def test_tune(both, live):
    require_root()

    def tune(gpugauge, sim):
        if live:
            args = "--live", "--progress", r"step (\d+)"
            job = sim.work("--steps", 500, "--step-time", 0.06, "--progress", "lines")
        else:
            args, job = ("--min-time", 1.5, "--max-runs", 11), sim.work("--seconds", 1.5)
        result = gpugauge.json("tune", *on(sim), "--max-slowdown", 10, *args, "--", *job)
        # A late run in the search can put the winner a step past the limit.
        assert result["reason"] in ("confirmed", "over-limit"), result["conclusion"]
        assert list(result["candidate"]) == ["clock_mhz"]
        return result["energy_saved_pct"]["mean"], result["slowdown_pct"]["mean"]

    real, virtual = both(tune)
    assert real == pytest.approx(virtual, abs=3.5)
