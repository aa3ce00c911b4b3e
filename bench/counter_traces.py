"""Turns the recordings in $GPUGAUGE_CORPUS/counters into traces for the simulator."""

import csv
import gzip
import os
import statistics
import sys
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

from common import BUILD

# Half-widths of the smoothing, in units of the top clock over the clock.
WIDTHS = (0.06, 0.12, 0.25, 0.5, 1.0, 4.0)

# The width is chosen on the clocks down to here, where the limits are met.
MOST_RATIO = 1.25

# The lowest clock of an A100, which was not recorded.
LOWEST_MHZ = 210

converting = threading.Lock()


def recordings() -> Path:
    folder = Path(os.environ.get("GPUGAUGE_CORPUS", "")) / "counters"
    if not (folder / "runs.csv").exists():
        sys.exit(f"{folder}/runs.csv is missing; set GPUGAUGE_CORPUS as docs/benchmarks.md says")
    return folder


def fit(points: dict[float, float], at: float, width: float) -> float:
    """The value at `at` of a straight line through the points around it."""
    width = max(width, 1.1 * sorted(abs(x - at) for x in points)[3])
    near = [(1 - abs(x - at) / width, x, y) for x, y in points.items() if abs(x - at) < width]
    total = sum(weight for weight, _, _ in near)
    mean_x = sum(weight * x for weight, x, _ in near) / total
    mean_y = sum(weight * y for weight, _, y in near) / total
    rise = sum(weight * (x - mean_x) * (y - mean_y) for weight, x, y in near)
    run = sum(weight * (x - mean_x) ** 2 for weight, x, _ in near)
    return mean_y + (at - mean_x) * rise / run


def smooth(times_s: dict[int, list[float]]) -> dict[int, float]:
    """The median at each clock, smoothed against 1/f. No lower clock comes out faster.

    The width is the widest that foretells each clock from the others nearly as well as the best.
    So a noisy program gets a straight line, and a steady one keeps its bends.
    """
    top = max(times_s)
    points = {top / clock: statistics.median(runs) for clock, runs in times_s.items()}

    def miss(width: float) -> float:
        return sum(
            abs(fit({x: y for x, y in points.items() if x != at}, at, width) / time_s - 1)
            for at, time_s in points.items()
            if at <= MOST_RATIO
        )

    misses = {width: miss(width) for width in WIDTHS}
    width = max(width for width in WIDTHS if misses[width] <= 1.25 * min(misses.values()))
    smoothed, longest_s = {}, 0.0
    for clock in sorted(times_s, reverse=True):
        longest_s = smoothed[clock] = max(longest_s, fit(points, top / clock, width))
    return smoothed


def true_times(program: str) -> dict[int, float]:
    times_s = defaultdict(list)
    with open(recordings() / "runs.csv", newline="") as file:
        for row in csv.DictReader(file):
            if row["program"] == program:
                times_s[int(row["clock_mhz"])].append(float(row["phase_s"]))
    return smooth(times_s)


def slowed(row: dict[str, str], ratio: float) -> dict[str, str]:
    """The row at the lowest clock, as if only the clock set its speed."""
    traffic = {key: f"{float(row[key]) * ratio:.2f}" for key in ("dram_active_pct", "mem_util_pct")}
    time_s = f"{float(row['time_s']) / ratio:.7f}"
    return {**row, **traffic, "clock_mhz": str(LOWEST_MHZ), "time_s": time_s}


def convert(program: str) -> list[dict[str, str]]:
    times_s = true_times(program)
    passes = defaultdict(list)
    with gzip.open(recordings() / f"{program}.csv.gz", "rt", newline="") as file:
        for row in csv.DictReader(file):
            passes[int(row["clock_mhz"]), row["run"]].append(row)
    rows = [
        {**row, "time_s": f"{times_s[clock] / len(recorded):.7f}"}
        for (clock, _), recorded in passes.items()
        for row in recorded
    ]
    least = min(times_s)
    return rows + [
        slowed(row, LOWEST_MHZ / least) for row in rows if int(row["clock_mhz"]) == least
    ]


def trace(program: str) -> Path:
    """The program's trace in the build folder, which is written once."""
    path = BUILD / "counters" / f"{program}.csv"
    with converting:
        sources = Path(__file__), recordings() / f"{program}.csv.gz"
        if path.exists() and all(path.stat().st_mtime > each.stat().st_mtime for each in sources):
            return path
        rows = convert(program)
        path.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, newline="", delete=False) as file:
            writer = csv.DictWriter(file, rows[0], lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        return Path(file.name).replace(path)
