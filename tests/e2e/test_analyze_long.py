"""A long file is read and parsed ahead on a thread. A pipe is not, and must give the same."""

import gzip
import random
import time

import pytest
from pytest import approx

ROWS = 60_000
START = 1767600000
NAME = "GPU-" + "0" * 80


def stamp(second, spelling="%Y-%m-%d %H:%M:%S"):
    return time.strftime(spelling, time.gmtime(START + second))


def watts(second):
    return 100 + second * 7919 % 2000 / 8


def rows(cells, seconds=range(ROWS)):
    return [cells(second) for second in seconds]


def plain(second):
    return f"{stamp(second)},{NAME},{watts(second)},{second % 101}"


def swapped(second):
    return f"{stamp(second)},{NAME},{second % 101},{watts(second)}"


def torn(second):
    return plain(second)[:30] if second % 997 == 5 else plain(second)


def zoned(second):
    """The zone changes, and most rows lack the Unix time that shows it."""
    zone_s = 3600 * (second > ROWS * 2 // 3)
    unix = START + second if second % 5000 == 1 else ""
    return f"{stamp(second + zone_s)},{NAME},{watts(second)},{unix}"


def late_comma(second):
    power = 100 if second < ROWS // 2 else "120,5" if second % 2 else "1.250"
    return f"{stamp(second)};{NAME};{power}"


HEADER = "timestamp,uuid,power_w,gpu_util_pct"
LOGS = {
    "bad rows": lambda: [HEADER, *rows(torn)],
    "another header": lambda: [
        HEADER,
        *rows(plain, range(ROWS // 2)),
        "timestamp,uuid,gpu_util_pct,power_w",
        *rows(swapped, range(ROWS // 2, ROWS)),
    ],
    "another unit": lambda: [
        HEADER,
        *rows(plain, range(ROWS // 2)),
        "timestamp,uuid,power [mW],gpu_util_pct",
        *rows(plain, range(ROWS // 2, ROWS)),
    ],
    "zone": lambda: ["timestamp,uuid,power_w,unix_time_s", *rows(zoned)],
    "decimal comma": lambda: ["timestamp;uuid;power_w", *rows(late_comma)],
    "time of day": lambda: [
        "time,uuid,power_w",
        *rows(lambda second: f"{stamp(second * 10, '%H:%M:%S')},{NAME},{watts(second)}"),
    ],
    "further columns": lambda: ["timestamp,uuid,power_w,sm_active_pct", *rows(plain)],
    "cut number": lambda: [
        "timestamp,uuid,power_w",
        *rows(lambda second: f"{stamp(second)},{NAME},{watts(second):.2f}"),
        f"{stamp(ROWS)},{NAME},1",
    ],
}


def figures(result):
    skipped = result["first_skipped"] and result["first_skipped"]["line"]
    return [result["all"], result["recent"], result["skipped_rows"], skipped]


@pytest.mark.parametrize("name", LOGS)
def test_file_agrees_with_pipe(gpugauge, name):
    text = ("\r\n" if name == "bad rows" else "\n").join(LOGS[name]())
    (gpugauge.folder / "log").write_bytes(text.encode())
    result = gpugauge.json("analyze", "log")
    assert result["all"]["rows"] + result["skipped_rows"] == ROWS + (name == "cut number")
    assert figures(result) == figures(gpugauge.json("analyze", input=text))


def test_long_gzip_whole_and_cut(gpugauge):
    packed = gzip.compress("\n".join([HEADER, *rows(plain), ""]).encode(), 1)
    (gpugauge.folder / "log").write_bytes(packed)
    energy_j = sum(map(watts, range(ROWS))) - (watts(0) + watts(ROWS - 1)) / 2
    assert gpugauge.json("analyze", "log")["all"]["energy_j"] == approx(energy_j, abs=1e-3)
    (gpugauge.folder / "log").write_bytes(packed[: len(packed) * 9 // 10])
    result = gpugauge.json("analyze", "log")
    assert result["all"]["rows"] == approx(ROWS * 0.9, rel=0.02)
    assert "cut short" in result["first_skipped"]["cause"]


@pytest.mark.parametrize("decimals", [0, 1, 3, 6])
def test_seconds_within_a_minute(gpugauge, decimals):
    """Only the seconds of a stamp are read again while its minute stays the same."""
    rng = random.Random(decimals)
    times = [round(2 * tick + rng.uniform(0, 0.49), decimals) for tick in range(100)]
    power = [rng.randrange(50, 400) for _ in times]
    lines = [
        f"{stamp(int(at))}{f'{at % 1:.{decimals}f}'[1:]}, 0, {value} W"
        for at, value in zip(times, power)
    ]
    result = gpugauge.json("analyze", input="\n".join(["timestamp, index, power.draw", *lines, ""]))
    steps = zip(times, times[1:], power, power[1:])
    energy_j = sum((end - start) * (first + last) / 2 for start, end, first, last in steps)
    assert result["all"]["energy_j"] == approx(energy_j, abs=0.01)
