#!/usr/bin/env python3
"""Time and memory of `analyze` beside DuckDB, which groups the same rows.

Usage: analyze.py [LOG...]. Without logs it makes some: of 1M and 10M rows, one by `monitor`, one as
nvidia-smi writes it and one in gzip. For the first it also times the other kinds of output.
"""

import gzip
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import GPUGAUGE, VIRTUAL_GPUGAUGE, Cost, cost, peer, simulate

ROUNDS = 7
HEADER = (
    "timestamp,gpu_idx,name,mem_used_mb,mem_total_mb,gpu_util_pct,mem_util_pct,temp_c,power_w,"
    "gr_clock_mhz,mem_clock_mhz,sm_clock_mhz,cpu_usage_pct,load_avg,processes\n"
)
SMI_HEADER = "timestamp, index, name, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
COLUMNS = ("mem_used_mb", "gpu_util_pct", "power_w", "cpu_usage_pct")
SMI_COLUMNS = [
    f"""split_part(trim("{name}"), ' ', 1)::double""" for name in SMI_HEADER.strip().split(", ")[3:]
]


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


def write_smi_log(path: Path, ticks: int) -> None:
    """With units, and the milliseconds at which each GPU was asked."""
    rng = random.Random(1)
    with open(path, "w") as log:
        log.write(SMI_HEADER)
        for tick in range(ticks):
            stamp = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(1767600000 + tick))
            for gpu in range(4):
                log.write(
                    f"{stamp}.{100 + 3 * gpu}, {gpu}, NVIDIA A100-SXM4-40GB, "
                    f"{rng.randrange(101)} %, {rng.randrange(40000)} MiB, "
                    f"{rng.uniform(60, 400):.2f} W\n"
                )


def write_gzip(path: Path, source: Path) -> None:
    with open(source, "rb") as log, gzip.open(path, "wb", 6) as packed:
        shutil.copyfileobj(log, packed)


def duckdb_query(log: Path, folder: Path) -> str:
    plain, columns, index = log, list(COLUMNS), "gpu_idx"
    if log.suffix != ".gz":
        # DuckDB is spared the bracketed lines, which gpugauge has to find and skip.
        plain = folder / "plain.csv"
        with open(plain, "w+") as out:
            subprocess.run(["grep", "-v", r"^\[", log], stdout=out, check=True)
            out.seek(0)
            if out.readline() == SMI_HEADER:
                columns, index = SMI_COLUMNS, "index"
    figures = ", ".join(f"avg({one}), min({one}), max({one})" for one in columns)
    return f"select count(*), {figures} from read_csv('{plain}') group by {index}"


def measure(commands: dict[str, list[str]]) -> dict[str, Cost]:
    """Runs them in turn, and gives the run of median length of each."""
    rounds = [{name: cost(argv) for name, argv in commands.items()} for _ in range(ROUNDS)]
    return {
        name: sorted((one[name] for one in rounds), key=lambda run: run.wall_s)[ROUNDS // 2]
        for name in commands
    }


def compare(log: Path, folder: Path) -> None:
    duckdb = [peer("duckdb", "duckdb-cli"), "-csv", "-noheader", "-c", duckdb_query(log, folder)]
    costs = measure({"gpugauge": [GPUGAUGE, "analyze", str(log)], "duckdb": duckdb})
    rows = json.loads(cost([GPUGAUGE, "analyze", "--json", str(log)]).output)["all"]["rows"]
    assert rows == sum(int(line.split(",")[0]) for line in costs["duckdb"].output.splitlines())
    print(f"{log.name}, {rows:,} rows:", end=" ")
    for name, one in costs.items():
        print(f"{name} {one.wall_s:.3f} s, {one.peak_mib:.1f} MiB;", end=" ")
    print(f"duckdb / gpugauge: {costs['duckdb'].wall_s / costs['gpugauge'].wall_s:.2f}")


def compare_outputs(log: Path, folder: Path) -> None:
    flags = ["", "--json", "--csv", "--by day", "--by process", f"--html {folder}/page.html"]
    costs = measure({one: [GPUGAUGE, "analyze", str(log), *one.split()] for one in flags})
    for one in flags[1:]:
        ratio = costs[one].wall_s / costs[""].wall_s
        print(f"{log.name} {one}: {ratio:.2f} times the default, {costs[one].peak_mib:.1f} MiB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = [Path(argument) for argument in sys.argv[1:]]
        if not logs:
            names = "script-1m.log script-10m.log monitor-1m.log smi-1m.log script-1m.log.gz"
            logs = [folder / one for one in names.split()]
            write_script_log(logs[0], 250_000)
            write_script_log(logs[1], 2_500_000)
            write_own_log(logs[2], 250_000)
            write_smi_log(logs[3], 250_000)
            write_gzip(logs[4], logs[0])
        for log in logs:
            compare(log, folder)
        compare_outputs(logs[0], folder)


if __name__ == "__main__":
    main()
