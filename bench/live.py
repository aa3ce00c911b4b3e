#!/usr/bin/env python3
"""Judges `tune --live` on many kinds of job by the simulator's truth. Run it as root."""

import argparse
import fnmatch
import itertools
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BUILD
from live_jobs import KINDS
from live_run import Case, Outcome, Run

SHORT_S, SHORT_LATEST_LOCK_MS = 150, 350

# A run's store and journal are synced, which costs nothing in memory.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None

BADNESS: dict[str, Callable[[Outcome], float]] = {
    "overrun": lambda run: run.overrun,
    "share": lambda run: -math.inf if run.share_pct is None else -run.share_pct,
    "error": lambda run: max(run.slowdown_error, run.saving_error),
    "advice": lambda run: max(run.advice_error, run.advice_overrun),
}


def kind_names(text: str) -> list[str]:
    names = []
    for pattern in text.split(","):
        matches = fnmatch.filter([*KINDS, "short"], pattern)
        if not matches:
            raise argparse.ArgumentTypeError(f"no kind is called '{pattern}'; see --list")
        names += matches
    return list(dict.fromkeys(names))


def seed_range(text: str) -> range:
    first, _, last = text.rpartition("-")
    return range(int(first or 1), int(last) + 1)


def lengths(text: str) -> list[int]:
    return [int(seconds) for seconds in text.split(",")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", "--kinds", type=kind_names, default="*", help="such as 'steady,tqdm*,short' (all)")
    add("-m", "--models", default="a100,h100,rtx4080", help="(%(default)s)")
    add("-s", "--seeds", type=seed_range, default="20", help="N for 1 to N, or FIRST-LAST (20)")
    add("-l", "--lengths", type=lengths, default="600,3600", help="in seconds (%(default)s)")
    add("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="runs at a time")
    add(
        "-w", "--worst", type=int, default=0, metavar="N", help="list the N worst runs of each sort"
    )
    add("--flags", type=shlex.split, default="", help="for tune, as in --flags='--max-slowdown 10'")
    add("--regex", action="store_true", help="give --progress for every kind, not only servers")
    add("--list", action="store_true", help="describe the kinds")
    add("--show", type=Case.parse, metavar="RUN", help="write a run's files and print its commands")
    add("--rerun", type=Case.parse, metavar="RUN", help="do that, run it, and keep its output")
    return parser.parse_args()


def choose_cases(options: argparse.Namespace) -> list[Case]:
    cases = []
    for kind, model, seed in itertools.product(
        options.kinds, options.models.split(","), options.seeds
    ):
        if kind == "short":
            cases.append(Case("steady", model, SHORT_S, seed, SHORT_LATEST_LOCK_MS))
        else:
            cases += [Case(kind, model, seconds, seed) for seconds in options.lengths]
    return cases


def row_name(case: Case) -> str:
    return "short" if case.latest_lock_ms == SHORT_LATEST_LOCK_MS else case.kind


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


def print_kinds(groups: dict[str, list[Outcome]]) -> None:
    header = ["Kind", "Runs", "Best saves", "Median share", "Least", "Worst overrun", "Over by 1"]
    rows = [
        [
            name + ("" if KINDS[runs[0].case.kind].is_seen else " (unseen)"),
            str(len(runs)),
            percent(statistics.median, [run.best_saved_pct for run in runs]),
            percent(statistics.median, shares(runs)),
            percent(min, shares(runs)),
            f"{max(run.overrun for run in runs):+.2f}",
            part(runs, lambda run: run.overrun > 1),
            p95(run.slowdown_error for run in runs),
            p95(run.saving_error for run in runs),
            part(runs, lambda run: run.advised is not None),
            p95(run.advice_error for run in runs),
        ]
        for name, runs in groups.items()
    ]
    print_table([*header, "Slowdown error", "Saving error", "Advises", "Its error"], rows)


def print_targets(groups: dict[str, list[Outcome]]) -> None:
    long = {name: runs for name, runs in groups.items() if name != "short"}
    every = list(itertools.chain(*groups.values()))
    advised = [run for run in every if run.advised]
    seen = [
        (statistics.median(shares(runs)), name)
        for name, runs in long.items()
        if KINDS[name].is_seen and shares(runs)
    ]
    weakest = "{:.0f}% ({})".format(*min(seen)) if seen else "-"
    median = percent(statistics.median, shares(itertools.chain(*long.values())))
    short = percent(statistics.median, shares(groups.get("short", [])))
    rows = [
        ("Runs over the limit by more than 1 point", part(every, lambda r: r.overrun > 1), "1%"),
        ("Runs over it by 3 points", str(sum(run.overrun >= 3 for run in every)), "0"),
        ("Reported slowdown within 1 point", part(every, lambda r: r.slowdown_error <= 1), "95%"),
        ("Reported saving within 1 point", part(every, lambda r: r.saving_error <= 1), "95%"),
        ("Median share of the best fixed setting's saving", median, "90%"),
        ("The same for the weakest kind whose progress can be seen", weakest, "75%"),
        (f"The same for a steady job of {SHORT_S} s", short, "75%"),
        ("Runs that recommend a setting", part(every, lambda r: r.advised is not None), ""),
        ("It is over the limit by over 1 point", part(advised, lambda r: r.advice_overrun > 1), ""),
        ("Both its figures are within 1 point", part(advised, lambda r: r.advice_error <= 1), ""),
    ]
    print_table([f"{len(every)} runs", "Measured", "Target"], rows)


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


def run_all(options: argparse.Namespace) -> None:
    def judge(case: Case) -> Outcome | None:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            try:
                return Run(case, Path(folder), options.flags, options.regex).judge()
            except subprocess.CalledProcessError as failure:
                print(f"{case} ended with status {failure.returncode}", file=sys.stderr)
                return None

    cases, began_s = choose_cases(options), time.monotonic()
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [run for run in pool.map(judge, cases) if run]
    groups: dict[str, list[Outcome]] = {}
    for run in runs:
        groups.setdefault(row_name(run.case), []).append(run)
    if runs:
        print_kinds(groups)
        print_targets(groups)
    for name, badness in BADNESS.items() if options.worst else ():
        print_runs(f"Worst {name}", sorted(runs, key=badness, reverse=True)[: options.worst])
    hours, times = sum(case.seconds for case in cases) / 3600, os.times()
    cpu_s = sum(times[:4])
    print(
        f"\n{hours:.1f} hours of jobs in {time.monotonic() - began_s:.0f} s ({cpu_s:.0f} s of CPU)"
    )
    if len(runs) < len(cases):
        sys.exit(f"{len(cases) - len(runs)} runs failed and are left out; see one with --rerun")


def main() -> None:
    options = parse_options()
    if options.list:
        rows = [[kind.name, str(kind.gpus), kind.about] for kind in KINDS.values()]
        rows.append(["short", "1", f"`steady` for {SHORT_S} s, with quicker locks"])
        print_table(["Kind", "GPUs", "Job"], rows)
    elif options.show or options.rerun:
        run_one(options.rerun or options.show, options)
    else:
        run_all(options)


if __name__ == "__main__":
    main()
