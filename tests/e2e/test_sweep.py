"""What a sweep measures, keeps and resumes."""

import os
import pty
import shlex
import signal
import time

import pytest
from control import calls, on, results, settings, unnamed
from program import require_root, wait_until

QUICK = ("--min-time", 0, "--no-warmup")
NO_LOCK = ("--restore-clock", "none")


@pytest.fixture
def root():
    require_root()


@pytest.mark.slow
@pytest.mark.realtime
def test_clocks_give_the_simulators_curve(gpugauge, sim, root):
    flags = [
        "--clocks",
        "default,1020:1260:240",
        "-n",
        2,
        "--min-time",
        0,
        "-m",
        r"n=: (\d+) images",
    ]
    report = gpugauge.json("sweep", *on(sim), *flags, *sim.work("--seconds", 2))
    points = {point["setting"]["clock_mhz"]: point for point in report["points"]}
    assert [points[mhz]["measured_clock_mhz"]["mean"] for mhz in (None, 1260, 1020)] == [
        1410,
        1260,
        1020,
    ]
    assert points[1020]["slowdown_pct"]["mean"] == pytest.approx(15.3, abs=2)
    assert points[1020]["energy_saved_pct"]["mean"] == pytest.approx(24, abs=2.5)
    assert points[1020]["metrics"]["n"]["value"]["mean"] == 200
    assert settings(sim)["lock_mhz"] is None and report == gpugauge.json("report", "last")


def test_all_caps_stay_under_the_one_found_and_only_the_jobs_gpu_changes(gpugauge, sim, root):
    sim.init("gpus=2", "cap=160")
    job = sim.work("--seconds", 0.1, "--gpu", 1)
    flags = ["--power-caps", "all", "-n", 1, "--min-time", 0]
    gpugauge("sweep", *flags, *job, env=unnamed(sim, 0, 1))
    assert sorted(results(gpugauge, "power_cap_w")) == [(110,), (135,), (160,)]
    assert calls(sim, 0) == {} and settings(sim, 1)["cap_w"] == 160


@pytest.mark.realtime
def test_gpu_that_only_one_parameter_uses_is_held_from_the_start(gpugauge, sim, root):
    sim.init("gpus=2")
    flags = ["--power-caps", 200, "-p", "g=0,1", "-n", 1, "--min-time", 0]
    gpugauge("sweep", *on(sim, 0, 1), *flags, *sim.work("--seconds", 1, "--gpu", "{g}"))
    for power_w, marks in results(gpugauge, "power_w, marks"):
        assert 150 < power_w < 205 and "held_late" not in marks
    assert calls(sim, 0) == calls(sim, 1) == {"cap": 2}


def test_parameters_run_in_shuffled_blocks(gpugauge):
    flags = ["-p", "a=1,2,3", "-p", r"b=x y,{a}\,$HOME", "-n", 4, *QUICK]
    gpugauge("sweep", *flags, "sh", "-c", 'echo "$0|$1" >> order', "{a}", "{b}{c}")
    order = (gpugauge.folder / "order").read_text().splitlines()
    blocks = [tuple(order[start : start + 6]) for start in range(0, 24, 6)]
    expected = {f"{a}|{b}{{c}}" for a in "123" for b in ("x y", "{a},$HOME")}
    assert len(order) == 24 and all(set(block) == expected for block in blocks)
    assert len(set(blocks)) > 1


@pytest.mark.realtime
def test_short_job_is_repeated_inside_a_measurement(gpugauge, sim):
    job = sim.work("--steps", 1, "--step-time", "{t}")
    gpugauge("sweep", "-p", "t=0.2", "-n", 1, "--min-time", 2, *job)
    ((executions, time_s, energy_j, marks),) = results(
        gpugauge, "executions, time_s, gpu_energy_j, marks"
    )
    assert 2 <= executions <= 10 and 1.7 < time_s * executions < 2 + 1.5 * time_s
    assert energy_j == pytest.approx(240 * 0.2 + 60 * time_s, rel=0.05) and marks == ""


def test_failures_are_recorded_and_the_sweep_goes_on(gpugauge):
    script = "seq 5000 >&2; echo why {x} >&2; case {x} in bad) exit 3;; slow) sleep 600;; esac"
    flags = ["-p", "x=good,bad,slow", "-n", 1, "--timeout", 1, *QUICK]
    result = gpugauge("sweep", *flags, "sh", "-c", script, status=1)
    assert "2 of the measurements failed" in result.stderr and "4999" not in result.stderr
    rows = {row[0]: row[1:] for row in results(gpugauge, "params, outcome, exit_status, message")}
    assert rows["x=good"] == ("ok", 0, None) and rows["x=slow"][0] == "timeout"
    assert rows["x=bad"][:2] == ("failed", 3) and rows["x=bad"][2].endswith("5000\nwhy bad")


@pytest.mark.parametrize(
    "fault, flags", [("clock", ["--clocks", "600:900:15"]), ("cap", ["--power-caps", "100:300:10"])]
)
def test_setting_that_does_not_hold_is_no_data_point(gpugauge, sim, root, fault, flags):
    sim.init(f"{fault}-control=ignored")
    job = sim.work("--seconds", 0.4)
    assert (
        "ignores them"
        in gpugauge("sweep", *on(sim), *flags, *NO_LOCK, *QUICK, *job, status=1).stderr
    )
    assert results(gpugauge, "outcome") == [("not_held",)] * 3
    assert gpugauge.json("report", "last")["points"] == []


def test_other_process_stops_the_sweep(gpugauge, sim, root):
    job = sim.work("--seconds", 1.5)
    with gpugauge.start("sweep", *on(sim), "--power-caps", "200,250", *QUICK, *job) as sweep:
        wait_until(lambda: sim.truth()["running"])
        with sim.start("--util", 0):
            assert sweep.wait(30) == 1 and "--allow-shared" in sweep.stderr.read()
    assert settings(sim)["cap_w"] == 400 and results(gpugauge, "run") == []


class Resumable:
    """A sweep of six measurements whose fourth waits until it is killed."""

    def __init__(self, gpugauge):
        self.gpugauge, self.job = gpugauge, gpugauge.folder / "job"
        self.job.write_text("#!/bin/sh\necho >> $RUNS\n[ $(wc -l < $RUNS) != 4 ] || sleep 600\n")
        self.job.chmod(0o755)
        self.runs = gpugauge.folder / "runs"
        gpugauge.env["RUNS"] = str(self.runs)
        store = gpugauge.folder / "gpugauge.db"
        self.args = [
            "sweep",
            "--store",
            store,
            "-p",
            "x=1,2,3",
            "-n",
            2,
            *QUICK,
            "env",
            self.job,
            "{x}",
        ]
        self.first = gpugauge.start(*self.args)
        wait_until(lambda: self.runs.exists() and self.count() == 4)

    def count(self):
        return len(self.runs.read_text())

    def kill(self):
        self.first.kill()
        self.first.communicate()


def test_same_command_line_resumes(gpugauge, sim):
    sweep = Resumable(gpugauge)
    sweep.kill()
    assert "3 of 6 measurements are done" in gpugauge(*sweep.args).stderr
    assert sweep.count() == 7 and len(set(results(gpugauge, "experiment, params, block"))) == 6
    assert "resuming" not in gpugauge(*sweep.args).stderr and sweep.count() == 13


@pytest.mark.parametrize(
    "change", ["fresh", "executable", "folder", "driver", "GPU", "alive", "cap"]
)
def test_resumes_only_where_all_is_the_same(gpugauge, sim, change):
    sweep = Resumable(gpugauge)
    if change != "alive":
        sweep.kill()
    if change == "fresh":
        sweep.args.insert(1, "--fresh")
    elif change == "executable":
        sweep.job.write_text(sweep.job.read_text() + "# edited\n")
    elif change == "folder":
        gpugauge.wrapper = ["env", "-C", gpugauge.sysroot]
    elif change == "driver":
        sim.init(driver="535.54")
    elif change == "cap":
        sim.set("cap=220")
    elif change == "GPU":
        sim.init("gpus=2")
        gpugauge.env["GPUGAUGE_SIM_VISIBLE"] = "1"
    err = gpugauge(*sweep.args).stderr
    if change == "alive":
        sweep.kill()
    assert sweep.count() == 10 and "resuming" not in err
    assert change in ("fresh", "alive", "cap") or change in err.split("is not resumed: ")[1]


def test_progress_bar_and_estimate_on_a_terminal(gpugauge):
    ours, theirs = pty.openpty()
    gpugauge("sweep", "-p", "t=0.1,0.2", "-n", 1, "--min-time", 0, "sleep", "{t}", stderr=theirs)
    time.sleep(0.1)
    text = os.read(ours, 8192).decode()
    assert "2 measurements will take about 1 s" in text and "[##########..........] 1/2" in text
    os.close(ours)
    os.close(theirs)


def test_run_stores_only_when_asked(gpugauge, sim):
    gpugauge("run", "true")
    assert not (gpugauge.folder / "gpugauge.db").exists()
    result = gpugauge.json("run", "--store", "gpugauge.db", "-n", 2, *sim.work("--seconds", 0.6))
    stored = results(gpugauge, "kind, gpu_energy_j, command")
    assert [row[1] for row in stored] == pytest.approx(
        [run["gpu_energy_j"] for run in result["runs"]]
    )
    assert stored[0][0] == "run" and shlex.split(stored[0][2]) == result["command"]


@pytest.mark.parametrize(
    "flags, cause",
    [
        ([], "nothing to sweep"),
        (["--clocks", "900,,1200"], "is not a number"),
        (["--clocks", "900:1200"], "FROM:TO:STEP"),
        (["--power-caps", "1:1e9:1"], "limit of 100000"),
        (["-p", "x"], "NAME=VALUE"),
        (["-p", "y=1"], "{y} is not in the command"),
        (["-p", "x=1", "-p", "x=2"], "twice"),
        (["-p", "x=1,2", "-n", 100000], "limit"),
    ],
)
def test_bad_plan(gpugauge, flags, cause):
    assert cause in gpugauge("sweep", *flags, "touch", "ran{x}", status=2).stderr
    assert not list(gpugauge.folder.glob("ran*"))


def test_all_caps_stay_under_the_lowest_of_several(gpugauge, sim, root):
    sim.init("gpus=2", "1.cap=130")
    job = sim.work("--seconds", 0.2, "--gpu", "0,1")
    gpugauge("sweep", *on(sim, 0, 1), "--power-caps", "all", "-n", 1, "--min-time", 0, *job)
    assert sorted(results(gpugauge, "power_cap_w")) == [(105,), (130,)]


def test_missing_program_is_one_failure(gpugauge):
    gpugauge("sweep", "-p", "p=./none,true", "-n", 1, "--min-time", 0, "{p}", status=1)
    assert sorted(results(gpugauge, "outcome, exit_status")) == [("failed", 127), ("ok", 0)]


@pytest.mark.realtime
def test_suspended_measurement_is_made_again(gpugauge, sim):
    args = ["-p", "t=1", "-n", 1, *QUICK, *sim.work("--seconds", "{t}")]
    with gpugauge.start("sweep", *args, start_new_session=True) as sweep:
        wait_until(lambda: sim.truth()["running"])
        os.killpg(sweep.pid, signal.SIGSTOP)
        time.sleep(2)
        os.killpg(sweep.pid, signal.SIGCONT)
        assert sweep.wait(30) == 0
    ((time_s, marks),) = results(gpugauge, "time_s, marks")
    assert time_s < 1.8 and marks == ""
