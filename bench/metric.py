#!/usr/bin/env python3
"""What `run --metric` costs a job that prints 100 MB, beside the same job alone."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import GPUGAUGE, simulate

ROUNDS = 5
LINES = 1_220_000  # of 82 bytes
PRINT = f"""
for step in range({LINES}):
    print(f"step {{step:7}}  loss {{1 / (step + 1):.8f}}  rate 3.0e-04  norm 1.0000",
          f" {{step * 64:9}} tokens so far")
print("accuracy=0.75")
"""
PATTERNS = {
    "the last line": ("accuracy=accuracy=([0-9.]+)", "0.75"),
    "every line": ("tokens=([0-9]+) tokens", f"{(LINES - 1) * 64}"),
}

# The job notes its own start and end, which leaves out the time in which the sensors settle.
TIMED = 'date +%s.%N >"$0" && "$@" && date +%s.%N >>"$0"'


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(prefix: list[str], job: list[str], folder: Path, figure: str) -> tuple[float, ...]:
    """Seconds of the job, of the whole command, and of CPU."""
    argv = [*prefix, "sh", "-c", TIMED, str(folder / "times"), *job]
    with open(folder / "out", "wb") as out:
        start_s, before_s = time.perf_counter(), children_cpu_s()
        result = subprocess.run(argv, stdout=out, stderr=subprocess.PIPE, check=True, text=True)
        whole_s, cpu_s = time.perf_counter() - start_s, children_cpu_s() - before_s
    assert (folder / "out").stat().st_size == (folder / "text").stat().st_size
    assert figure in result.stderr.replace(",", ""), result.stderr
    began_s, ended_s = map(float, (folder / "times").read_text().split())
    return ended_s - began_s, whole_s, cpu_s


def compare(title: str, job: list[str], folder: Path) -> None:
    ways: dict[str, tuple[list[str], str]] = {"alone": ([], "")}
    for name, (pattern, figure) in PATTERNS.items():
        ways[f"matching {name}"] = ([GPUGAUGE, "run", "--metric", pattern, "--"], figure)
    rounds = [
        {name: measure(prefix, job, folder, figure) for name, (prefix, figure) in ways.items()}
        for _ in range(ROUNDS)
    ]
    medians = {
        name: [statistics.median(column) for column in zip(*(one[name] for one in rounds))]
        for name in ways
    }
    print(f"{title}:")
    for name, times in medians.items():
        parts = zip(("job", "whole command", "CPU"), times, medians["alone"])
        print(
            f"  {name:23}", "; ".join(f"{of} {s:.3f} s ({s / base:.2f})" for of, s, base in parts)
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, python = Path(name), [sys.executable, "-E", "-c", PRINT]
        simulate(folder, "gpus=1")
        with open(folder / "text", "wb") as text:
            subprocess.run(python, stdout=text, check=True)
        print(f"{(folder / 'text').stat().st_size / 1e6:.0f} MB")
        compare("Python prints it", python, folder)
        compare("cat copies it", ["cat", str(folder / "text")], folder)


if __name__ == "__main__":
    main()
