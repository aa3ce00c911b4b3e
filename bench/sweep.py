#!/usr/bin/env python3
"""The time that a sweep spends between measurements, beside a shell loop. Run it as root."""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from common import GPUGAUGE, SIM, simulate

JOB = [SIM, "work", "--seconds", "0.05"]


def gaps_ms(argv: list[str], folder: Path) -> list[float]:
    """From the end of each workload to the start of the next, by the simulator's own record."""
    simulate(folder, "gpus=4")
    subprocess.run(argv, cwd=folder, check=True, capture_output=True)
    jobs = json.loads(subprocess.check_output([SIM, "truth"]))["workloads"]
    return [1000 * (after["start_s"] - job["end_s"]) for job, after in zip(jobs, jobs[1:])]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["GPUGAUGE_STATE_DIR"] = str(folder / "state")
        flags = ["--gpus", "GPU-5151a7ed-0000-0000-0000-000000000000", "--restore-clock", "none"]
        flags += ["--clocks", "600:1410:90", "--power-caps", "200,300", "-n", "5"]
        ours = gaps_ms([GPUGAUGE, "sweep", *flags, "--min-time", "0", "--no-warmup", *JOB], folder)
        loop = gaps_ms(["sh", "-c", 'for i in $(seq 100); do "$@"; done', "sh", *JOB], folder)
    for tool, gaps in (("sweep, with settling", ours), ("shell loop", loop)):
        median_ms, most_ms = statistics.median(gaps), max(gaps)
        print(f"{tool}: median {median_ms:.1f} ms, longest of {len(gaps)} {most_ms:.1f} ms")


if __name__ == "__main__":
    main()
