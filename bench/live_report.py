"""What the benchmarks of `tune --live` share: their options, making the runs, and the tables."""

import argparse
import fnmatch
import math
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BUILD
from live_run import Case, Outcome, Run

# A run's store and journal are synced, which costs nothing in memory.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None

BADNESS: dict[str, Callable[[Outcome], float]] = {
    "overrun": lambda run: run.overrun,
    "share": lambda run: -math.inf if run.share_pct is None else -run.share_pct,
    "error": lambda run: max(run.slowdown_error, run.saving_error),
    "advice": lambda run: max(run.advice_error, run.advice_overrun),
}


def matching(names: Sequence[str], patterns: str) -> list[str]:
    chosen = []
    for pattern in patterns.split(","):
        matches = fnmatch.filter(names, pattern)
        if not matches:
            raise argparse.ArgumentTypeError(f"no kind is called '{pattern}'; see --list")
        chosen += matches
    return list(dict.fromkeys(chosen))


def seed_range(text: str) -> range:
    first, _, last = text.rpartition("-")
    return range(int(first or 1), int(last) + 1)


def lengths(text: str) -> list[int]:
    return [int(seconds) for seconds in text.split(",")]


def add_options(parser: argparse.ArgumentParser, parse_case: Callable[[str], Case]) -> None:
    add = parser.add_argument
    add("-s", "--seeds", type=seed_range, default="20", help="N for 1 to N, or FIRST-LAST (20)")
    add("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="runs at a time")
    add(
        "-w", "--worst", type=int, default=0, metavar="N", help="list the N worst runs of each sort"
    )
    add("--flags", type=shlex.split, default="", help="for tune, as in --flags='--max-slowdown 10'")
    add("--list", action="store_true", help="describe the kinds")
    add("--show", type=parse_case, metavar="RUN", help="write a run's files and print its commands")
    add("--rerun", type=parse_case, metavar="RUN", help="do that, run it, and keep its output")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths)), "|")


def shares(runs: Iterable[Outcome]) -> list[float]:
    return [run.share_pct for run in runs if run.share_pct is not None]


def percent(summary: Callable[[list[float]], float], values: list[float]) -> str:
    return f"{summary(values):.0f}%" if values else "-"


def part(runs: Sequence[Outcome], holds: Callable[[Outcome], bool]) -> str:
    return f"{100 * sum(map(holds, runs)) / len(runs):.1f}%" if runs else "-"


def p95(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[math.ceil(0.95 * len(ordered)) - 1]:.2f}"


def print_runs(title: str, runs: Iterable[Outcome]) -> None:
    rows = [
        [
            str(run.case),
            f"{run.slowdown_pct:.2f}%",
            f"{run.said('job_slowdown_pct'):.2f}%",
            f"{run.saved_pct:.2f}%",
            f"{run.said('job_saved_pct'):.2f}%",
            f"{run.best_saved_pct:.2f}% at {run.best_setting}",
            percent(min, shares([run])),
            "{:.2f}% slower, saves {:.2f}%".format(*run.advised) if run.advised else "-",
            f"{run.said('slowdown_pct'):.2f}%, {run.said('energy_saved_pct'):.2f}%",
            run.result["reason"],
        ]
        for run in runs
    ]
    header = [title, "Slower", "Said", "Saved", "Said", "Best fixed", "Share", "Advised", "Said"]
    print_table([*header, "Reason"], rows)


def run_one(case: Case, options: argparse.Namespace) -> None:
    run = Run(case, BUILD / "live" / str(case).replace(":", "_"), options.flags, options.regex)
    print(run.shell())
    if not options.rerun:
        return
    log = run.folder / "output"
    print(f"# The output is in {log}", flush=True)
    outcome = run.judge(log)
    for line in log.read_text(errors="replace").splitlines():
        if "gpugauge: " in line:
            print("#", line)
    print("#", outcome.result["conclusion"])
    print_runs("Run", [outcome])


def run_all(
    cases: Sequence[Case], options: argparse.Namespace, summarise: Callable[[list[Outcome]], None]
) -> None:
    def judge(case: Case) -> Outcome | None:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            try:
                return Run(case, Path(folder), options.flags, options.regex).judge()
            except subprocess.CalledProcessError as failure:
                print(f"{case} ended with status {failure.returncode}", file=sys.stderr)
                return None

    began_s = time.monotonic()
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [run for run in pool.map(judge, cases) if run]
    if runs:
        summarise(runs)
    for name, badness in BADNESS.items() if options.worst else ():
        print_runs(f"Worst {name}", sorted(runs, key=badness, reverse=True)[: options.worst])
    hours, times = sum(case.seconds for case in cases) / 3600, os.times()
    cpu_s = sum(times[:4])
    print(
        f"\n{hours:.1f} hours of jobs in {time.monotonic() - began_s:.0f} s ({cpu_s:.0f} s of CPU)"
    )
    if len(runs) < len(cases):
        sys.exit(f"{len(cases) - len(runs)} runs failed and are left out; see one with --rerun")
