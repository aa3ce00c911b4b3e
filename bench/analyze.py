#!/usr/bin/env python3
"""Time and memory of `analyze` beside DuckDB, which groups the same rows.

Usage: analyze.py [LOG...]. Without logs it makes some: of 1M and 10M rows, and one by `monitor`.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import GPUGAUGE, VIRTUAL_GPUGAUGE, cost, peer, simulate

ROUNDS = 7
HEADER = (
    "timestamp,gpu_idx,name,mem_used_mb,mem_total_mb,gpu_util_pct,mem_util_pct,temp_c,power_w,"
    "gr_clock_mhz,mem_clock_mhz,sm_clock_mhz,cpu_usage_pct,load_avg,processes\n"
)
SUMMARIES = ", ".join(
    f"{function}({column})"
    for column in ("mem_used_mb", "gpu_util_pct", "power_w", "cpu_usage_pct")
    for function in ("avg", "min", "max")
)


def write_script_log(path: Path, ticks: int) -> None:
    """Four GPUs, once a second, in the fifteen columns of monitor_gpu.sh."""
    rng = random.Random(1)
    with open(path, "w") as log:
        log.write(HEADER)
        for tick in range(ticks):
            stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1767600000 + tick))
            for gpu in range(4):
                mib, busy = rng.randrange(40000), rng.randrange(101)
                log.write(
                    f"{stamp},{gpu},NVIDIA A100-SXM4-40GB,{mib},40960,{busy},{busy // 2},61,"
                    f"{rng.uniform(60, 400):.2f},1410,1215,1410,{rng.uniform(0, 100):.1f},3.25,"
                    f'"{7000 + gpu}, /opt/bench/solver, GPU-{gpu:08}, {mib}"\n'
                )


def write_own_log(path: Path, ticks: int) -> None:
    simulate(path.parent, "gpus=4", "processes=1", "noise=2")
    argv = [VIRTUAL_GPUGAUGE, "monitor", "-d", str(ticks), "-i", "1", "-o", str(path)]
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)


def compare(log: Path, folder: Path) -> None:
    # DuckDB is spared the bracketed lines, which gpugauge has to find and skip.
    plain = folder / "plain.csv"
    with open(plain, "w") as out:
        subprocess.run(["grep", "-v", r"^\[", log], stdout=out, check=True)
    query = f"select count(*), {SUMMARIES} from read_csv('{plain}') group by gpu_idx"
    tools = {
        "gpugauge": [GPUGAUGE, "analyze", "--json", str(log)],
        "duckdb": [peer("duckdb", "duckdb-cli"), "-csv", "-noheader", "-c", query],
    }
    rounds = [{name: cost(argv) for name, argv in tools.items()} for _ in range(ROUNDS)]
    rows = json.loads(rounds[0]["gpugauge"].output)["all"]["rows"]
    assert rows == sum(int(line.split(",")[0]) for line in rounds[0]["duckdb"].output.splitlines())
    wall_s = {name: statistics.median(one[name].wall_s for one in rounds) for name in tools}
    print(f"{log.name}, {rows:,} rows:", end=" ")
    for name in tools:
        print(f"{name} {wall_s[name]:.3f} s, {rounds[0][name].peak_mib:.1f} MiB;", end=" ")
    print(f"duckdb / gpugauge: {wall_s['duckdb'] / wall_s['gpugauge']:.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = [Path(argument) for argument in sys.argv[1:]]
        if not logs:
            logs = [folder / "script-1m.log", folder / "script-10m.log", folder / "monitor-1m.log"]
            write_script_log(logs[0], 250_000)
            write_script_log(logs[1], 2_500_000)
            write_own_log(logs[2], 250_000)
        for log in logs:
            compare(log, folder)


if __name__ == "__main__":
    main()
