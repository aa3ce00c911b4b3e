#!/usr/bin/env python3
"""CPU time of `tune --live` on eight GPUs in real time, beside a bare loop. Run it as root."""

import argparse
import ctypes
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from common import BUILD, GPUGAUGE, SIM, cpu_s, simulate, truth
from live_report import print_table

PR_SET_CHILD_SUBREAPER = 36
GPUS = ",".join(map(str, range(8)))
JOBS = {"a line every 0.25 s": "--print 'step {step}/{total}'", "no output": ""}


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def name_of(pid: int) -> str:
    return Path(f"/proc/{pid}/comm").read_text().strip()


def spend(argv: list[str], folder: Path, options: argparse.Namespace) -> list[str]:
    """The share of a core that it and its helpers take once settled, and its calls a second."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(argv, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            time.sleep(options.settle)
            pids = [pid for pid in family(os.getpid())[1:] if name_of(pid) != "gpugauge-sim"]
            calls, before = sum(truth("queries")), [cpu_s(pid) for pid in pids]
            time.sleep(options.seconds)
            shares = [100 * (cpu_s(pid) - s) / options.seconds for pid, s in zip(pids, before)]
            calls = (sum(truth("queries")) - calls) / options.seconds
            each = ", ".join(f"{name_of(pid)} {share:.2f}%" for pid, share in zip(pids, shares))
        finally:
            process.terminate()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return [f"{sum(shares):.2f}%", f"{calls:.0f}", each]


def tune(folder: Path, output: str, options: argparse.Namespace) -> list[str]:
    simulate(folder, "model=h100", "gpus=8", "call-times=none")
    (folder / "job.txt").write_text(f"work --gpu {GPUS} --seconds 3600 --step-time 0.25 {output}")
    gpus = ",".join(map(str, truth("uuid")))
    argv = [GPUGAUGE, "tune", "--live", "--batch", "--sysroot", "sysroot", "--gpus", gpus]
    return spend([*argv, "--", SIM, "job", "job.txt"], folder, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settle", type=float, default=15, help="seconds left out (15)")
    parser.add_argument("--seconds", type=float, default=120, help="seconds measured (120)")
    options = parser.parse_args()
    # The guardian leaves its parent, and so becomes a child of this process.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "sysroot/etc").mkdir(parents=True)
        (folder / "sysroot/etc/gpugauge.conf").write_text("restore-clock = none\n")
        os.environ["GPUGAUGE_STATE_DIR"] = os.environ["XDG_STATE_HOME"] = str(folder / "state")
        rows = [[f"tune, {job}", *tune(folder, output, options)] for job, output in JOBS.items()]
        bare = [str(BUILD / "bench/bare-loop"), "1000000", "tune"]
        rows.append(["bare loop", *spend(bare, folder, options)])
    print_table(["Program", "Of a core", "Calls a second", "Processes"], rows)


if __name__ == "__main__":
    main()
