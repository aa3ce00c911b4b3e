"""Reading a real process's progress, and keeping our messages out of its lines."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict, namedtuple

import pytest
from control import on
from program import BUILD, require_root, wait_until
from tmux import Tmux

Report = namedtuple("Report", "at_s done left has_end")

# Notes when each step ended in the file `truth`.
PRELUDE = """
import sys, time
from tqdm import tqdm, trange
truth = open("truth", "w")
def work(seconds=0.03):
    time.sleep(seconds)
    print(time.monotonic(), file=truth, flush=True)
"""


@pytest.fixture
def python():
    """The command for a script that uses the real tqdm."""
    if not importlib.util.find_spec("tqdm"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs python3-tqdm")
    return lambda script: [sys.executable, "-c", PRELUDE + script]


class Probe:
    """The product's progress source around a command, with its reports by series."""

    def __init__(self, program):
        self.program, self.folder = program, program.folder

    def argv(self, command, pattern="-", file="-"):
        return [str(BUILD / "tests/shim/progress-probe"), "reports", pattern, file, *command]

    def start(self, command, pattern="-", file="-", **options):
        argv = self.argv(command, pattern, file)
        return subprocess.Popen(argv, cwd=self.folder, env=self.program.env, **options)

    def run(self, command, **options):
        with open(self.folder / "output", "wb") as out:
            assert self.start(command, stdout=out, stderr=out, **options).wait(100) == 0
        return (self.folder / "output").read_bytes().decode()

    def on_terminal(self, command, *patterns):
        """The lines of the first screen on which all the patterns match."""
        (self.folder / "start").write_text(shlex.join(self.argv(command)))
        terminal = Tmux(self.program)
        terminal("new-session", "-d", "-x", 60, "-y", 12, "sh start")
        terminal.is_open = True
        try:
            return terminal.wait(*patterns).rstrip().splitlines()
        finally:
            terminal.close()

    @property
    def series(self):
        found = defaultdict(list)
        path = self.folder / "reports"
        for line in path.read_text().split("\n")[:-1] if path.exists() else []:
            at_s, series, done, left, has_end = map(float, line.split())
            found[series].append(Report(at_s, done, left, has_end))
        return list(found.values())

    @property
    def done(self):
        return [series[-1].done for series in self.series]


@pytest.fixture
def probe(gpugauge):
    return Probe(gpugauge)


@pytest.mark.realtime
def test_a_tqdm_bar_is_dated_when_it_is_drawn(probe, python):
    script = """
for step in trange(12):
    if step % 3 == 0:
        tqdm.write("{'loss': 1.23}", file=sys.stderr)
    work(0.25)
"""
    assert "found the job's progress: a tqdm bar, up to 12" in probe.run(python(script))
    (reports,), truth = probe.series, (probe.folder / "truth").read_text().split()
    assert [(r.done, r.left) for r in reports] == [(n, 12 - n) for n in range(1, 13)]
    assert all(0 < r.at_s - float(at_s) < 0.1 for r, at_s in zip(reports, truth))


@pytest.mark.parametrize("leave", [True, False])
@pytest.mark.parametrize("pattern", ["-", r"(\d+)/\d+"])
def test_nested_tqdm_bars(probe, python, leave, pattern):
    script = f"""
for epoch in trange(3, mininterval=0):
    for step in trange(20, mininterval=0, leave={leave}):
        work(0.01)
    for step in trange(5, mininterval=0, leave={leave}, desc="Validation"):
        work(0.01)
    tqdm.write(f"saved checkpoint at step {{20 * epoch + 20}}")
"""
    probe.run(python(script), pattern=pattern)
    assert probe.done == [60, 15]
    assert all(report.done + report.left == 60 for report in probe.series[0])


def test_tqdm_bars_of_two_workers(probe, python):
    script = """
bars = [tqdm(total=90, position=n, mininterval=0, miniters=1, leave=False) for n in (0, 1)]
for tick in range(60):
    work(0.005)
    bars[tick % 3 == 0].update()
"""
    probe.run(python(script))
    assert sorted(probe.done) == [20, 40]


def test_a_log_that_comes_goes_and_is_rewritten(probe):
    log = probe.folder / "logs/md.log"

    def write(mode, *counts):
        before = sum(probe.done)
        for count in counts:
            with open(log, mode) as file:
                file.write(f"step {count}/100\n")
            mode = "a"
            time.sleep(0.03)
        wait_until(lambda: sum(probe.done) == before + len(counts))

    with probe.start(["cat"], file="logs/md.log", stdin=subprocess.PIPE) as run:
        time.sleep(0.2)
        log.parent.mkdir()
        write("w", 1, 2, 3)
        log.rename(log.with_suffix(".1"))
        write("w", 4, 5)
        write("w", 6, 7, 8)
        log.unlink()
        write("w", 9)
    assert run.returncode == 0 and probe.done == [9]


@pytest.mark.parametrize("redirect", [">>", ">"])
def test_old_content_of_a_log_and_the_output_are_not_counted(probe, redirect):
    (probe.folder / "log").write_text("done\n" * 3)
    script = f"seq 9 | sed 's/.*/a done/' {redirect} log; echo done"
    probe.run(["sh", "-c", script], pattern="done", file="log")
    assert probe.done == [9] and not probe.series[0][-1].has_end


@pytest.mark.parametrize(
    "script, file, advice",
    [
        ("echo hello 1", "-", "no progress was recognised in the output; give --progress"),
        ("true", "log", "log has not been created; check the name"),
        ("echo hello 1 >log", "log", "no progress was recognised in log"),
        ("seq -f 'step %g' 3000 >log", "log", "log was written in a few large blocks"),
    ],
)
def test_what_cannot_be_counted_is_explained(probe, script, file, advice):
    assert advice in probe.run(["sh", "-c", script], file=file)


def test_progress_is_found_after_a_flood(probe):
    script = "yes 'loss 0.3 at 12:00' | head -c 100000000; sleep 1; seq -f 'step %g/9' 0 9"
    assert probe.start(["sh", "-c", script], stdout=subprocess.DEVNULL).wait(100) == 0
    assert probe.done == [9]


@pytest.mark.parametrize("file", ["-", "log"])
def test_a_message_waits_for_the_end_of_the_line(probe, file):
    script = r"printf 'step 1/9\nstep 2/9\nhalf' | tee log; sleep 0.5; printf ' a line\nlast'"
    assert probe.run(["sh", "-c", script], file=file).splitlines() == [
        "step 1/9",
        "step 2/9",
        "half a line",
        "gpugauge: found the job's progress: lines with 'step N', up to 9",
        "last",
    ]


def test_a_message_does_not_wait_for_ever_in_a_file(probe, python):
    output = probe.run(python("for step in trange(35): work(0.2)"))
    before, after = re.split(r"\ngpugauge: .*\n", output)
    assert all(re.fullmatch(r" *\d+%.*\] *", bar) for bar in (before + after).splitlines()[1:])
    assert after.startswith("\r") and "35/35" in after


@pytest.mark.parametrize("lines_before", [0, 40])
@pytest.mark.parametrize("titles", [["outer"], ["outer", "inner"], ["outer", "middle", "inner"]])
def test_a_message_goes_above_the_bars_on_a_terminal(probe, python, titles, lines_before):
    script = f"""
print("earlier\\n" * {lines_before} + "start")
bars = [tqdm(total=9000 + len(title), desc=title) for title in {titles}]
while True:
    work()
    bars[-1].update()
"""
    screen = probe.on_terminal(python(script), "gpugauge", r"\| [2-9]\d/900")
    start, message, *bars = screen[-2 - len(titles) :]
    assert start == "start" and re.fullmatch(r"gpugauge: found .* up to 900\d", message)
    assert [bar.split(":")[0] for bar in bars] == titles


def test_a_message_goes_above_a_line_that_rests(probe):
    script = r"seq 30; printf 'step 1/9\nstep 2/9\nhalf'; sleep 3; printf ' a line'; sleep 60"
    assert probe.on_terminal(["sh", "-c", script], "a line")[-4:] == [
        "step 2/9",
        "gpugauge: found the job's progress: lines with 'step N', up",
        "to 9",
        "half a line",
    ]


def test_live_needs_no_pattern(gpugauge, sim):
    require_root()
    job = sim.work("--steps", 20, "--step-time", 0.04, "--progress", "bar")
    lines = gpugauge("tune", *on(sim), "--live", *job).stderr.splitlines()
    assert lines.count("gpugauge: found the job's progress: a tqdm bar, up to 20") == 1
    assert not [line for line in lines if "%|" in line and not re.search(r"\d/20$", line)]


@pytest.mark.parametrize("seconds", [30, 130])
def test_a_long_job_is_pointed_to_live(virtual, seconds):
    virtual.prepare(1)
    job = virtual.sim.work("--seconds", seconds, "--progress", "lines")
    err = virtual("tune", "--max-slowdown", 8, "--max-runs", 9, "--", *job).stderr
    hints = re.findall(r"gpugauge (tune --live --max-slowdown 8 -- .*)", err)
    assert len(hints) == (seconds > 120)
    for hint in hints:
        assert "found the job's progress" in virtual.prepare(1)(*shlex.split(hint)).stderr
