"""Logs that are read and written as gzip."""

import gzip
import os
import resource
import threading

import pandas
import pytest
from program import wait_until
from test_analyze import SCRIPT_HEADER, script_row, text

ONCE = ("monitor", "-d", "0.01", "-o", "x.csv.gz")
ENDLESS = ("monitor", "-d", 0, "-i", "10ms", "-o", "x.csv.gz")
LONG = text(SCRIPT_HEADER, *(script_row(i, power=i % 997) for i in range(20000))).encode()


@pytest.fixture
def log(gpugauge, sim):
    sim.init("gpus=2", "processes=2")
    return gpugauge.folder / "x.csv.gz"


def summary(gpugauge, content, *args):
    (gpugauge.folder / "log").write_bytes(content)
    return gpugauge.json("analyze", "log", *args)


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda data: gzip.compress(data[:99]) + gzip.compress(b"") + gzip.compress(data[99:]),
        lambda data: gzip.compress(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")) + bytes(70000),
    ],
)
def test_gzip_reads_as_plain_text_does(gpugauge, pack):
    assert summary(gpugauge, pack(LONG)) == summary(gpugauge, LONG)


def test_gzip_in_a_pipe(gpugauge):
    pipe = gpugauge.folder / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(LONG)], daemon=True).start()
    assert gpugauge.json("analyze", "pipe") == summary(gpugauge, LONG)


def test_a_row_far_ahead_settles_the_decimal_mark(gpugauge):
    content = text("gpu;power_w", *["0;1,500"] * 100000, "0;1,5").encode()
    total = summary(gpugauge, gzip.compress(content))["all"]
    assert (total["rows"], total["power_w"]["max"]) == (100001, 1.5)


def test_rows_before_a_cut_count(gpugauge):
    packed = gzip.compress(LONG)
    result = summary(gpugauge, packed[: len(packed) // 2])
    assert 9000 < result["all"]["rows"] == result["first_skipped"]["line"] - 2
    assert "cut short" in result["notes"][0]


@pytest.mark.parametrize(
    "content, cause",
    [
        (gzip.compress(LONG)[:-8] + bytes(8), "damaged gzip file: incorrect data check"),
        (gzip.compress(LONG) + LONG[:200], "damaged gzip file"),
        (b"\x1f\x8b", "cut short"),
        (gzip.compress(SCRIPT_HEADER.encode("utf-16")), "is UTF-16"),
    ],
    ids=["checksum", "text after it", "two bytes", "utf-16"],
)
def test_refusals(gpugauge, content, cause):
    (gpugauge.folder / "log").write_bytes(content)
    assert cause in gpugauge("analyze", "log", status=1).stderr


def test_kill_leaves_a_small_whole_file_that_is_appended_to(gpugauge, log):
    with gpugauge.start(*ENDLESS) as monitor:
        wait_until(lambda: log.exists() and log.stat().st_size > 4000)
        assert gpugauge.json("analyze", log)["skipped_rows"] == 0
        monitor.kill()
    before = gzip.decompress(log.read_bytes())
    assert before.endswith(b"\n") and len(before) > 4 * log.stat().st_size
    assert gpugauge.json(*ONCE)["log"] == log.name
    assert gzip.decompress(log.read_bytes()).startswith(before)
    result = gpugauge.json("analyze", log)
    assert result["all"]["rows"] == len(pandas.read_csv(log)) == before.count(b"\n") + 3
    assert result["recording_count"] == 2


def test_torn_line_in_a_log_compressed_later(gpugauge, log):
    gpugauge(*ONCE)
    plain = gzip.decompress(log.read_bytes())
    log.write_bytes(gzip.compress(plain[: plain.rindex(b'"5000') + 3]))
    gpugauge(*ONCE)
    assert list(pandas.read_csv(log).throttle_reasons.notna()) == [True] * 3 + [False] + [True] * 4


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda data: data[:-12], "cut short"),
        (gzip.decompress, "not a gzip file"),
        (lambda data: gzip.compress(LONG), "another header"),
    ],
)
def test_unfit_file_is_left_alone(gpugauge, log, spoil, cause):
    gpugauge(*ONCE)
    content = spoil(log.read_bytes())
    log.write_bytes(content)
    assert cause in gpugauge(*ONCE).stderr and log.read_bytes() == content
    assert len(pandas.read_csv(log.with_name("x.1.csv.gz"))) == 4
    assert gpugauge.json("monitor", "-a", "-o", log.name)["all"]["rows"] == 4


def test_rotated_file_and_its_successor_are_whole(gpugauge, log):
    with gpugauge.start(*ENDLESS) as monitor:
        wait_until(lambda: log.exists() and log.stat().st_size > 600)
        old = log.rename(log.with_name("old.csv.gz"))
        wait_until(lambda: log.exists() and log.stat().st_size > 600)
        monitor.terminate()
        assert monitor.wait(30) == 0
    rows = len(pandas.read_csv(old)) + len(pandas.read_csv(log))
    assert gpugauge.json("analyze", log, old)["all"]["rows"] == rows


def test_full_disk_leaves_a_whole_file(gpugauge, log):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    assert "free some space" in gpugauge(*ENDLESS, preexec_fn=limit, status=1).stderr
    assert gzip.decompress(log.read_bytes()).endswith(b"\n") and len(pandas.read_csv(log)) > 4
