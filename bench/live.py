#!/usr/bin/env python3
"""Judges `tune --live` on many kinds of job by the simulator's truth. Run it as root."""

import argparse
import itertools
import statistics

from live_jobs import KINDS
from live_report import (
    add_options,
    lengths,
    matching,
    p95,
    part,
    percent,
    print_table,
    run_all,
    run_one,
    shares,
)
from live_run import Case, Outcome

SHORT_S, SHORT_LATEST_LOCK_MS = 150, 350


def kind_names(text: str) -> list[str]:
    return matching([*KINDS, "short"], text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", "--kinds", type=kind_names, default="*", help="such as 'steady,tqdm*,short' (all)")
    add("-m", "--models", default="a100,h100,rtx4080", help="(%(default)s)")
    add("-l", "--lengths", type=lengths, default="600,3600", help="in seconds (%(default)s)")
    add("--regex", action="store_true", help="give --progress for every kind, not only servers")
    add_options(parser, Case.parse)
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


def summarise(runs: list[Outcome]) -> None:
    groups: dict[str, list[Outcome]] = {}
    for run in runs:
        groups.setdefault(row_name(run.case), []).append(run)
    print_kinds(groups)
    print_targets(groups)


def main() -> None:
    options = parse_options()
    if options.list:
        rows = [[kind.name, str(kind.gpus), kind.about] for kind in KINDS.values()]
        rows.append(["short", "1", f"`steady` for {SHORT_S} s, with quicker locks"])
        print_table(["Kind", "GPUs", "Job"], rows)
    elif options.show or options.rerun:
        run_one(options.rerun or options.show, options)
    else:
        run_all(choose_cases(options), options, summarise)


if __name__ == "__main__":
    main()
