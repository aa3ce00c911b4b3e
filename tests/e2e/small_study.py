"""A small study whose figures can be worked out by hand.

Two jobs, of 1 and 3 nodes with 2 GPUs each, run for 600 s at each of three clock limits.
"""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

T0 = 1768896000  # 2026-01-20 08:00:00 UTC
ARGS = ["jobs.db", "jobs", "power.db", "power"]
FULL = "Grid : Message : 1.5 s : Average mflops/s per call per node (full): "
JOB_COLUMNS = "clock_limit, start, end, nodes, smi_db, job_dir"
# For each clock: the watts of a GPU and of a rack, and the TFlop/s of a node.
LIMITS = {600: (100, 900, 8), 900: (150, 1200, 9.6), 1200: (300, 1800, 10)}
ROWS = [
    "  600   590     0.2950     1.8000     0.1333     0.8000     8.0000     4.0000",
    "  900   590     0.3933     2.4000     0.2000     1.2000     9.6000     4.8000",
    " 1200   590     0.5900     3.6000     0.4000     2.4000    10.0000     5.0000",
]


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def write_table(path, table, columns, rows):
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
        db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)


def write_csv(path, header, rows, separator=","):
    path.write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]) + "\n")


def stamp(unix_s, form="%Y-%m-%d %H:%M:%S", hours=0):
    return datetime.fromtimestamp(unix_s, timezone(timedelta(hours=hours))).strftime(form)


def rows_of(result):
    return [line for line in result.stdout.splitlines() if not line.startswith("#")]


def start_of(clock):
    return T0 + 1200 * list(LIMITS).index(clock)


JOBS = [
    (clock, start_of(clock) + late, start_of(clock) + late + 600, nodes, f"{slot}.db", slot + name)
    for clock, name in zip(LIMITS, ["600", "900", "1200"])
    for slot, nodes, late in [("a", 1, 0), ("b", 3, 10)]
]
SAMPLES = [
    (start_of(clock) + second, rack_w - 50, rack_w + 50)
    for clock, (_, rack_w, _) in LIMITS.items()
    for second in range(-300, 900, 60)
]


def write_study(folder):
    write_table(folder / "jobs.db", "jobs", JOB_COLUMNS, JOBS)
    write_table(folder / "power.db", "power", "timestamp, rack_1, rack_2", SAMPLES)
    for clock, _, _, _, smi_db, job_dir in JOBS:
        gpu_w, _, tflops = LIMITS[clock]
        rows = [(i % 2, gpu_w + (-10, 10)[i % 2]) for i in range(1200)]
        write_table(folder / smi_db, f"clock_limit_{clock}", "gpu, power", rows)
        (folder / job_dir).mkdir()
        (folder / job_dir / "log").write_text(f"{FULL}{tflops}e6\n{FULL}{tflops / 2}e6\n")
    return folder
