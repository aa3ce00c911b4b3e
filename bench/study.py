#!/usr/bin/env python3
"""Time and memory of `study` beside clock-table.sh, and how they grow with the study.

Usage: study.py CLOCK_TABLE_SH STUDY [LARGER_STUDY]

A study is a folder with jobs.db (table jobs) and rack-power.db (table power). The script needs
sqlite3, datamash and bc, and its helper get-rack12-energy.sh in STUDY.
"""

import os
import sqlite3
import statistics
import sys
from contextlib import closing
from pathlib import Path

from common import GPUGAUGE, Cost, cost

ROUNDS = 3
RUNS_PER_ROUND = 5
ARGS = ["jobs.db", "jobs", "rack-power.db", "power"]
RACK_ENERGY_COLUMN = 2


def run_in(folder: Path, *program: str) -> Cost:
    os.chdir(folder)
    return cost([*program, *ARGS])


def figures(output: str) -> list[list[str]]:
    """Without the rack energy, which is the helper's work and not the script's."""
    rows = [line.split() for line in output.splitlines() if not line.startswith("#")]
    return [[cell for i, cell in enumerate(row) if i != RACK_ENERGY_COLUMN] for row in rows]


def job_seconds(folder: Path) -> float:
    with closing(sqlite3.connect(f"{(folder / 'jobs.db').as_uri()}?mode=ro", uri=True)) as jobs:
        return float(jobs.execute("SELECT sum(end - start) FROM jobs").fetchone()[0])


def describe(name: str, costs: list[Cost]) -> float:
    wall_s = statistics.median(one.wall_s for one in costs)
    print(f"{name}: {wall_s:.3f} s, {max(one.peak_mib for one in costs):.1f} MiB")
    return wall_s


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    script, *studies = (Path(argument).resolve() for argument in sys.argv[1:])
    theirs = []
    ours: dict[Path, list[Cost]] = {study: [] for study in studies}
    for _ in range(ROUNDS):
        theirs.append(run_in(studies[0], "bash", str(script)))
        for study in studies * RUNS_PER_ROUND:
            ours[study].append(run_in(study, GPUGAUGE, "study"))
    assert figures(theirs[0].output) == figures(ours[studies[0]][0].output)

    script_s = describe(script.name, theirs)
    ours_s = [describe(f"gpugauge on {study.name}", ours[study]) for study in studies]
    print(f"{script.name} / gpugauge: {script_s / ours_s[0]:.1f}")
    if len(studies) > 1:
        size = job_seconds(studies[1]) / job_seconds(studies[0])
        print(f"{size:.1f} times the size takes {ours_s[1] / ours_s[0]:.1f} times as long")


if __name__ == "__main__":
    main()
