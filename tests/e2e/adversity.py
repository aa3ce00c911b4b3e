"""A table of the commands: for each a piece of work on a small disk, and its right result."""

import copy
import json
import shlex
import shutil
import socket
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Callable

import small_study
from boinc_standin import Standin
from campaign import CUDA, STANDINS, Campaign
from control import calls, on, settings
from disk import Disk
from exporter import Page
from formats import APP_CONFIG, FOLDER
from pytest import approx

BUSY_W, IDLE_W = 300, 60

# The counter steps every 100 ms, at each end of a run.
COUNTER_STEPS_J = 2 * 0.1 * BUSY_W

# It works, and meanwhile does what is set for this call of it. Then it becomes its arguments.
JOB = """#!/bin/sh
echo "$LC_ALL" >> {calls}
gpugauge-sim work --steps "${{STEPS:-15}}" --step-time 0.02 > /dev/null &
strike={calls}.$(wc -l < {calls})
if [ -e "$strike" ]; then sleep 0.15; . "$strike"; fi
wait
exec "$@"
"""

# It works until a tuner has changed the GPU's clock, and keeps the simulator's word for that. Only
# then does it do what is set for this call of it.
LIVE_JOB = """#!/bin/sh
echo "$LC_ALL" >> {calls}
gpugauge-sim work --seconds 100 --step-time 0.02 --progress lines &
work=$!
while [ -e /proc/$work/exe ]; do
    gpugauge-sim truth > {truth}
    grep -q '"lock_mhz": \\[' {truth} && break
    sleep 0.1
done
strike={calls}.$(wc -l < {calls})
if [ -e "$strike" ]; then . "$strike"; fi
sleep "${{LINGER_S:-0.2}}"
kill $work
wait
"""

LISTING = """NodeName=n1 CoresPerSocket=16 CPUTot=32 CPULoad=0.25 Gres=gpu:a100:4
   RealMemory=384000 Sockets=2 Boards=1 ThreadsPerCore=1 State=IDLE Partitions=main
"""


class Scene:
    """One simulated GPU under an administrator's cap, and a Disk as the working folder."""

    def __init__(self, gpugauge, sim, stack):
        self.gpugauge, self.sim, self.stack = gpugauge, sim, stack
        self.outside, self.started_s = gpugauge.folder, time.monotonic()
        self.disk = stack.enter_context(closing(Disk(gpugauge)))
        sim.init("cap=350")
        self.found = settings(sim)
        self.job = self.script("job", JOB.format(calls=self.outside / "calls"))

    def script(self, name, text):
        (path := self.outside / name).write_text(text)
        path.chmod(0o755)
        return path

    def at_call(self, number, command):
        """Has the job run a shell command in the middle of its work."""
        (self.outside / f"calls.{number}").write_text(command + "\n")

    def calls(self):
        """LC_ALL, as each call of the job had it."""
        path = self.outside / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def on_disk(self):
        """For helpers that lay files out in a Program's folder."""
        twin = copy.copy(self.gpugauge)
        twin.folder = self.disk.files
        return twin

    def bring(self, name):
        shutil.copyfile(FOLDER / name, self.disk.files / name)

    def stored(self, query):
        path = shutil.copyfile(self.disk.files / "gpugauge.db", self.outside / "copy.db")
        with closing(sqlite3.connect(path)) as store:
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return store.execute(query).fetchall()

    def assert_true(self, time_s, energy_j, call):
        """The figures are those of that call of the job, counted from 1, and of its idle ends."""
        truth = self.sim.truth()["workloads"][call - 1]
        assert truth["duration_s"] - 0.01 <= time_s <= time.monotonic() - self.started_s
        ends_s = time_s - truth["duration_s"]
        doubt_j = COUNTER_STEPS_J + (BUSY_W - IDLE_W) * ends_s
        assert energy_j == approx(truth["energy_j"] + IDLE_W * ends_s, abs=doubt_j)


@dataclass
class Work:
    args: list
    check: Callable  # of what `parse` makes of stdout
    writes: str = ""  # the file on the disk that it cannot do without
    parse: Callable = json.loads
    is_steady: bool = False  # it prints the same each time, and changes nothing

    def assert_right(self, result):
        self.check(self.parse(result.stdout))


COMMANDS = {}


def command(function):
    COMMANDS[function.__name__.replace("_", "-")] = function
    return function


def equal(pick, expected):
    def check(result):
        assert pick(result) == expected

    return check


def old_file(scene, name):
    (scene.disk.files / name).write_text("<!DOCTYPE html>\nwhat was there before\n")
    return name


@command
def status(scene):
    check = equal(lambda result: result["gpus"][0]["power_w"], IDLE_W)
    return Work(["status", "--json"], check, is_steady=True)


@command
def doctor(scene):
    check = equal(lambda text: scene.sim.uuid(0) in text, True)
    return Work(["doctor"], check, parse=str)


@command
def metrics(scene):
    check = equal(lambda text: "power_cap_w" in text, True)
    return Work(["metrics"], check, parse=str, is_steady=True)


@command
def monitor(scene):
    def check(result):
        summary = scene.gpugauge.json("analyze", "gpu_demon.log")
        whole = summary["all"]
        assert all(note.startswith("averages are of the samples") for note in summary["notes"])
        assert whole["energy_partial"] is False
        assert whole["rows"] == result["samples"]
        assert whole["energy_j"] == approx(result["gpus"][0]["energy_j"], abs=0.01)
        scene.assert_true(whole["duration_s"], whole["energy_j"], 1)

    return Work(["monitor", "--json", "-i", 0.5, scene.job], check, "gpu_demon.log")


@command
def analyze(scene):
    scene.bring("monitor.log")
    check = equal(lambda result: result["all"]["energy_j"], 1060.527)
    return Work(["analyze", "--json", "monitor.log"], check, is_steady=True)


@command
def run(scene):
    def check(result):
        assert len(result["runs"]) == 3
        for call, one in enumerate(result["runs"], 1):
            scene.assert_true(one["time_s"], one["gpu_energy_j"], call)

    flags = "--json", "-n", 3, "--power-cap", 250, "--store", "gpugauge.db"
    return Work(["run", *on(scene.sim), *flags, scene.job], check, "gpugauge.db")


@command
def tune(scene):
    def check(result):
        assert result["conclusion"] and len(result["runs"]) == len(scene.calls()) > 2
        for call, one in enumerate(result["runs"][1:], 2):
            scene.assert_true(one["time_s"], one["total_energy_j"], call)

    flags = "--json", "--min-time", 0, "--max-runs", 9, "--max-slowdown", "none"
    return Work(["tune", *on(scene.sim), *flags, scene.job], check, "gpugauge.db")


@command
def tune_live(scene):
    def check(result):
        (one,) = result["runs"]
        scene.assert_true(one["time_s"], one["total_energy_j"], 1)

    def assert_changed():
        """Under an unusable store the job never starts, and then nothing may be changed."""
        if scene.calls():
            assert json.loads(truth.read_text())["gpus"][0]["lock_mhz"], "it never set a clock"
        else:
            assert calls(scene.sim) == {}

    truth = scene.outside / "truth.json"
    job = scene.script("live-job", LIVE_JOB.format(calls=scene.outside / "calls", truth=truth))
    scene.stack.callback(assert_changed)
    flags = "--json", "--live", "--progress", r"step (\d+)"
    return Work(["tune", *on(scene.sim), *flags, job], check, "gpugauge.db")


@command
def sweep(scene):
    def check(result):
        runs = scene.stored("SELECT time_s, total_energy_j, power_cap_w FROM results ORDER BY run")
        assert result["finished"] and sorted(run[2] for run in runs) == [200, 250, 300]
        scene.assert_true(*runs[-1][:2], len(scene.calls()))
        printed = {p["setting"]["power_cap_w"]: p["time_s"]["mean"] for p in result["points"]}
        assert printed == approx({cap_w: time_s for time_s, _, cap_w in runs})

    flags = "--json", "--min-time", 0, "--power-caps", "200,250,300", "-n", 1, "--no-warmup"
    return Work(["sweep", *on(scene.sim), *flags, scene.job], check, "gpugauge.db")


@command
def restore(scene):
    lose = shlex.join(scene.sim.argv("set", "state=lost"))
    scene.gpugauge("run", *on(scene.sim), "--power-cap", 200, "sh", "-c", lose, status=1)
    scene.sim.set("state=ok")
    assert settings(scene.sim)["cap_w"] == 200
    check = equal(lambda result: [note["action"] for note in result["actions"]], ["restored"])
    return Work(["restore", "--json"], check)


@command
def report(scene):
    scene.bring("gpugauge.db")
    check = equal(lambda result: result["points"][0]["total_energy_j"]["mean"], approx(598.77042))
    return Work(["report", "--json", 1], check, is_steady=True)


@command
def study(scene):
    (folder := scene.outside / "study").mkdir()
    shutil.copytree(small_study.write_study(folder), scene.disk.files, dirs_exist_ok=True)
    check = equal(
        lambda text: [row for row in text.splitlines() if row[0] != "#"], small_study.ROWS
    )
    return Work(["study", *small_study.ARGS], check, parse=str, is_steady=True)


@command
def nodes(scene):
    (scene.disk.files / "listing").write_text(LISTING)
    check = equal(lambda result: result["nodes"][0]["gpus"][0]["count"], 4)
    return Work(["nodes", "--json", "listing"], check, is_steady=True)


def campaign(scene, *done):
    """One case, whose benchmark and simulator run the job first."""
    collect = Campaign(scene.on_disk())
    (scene.disk.files / "calls.log").symlink_to(scene.outside / "calls.log")
    for name in "benchmark", "simulator":
        scene.script(name, f'#!/bin/sh\nexec {scene.job} {STANDINS / name} "$@"\n')
    case = {"title": "atax", "suite": "poly", "command": str(scene.outside / "benchmark")}
    cases = [{**case, "args": [{"size": 10}]}]
    collect.write_yaml("etc/collects.yaml", {"repeat_times": 1, "cases": cases})
    experiment = {"version": "1.0", "message": "base", "runfile": str(scene.outside / "simulator")}
    collect.write_yaml("etc/simulations-title.yaml", {"experiment": experiment})
    ids = [one["id"] for stage in done for one in collect.json(stage)["traces"]]
    collect.write_yaml("etc/simulations.yaml", {"experiment": experiment, "trace_id": ids})
    return collect


def check_profile(scene, result, call):
    (profile,) = result["profiles"]
    assert profile["avg_nano_sec"] == 30000
    scene.assert_true(profile["time_s"], profile["gpu_energy_j"], call)


@command
def collect_profiles(scene):
    args = campaign(scene).args("profiles", "--json", *on(scene.sim), "--clock", 1200)
    args += "--restore-clock", "none"
    return Work(args, lambda result: check_profile(scene, result, 0), "gpugauge.db")


@command
def collect_traces(scene):
    def check(result):
        (trace,) = result["traces"]
        folders = list(scene.disk.files.glob("tmp/mnt-collector/traces/*"))
        assert [len(list(folder.glob("*.traceg"))) for folder in folders] == [2]
        assert trace["id"] in (scene.disk.files / "traceid/poly-atax.txt").read_text()

    return Work(campaign(scene).args("traces", "--json"), check, "gpugauge.db")


@command
def collect_simulations(scene):
    args = campaign(scene, "traces").args("simulations", "--collect", "etc/simulations.yaml")
    return Work(args, equal(int, 20000), "gpugauge.db")


@command
def collect_schedule(scene):
    def check(result):
        check_profile(scene, result, -2)
        assert [one["predict_cycle"] for one in result["simulations"]] == [20000]

    return Work(campaign(scene).args("schedule", "--json"), check, "gpugauge.db")


@command
def collect_report(scene):
    scene.bring("gpugauge.db")
    check = equal(lambda result: [one["cycles"] for one in result["profiles"]], [42300, 84600])
    return Work(["collect", "report", "--json"], check, is_steady=True)


@command
def collect_delete(scene):
    def check(result):
        assert result["deleted"] and scene.stored("SELECT * FROM traces") == []
        assert not list(scene.disk.files.glob("tmp/mnt-collector/traces/*"))

    flags = "--json", "--yes", "--machine", socket.gethostname(), "--cuda-version", CUDA
    return Work(campaign(scene, "traces").args("delete", *flags), check, "gpugauge.db")


@command
def collect_doctor(scene):
    check = equal(lambda text: "nsys" in text and "tracer_tool.so" in text, True)
    return Work(campaign(scene).args("doctor"), check, parse=str)


def boinc(scene):
    """A client whose data folder is on the disk."""
    env = dict(scene.gpugauge.env)
    client = scene.stack.enter_context(Standin(scene.on_disk()))
    scene.gpugauge.env.update(env)
    client.config.write_text(APP_CONFIG)
    client.flags[1] = scene.disk.path / "boinc"
    return client


@command
def govern_status(scene):
    check = equal(lambda result: (result["queued"], result["x"]), (4, 1))
    return Work(["govern", "--json", "--status", *boinc(scene).flags], check)


@command
def serve_once(scene):
    check = equal(lambda page: page("power_watts"), IDLE_W)
    return Work(["serve", "--once"], check, parse=Page)
