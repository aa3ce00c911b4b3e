#!/usr/bin/env python3
"""Reading an nsys export of a million kernels, times per kernel included, beside the bare SQL."""

import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from common import BUILD, cost

ROUNDS = 11
LAUNCHES = 1_000_000
NAMES = 300
LIMIT = 1.5
TABLE = "CUPTI_ACTIVITY_KIND_KERNEL"
QUERIES = {
    "sum joined to StringIds": f"SELECT sum(end - start) FROM {TABLE}"
    " JOIN StringIds ON demangledName = id",
    "plain sum": f"SELECT sum(end - start) FROM {TABLE}",
    "sum grouped by name": f"SELECT sum(end - start) FROM {TABLE} GROUP BY demangledName",
}
# As many columns as nsys 2026.1 writes, with those that are read in the same places.
COLUMNS = {
    "start": "i * 50000",
    "end": "i * 50000 + 1000 + i * 7919 % 40000",
    "deviceId": "0",
    "contextId": "1",
    "greenContextId": "NULL",
    "streamId": "7",
    "correlationId": "i",
    "globalPid": "281474976710656",
    "demangledName": f"i * 31 % {NAMES}",
    **{f"other{i}": str(16 * i) if i < 20 else "NULL" for i in range(30)},
}


def write_export(path: Path) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT NOT NULL)")
        names = [(i, f"void layer<{i}, float>({'float const *, ' * 9}int)") for i in range(NAMES)]
        db.executemany("INSERT INTO StringIds VALUES (?, ?)", names)
        db.execute(f"CREATE TABLE {TABLE} ({', '.join(f'{name} INTEGER' for name in COLUMNS)})")
        db.execute(
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {LAUNCHES})"
            f" INSERT INTO {TABLE} SELECT {', '.join(COLUMNS.values())} FROM n"
        )


def time_round(argv: list[str]) -> list[float]:
    seconds, sums = zip(*map(str.split, cost(argv).output.splitlines()))
    assert len(set(sums)) == 1, f"the sums differ: {sums}"
    return list(map(float, seconds))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "profile.sqlite"
        write_export(path)
        reader = [str(BUILD / "bench/nsys-reader"), str(path)]
        rounds = [time_round([*reader, *QUERIES.values()]) for _ in range(ROUNDS)]
        ours, *bare = (statistics.median(times) for times in zip(*rounds))
        print(
            f"{LAUNCHES:,} launches of {NAMES} kernels, {path.stat().st_size / 2**20:.0f} MiB:"
            f" {ours:.3f} s, {cost(reader).peak_mib:.1f} MiB of memory"
        )
    for name, seconds in zip(QUERIES, bare):
        print(f"{name}: {seconds:.3f} s; {ours / seconds:.2f}x")
    if ours > LIMIT * bare[0]:
        sys.exit(f"over the limit of {LIMIT}x the joined sum")


if __name__ == "__main__":
    main()
