"""Real nvidia-smi output, checked against pandas."""

import pandas as pd
import pytest
from pytest import approx

LONG_COLUMNS = (
    "timestamp,utilization.gpu,utilization.memory,memory.used,-,temperature.gpu,power.draw"
)
SLOWING_BITS = 0xEC


def read_csv(path, **options):
    frame = pd.read_csv(path, skipinitialspace=True, dtype=str, **options)
    return frame.rename(columns=lambda name: name.split(" [")[0])


def numbers(column):
    return pd.to_numeric(column.str.split().str[0], errors="coerce").dropna()


def spread(column):
    values = numbers(column)
    if values.empty:
        return None
    return approx({"mean": values.mean(), "min": values.min(), "max": values.max()})


def check(result, frame):
    total = result["all"]
    power = frame.get("power.draw.instant", frame["power.draw"])
    assert (result["skipped_rows"], total["rows"], len(result["gpus"])) == (0, len(frame), 1)
    assert total["power_w"] == spread(power)
    assert total["gpu_util_pct"] == spread(frame["utilization.gpu"])
    assert total["temp_c"] == spread(frame["temperature.gpu"])
    assert total["mem_used_mib"] == (
        spread(frame["memory.used"]) if "memory.used" in frame else None
    )
    if "timestamp" in frame and len(frame) > 1:
        steps = pd.to_datetime(frame["timestamp"]).diff().dt.total_seconds()
        assert total["duration_s"] == approx(steps.sum())
        assert total["energy_j"] == approx((numbers(power).rolling(2).mean() * steps).sum())
        assert [note.split(":")[0] for note in result["notes"]] == ["columns not used"]
    else:
        assert (total["duration_s"], total["energy_j"]) == (None, None)


def captures(corpus, pattern):
    paths = sorted(corpus.glob(f"nvidia-smi/captures/*/{pattern}"))
    assert paths
    return paths


@pytest.mark.parametrize("card", ["a100", "k40m", "rtx3090"])
def test_power_steps(gpugauge, corpus, card):
    path = corpus / f"nvidia-smi/power-step/{card}.csv"
    check(gpugauge.json("analyze", path), read_csv(path))


def test_long_log_without_a_header(gpugauge, corpus):
    path = corpus / "nvidia-smi/long-log/gpu_log.csv"
    assert "--columns" in gpugauge("analyze", path, status=1).stderr
    result = gpugauge.json("analyze", path, "--columns", LONG_COLUMNS)
    check(result, read_csv(path, names=LONG_COLUMNS.split(",")))


def test_queries_of_every_field(gpugauge, corpus):
    for path in captures(corpus, "*.query-gpu.csv"):
        result, frame = gpugauge.json("analyze", path), read_csv(path)
        check(result, frame)
        slowed = int(frame["clocks_event_reasons.active"][0], 16) & SLOWING_BITS
        busy = frame["utilization.gpu"][0] != "0 %"
        assert result["all"]["throttled_pct"] == (100 if slowed and busy else 0)
        assert result["gpus"][0]["name"] == frame["name"][0]


def test_dmon(gpugauge, corpus):
    names = {"pwr": "power.draw", "sm": "utilization.gpu", "gtemp": "temperature.gpu"}
    for path in captures(corpus, "*.dmon.txt"):
        header = path.read_text().splitlines()[0].split()[1:]
        frame = read_csv(path, sep=r"\s+", skiprows=2, names=header).rename(columns=names)
        check(gpugauge.json("analyze", path), frame)
        total = gpugauge.json("analyze", path, "--interval", 1)["all"]
        assert total["energy_j"] == numbers(frame["power.draw"]).sum()


def test_files_without_gpu_readings_are_refused(gpugauge, corpus):
    for path in captures(corpus, "*.compute-apps.csv"):
        assert "lists processes" in gpugauge("analyze", path, status=1).stderr
    for path in corpus.glob("nvidia-smi/power-step/*.marks.csv"):
        assert "no header that names a GPU reading" in gpugauge("analyze", path, status=1).stderr
