#!/usr/bin/env python3
"""Judges `tune --live --batch` on recorded programs that print nothing. Run it as root."""

import argparse
import itertools
from collections.abc import Callable, Sequence

import live_run
from counter_jobs import (
    HALVES,
    KINDS,
    MODELS,
    PROGRAMS,
    SHAPES,
    Case,
    half_of,
    program_of,
    shape_of,
)
from live_report import add_options, lengths, matching, p95, part, print_table, run_all, run_one
from live_run import Outcome

HOUR_S = 3600
SIGNALS = {"gpm": "DRAM and FP", "memory": "Memory utilisation only"}

# The least share of the best saving, and the most runs that are over the limit by a point.
TARGETS = {
    ("gpm", HOUR_S): "85%; 1%, none by 3",
    ("gpm", 600): "75%; 2%",
    ("gpm", 240): "65%; 2%",
    ("memory", HOUR_S): "70%; 2%",
}

FIGURES = ["Runs", "Best saves", "Saves", "Share", "Over by 1", "By 3", "Worst", "Slowdown error"]


def kind_names(text: str) -> list[str]:
    return PROGRAMS if text == "alone" else matching(list(KINDS), text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", "--kinds", type=kind_names, default="*", help="such as 'fft,spin-*' or alone (all)")
    add("-m", "--models", choices=[*MODELS, "all"], default="all", help="with GPM, or without")
    add("-l", "--lengths", type=lengths, help="in seconds (those that have a target)")
    add("--limits", type=lengths, default="5,10", help="in percent (%(default)s)")
    add("--half", choices=[*HALVES, "all"], default="all", help="of the programs (%(default)s)")
    add_options(parser, Case.parse)
    parser.set_defaults(regex=False)
    return parser.parse_args()


def choose_cases(options: argparse.Namespace) -> list[Case]:
    """A job that is more than one program alone gets every fourth seed, and by default an hour."""
    setups = list(itertools.product(MODELS, options.lengths) if options.lengths else TARGETS)
    cases = []
    for (model, seconds), kind, limit in itertools.product(setups, options.kinds, options.limits):
        is_alone = kind in PROGRAMS
        if options.half not in ("all", half_of(program_of(kind))):
            continue
        if options.models in ("all", model) and (is_alone or options.lengths or seconds == HOUR_S):
            seeds = options.seeds if is_alone else options.seeds[::4]
            cases += [Case(kind, model, seconds, seed, limit_pct=limit) for seed in seeds]
    return cases


def figures(runs: Sequence[Outcome]) -> list[str]:
    """The share is that of the mean saving, in the mean of the best fixed settings' savings."""
    best_pct = sum(run.best_saved_pct for run in runs) / len(runs)
    saved_pct = sum(run.saved_pct for run in runs) / len(runs)
    return [
        str(len(runs)),
        f"{best_pct:.1f}%",
        f"{saved_pct:.1f}%",
        f"{100 * saved_pct / best_pct:.0f}%" if best_pct >= live_run.LEAST_SAVING_PCT else "-",
        part(runs, lambda run: run.overrun > 1),
        str(sum(run.overrun >= 3 for run in runs)),
        f"{max(run.overrun for run in runs):+.2f}",
        p95(run.slowdown_error for run in runs),
    ]


def grouped(
    runs: Sequence[Outcome], label: Callable[[Outcome], tuple[str, ...]]
) -> dict[tuple[str, ...], list[Outcome]]:
    groups: dict[tuple[str, ...], list[Outcome]] = {}
    for run in runs:
        groups.setdefault(label(run), []).append(run)
    return groups


def setup(run: Outcome) -> str:
    return f"{SIGNALS[run.case.model]}, {run.case.seconds // 60} min"


def half(run: Outcome) -> str:
    return half_of(program_of(run.case.kind))


def print_groups(
    header: list[str], runs: Sequence[Outcome], label: Callable[[Outcome], tuple[str, ...]]
) -> None:
    if runs:
        rows = [[*names, *figures(group)] for names, group in grouped(runs, label).items()]
        print_table([*header, *FIGURES], rows)


def summarise(runs: list[Outcome]) -> None:
    def target(run: Outcome) -> str:
        return TARGETS.get((run.case.model, run.case.seconds), "")

    runs = sorted(runs, key=half)
    alone = [run for run in runs if run.case.kind in PROGRAMS]
    others = [run for run in runs if run.case.kind not in PROGRAMS]
    header = ["Half", "Signal"]
    print_groups([*header, "Program"], alone, lambda r: (half(r), setup(r), r.case.kind))
    print_groups([*header, "Job"], others, lambda r: (half(r), setup(r), shape_of(r.case.kind)))
    print_groups([*header, "Limit"], alone, lambda r: (half(r), setup(r), f"{r.limit_pct:g}%"))
    print_groups([*header, "Target"], alone, lambda r: (half(r), setup(r), target(r)))


def main() -> None:
    options = parse_options()
    if options.list:
        names = {shape: "PROGRAM" if shape == "alone" else f"{shape}-PROGRAM" for shape in SHAPES}
        print_table(["Kind", "Job"], [[names[s], SHAPES[s].__doc__ or ""] for s in SHAPES])
        print_table(["Half", "Programs"], [[name, " ".join(HALVES[name])] for name in HALVES])
    elif options.show or options.rerun:
        run_one(options.rerun or options.show, options)
    else:
        run_all(choose_cases(options), options, summarise)


if __name__ == "__main__":
    main()
