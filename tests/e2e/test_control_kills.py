"""However a run is killed, no setting is left, and no process of a repeated job."""

import json
import os
import random
import shlex
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from control import calls, guardian, journal, on, processes, settings
from program import require_root, wait_until
from sanitizers import expect_crash
from simulator import MODELS

WAYS = ["INT", "TERM", "HUP", "SEGV", "KILL", "group", "guardian too", "everything of ours"]
KILLS_PER_WAY = 25
FOUND = ("cap=333", "lock=300,1305")


@pytest.fixture(autouse=True)
def as_root():
    require_root()


def start_sweep(gpugauge, sim, seconds):
    """Its job has a child in a session of its own."""
    script = f"setsid {shlex.join(sim.work('--seconds', seconds))} & wait"
    flags = ["--clocks", "900,1200", "--power-caps", 200, "--restore-clock", "300,1305", "-n", 1]
    flags += ["--min-time", 0, "--no-warmup", "--fresh"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return gpugauge.start(
        "sweep", *on(sim), *flags, "sh", "-c", script, start_new_session=True, **quiet
    )


def kill_at_once(pids):
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def kill(gpugauge, sweep, way):
    if way == "group":
        os.killpg(sweep.pid, signal.SIGKILL)
    elif way == "guardian too":
        kill_at_once([sweep.pid, *guardian(gpugauge)])
    elif way == "everything of ours":
        reapers = [pid for pid, line in processes(gpugauge).items() if "job-reaper" in line]
        kill_at_once([sweep.pid, *guardian(gpugauge), *reapers])
    else:
        os.kill(sweep.pid, signal.Signals[f"SIG{way}"])


def reach_moment(gpugauge, sim, rng, moment):
    """The sweep makes five changes: the cap, two clocks, and the two that put them back."""
    if moment < 10:
        sim.set(f"trap=block-{('before', 'after')[moment % 2]}", f"trap-skip={moment // 2}")
    sweep = start_sweep(gpugauge, sim, 600 if moment in range(10, 14) else 0.03)
    if moment < 10:
        wait_until(lambda: sim.truth()["gpus"][0]["trapped_pid"])
    elif moment < 14:
        wait_until(lambda: sim.truth()["running"])
    else:
        time.sleep(rng.uniform(0, 0.05) if moment < 19 else rng.uniform(0, 0.6))
    return sweep


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_seeded_kills(gpugauge, sim, way):
    if way == "SEGV":
        expect_crash(gpugauge)
    rng = random.Random(way)
    for moment in range(KILLS_PER_WAY):
        sim.init(*FOUND)
        found = settings(sim)
        with reach_moment(gpugauge, sim, rng, moment) as sweep:
            kill(gpugauge, sweep, way)
            sim.set("trap=none")
            sweep.wait(60)
        if way in WAYS[-2:]:
            gpugauge("restore")
        wait_until(lambda: not processes(gpugauge))
        assert settings(sim) == found and "reset_lock" not in calls(sim), moment
        assert journal(gpugauge) == [], moment


@pytest.fixture
def crashed(gpugauge, sim):
    """A GPU that a sweep and its guardian left changed."""
    sim.init(*FOUND)
    with start_sweep(gpugauge, sim, 600) as sweep:
        wait_until(lambda: sim.truth()["running"])
        kill(gpugauge, sweep, "guardian too")
    wait_until(lambda: not processes(gpugauge))
    assert settings(sim)["cap_w"] == 200
    (path,) = gpugauge.folder.glob("state/*.json")
    return path


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_next_controller_restores_first(gpugauge, sim, crashed):
    err = gpugauge("run", *on(sim), "--power-cap", 250, "true").stderr
    assert "back to 333 W" in err
    assert (settings(sim)["cap_w"], settings(sim)["lock_mhz"]) == (333, [300, 1305])


def test_restore_leaves_what_someone_has_changed_since(gpugauge, sim, crashed):
    sim.set("cap=180", "lock=600")
    actions = [note["action"] for note in gpugauge.json("restore")["actions"]]
    assert actions == ["left", "left"] and not crashed.exists()
    assert (settings(sim)["cap_w"], settings(sim)["lock_mhz"]) == (180, [600, 600])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("is_busy", [True, False])
def test_restore_knows_its_ceiling_though_the_clock_is_under_it(gpugauge, sim, model, is_busy):
    sim.init(f"model={model}", "lock-delay-ms=5")
    mhz = {"t4": 1500, "a100": 1395, "rtx4080": 3105, "gb10": 2900}.get(model, 1965)
    flags = "--clock", mhz, "--restore-clock", "none"
    with gpugauge.start("run", *on(sim), *flags, "cat", stdin=-1) as run:
        wait_until(lambda: settings(sim)["lock_mhz"])
        kill(gpugauge, run, "guardian too")
    with sim.start("--util", 100 * is_busy):
        assert [note["action"] for note in gpugauge.json("restore")["actions"]] == ["restored"]
    assert settings(sim)["lock_mhz"] is None


def test_entry_from_another_boot_is_dropped(gpugauge, sim, crashed):
    edit(crashed, boot="another")
    before = calls(sim)
    gpugauge("restore")
    assert calls(sim) == before and not crashed.exists()


def test_restore_goes_by_uuid_not_by_index(gpugauge, sim):
    sim.init("gpus=2")
    in_job = {"GPUGAUGE_SIM_VISIBLE": "1"}
    with gpugauge.start("run", *on(sim, 1), "--power-cap", 200, "cat", stdin=-1, env=in_job) as run:
        wait_until(lambda: settings(sim, 1)["cap_w"] == 200)
        kill(gpugauge, run, "guardian too")
    gpugauge("restore", *on(sim, 0))
    assert settings(sim, 1)["cap_w"] == 200
    gpugauge("restore")
    assert settings(sim, 1)["cap_w"] == 400 and calls(sim, 0) == {}


@pytest.mark.parametrize("changes, cause", [({"format": 2}, "newer"), ({"changes": 7}, "damaged")])
def test_entry_that_cannot_be_read_is_kept_and_blocks_control(
    gpugauge, sim, crashed, changes, cause
):
    edit(crashed, **changes)
    text = crashed.read_text()
    assert cause in gpugauge("restore", status=1).stdout
    assert cause in gpugauge("run", *on(sim), "--power-cap", 250, "true", status=1).stderr
    assert crashed.read_text() == text and settings(sim)["cap_w"] == 200


def test_job_that_ignores_term_is_ended(gpugauge, sim):
    script = "trap '' TERM; touch ready; env -i setsid sleep 600 & echo $! > pid; wait"
    with gpugauge.start("sweep", "-p", "x=1", "--no-warmup", "sh", "-c", script, "{x}") as sweep:
        wait_until(lambda: (gpugauge.folder / "pid").exists())
        sweep.terminate()
        assert sweep.wait(30) == 143
    assert not os.path.exists(f"/proc/{int((gpugauge.folder / 'pid').read_text())}")


def test_term_reaches_the_child_of_a_wrapper_that_stays(gpugauge):
    child = "trap 'touch saved; exit' TERM; while :; do sleep 0.05; done"
    job = ["bash", "-c", 'trap : TERM; sh -c "$0"; :', child, "{x}"]
    gpugauge("sweep", "-p", "x=1", "-n", 1, "--no-warmup", "--timeout", 0.5, *job, status=1)
    assert (gpugauge.folder / "saved").exists()
