"""Outliers among GPUs, CSV, and the columns that monitor --fields adds."""

import io
import random

import pandas
import pytest
from pytest import approx
from test_analyze import TWO_GPUS, analyze, stamp, text

USUAL = dict(
    name="A100", host="a", gpu_util_pct=95, temp_c=60, power_w=300, clock_mhz=1400, reasons="none"
)
HEADER = "timestamp,gpu_idx," + ",".join(USUAL).replace("reasons", "throttle_reasons")


def node(changes, gpus=4, ticks=40):
    """`changes` gives what is unusual about a GPU at a second."""
    rows = [HEADER]
    for second in range(ticks):
        for gpu in range(gpus):
            cells = {**USUAL, **(changes(gpu, second) or {})}
            rows.append(",".join(map(str, [stamp(second), gpu, *cells.values()])))
    return rows


def outliers(gpugauge, rows):
    result = analyze(gpugauge, rows)
    assert result["skipped_rows"] == 0
    return [(one["index"], one["kind"]) for one in result["outliers"]]


def only(index, **cells):
    return lambda gpu, second: gpu == index and cells


@pytest.mark.parametrize("gpus", [2, 3, 8])
@pytest.mark.parametrize(
    "kind, cells",
    [
        ("slower", dict(clock_mhz=1300)),
        ("hotter", dict(temp_c=72)),
        ("throttled", dict(reasons="thermal")),
    ],
)
def test_outlier_is_named(gpugauge, gpus, kind, cells):
    assert outliers(gpugauge, node(only(1, **cells), gpus)) == [(1, kind)]


def test_outlier_in_every_format(gpugauge):
    rows = node(only(2, clock_mhz=1100, temp_c=85))
    sentence = "GPU 2 is slower than its 3 siblings under load: 1100 MHz against 1400 MHz."
    assert sentence in gpugauge("analyze", "--html", "page.html", input=text(*rows)).stdout
    assert sentence in (gpugauge.folder / "page.html").read_text()
    assert list(table(gpugauge, rows).outlier.fillna("")) == ["", "", "slower|hotter", ""]
    hotter = analyze(gpugauge, rows)["outliers"][1]
    assert (hotter["reading"], hotter["value"], hotter["siblings_value"]) == ("temp_c", 85, 60)


def test_two_outliers_of_eight(gpugauge):
    rows = node(lambda gpu, second: gpu in (1, 6) and dict(temp_c=80), 8)
    assert outliers(gpugauge, rows) == [(1, "hotter"), (6, "hotter")]


IDLE = dict(gpu_util_pct=0, clock_mhz=210, temp_c=30, power_w=50)
EXPLAINED = {
    "idle": only(1, **IDLE),
    "alone at work": lambda gpu, second: gpu > 0 and IDLE,
    "another model": only(1, name="T4", clock_mhz=900, temp_c=80),
    "another host": only(1, host="b", temp_c=80),
    "lighter load": only(1, gpu_util_pct=50, clock_mhz=1000, power_w=290),
    "heavier load": only(1, power_w=400, temp_c=75, reasons="power_cap"),
    "rear row": lambda gpu, second: gpu >= 2 and dict(temp_c=73),
    "at another time": lambda gpu, second: IDLE
    if (gpu == 1) == (second < 20)
    else gpu == 1 and dict(temp_c=80),
}


@pytest.mark.parametrize("name", EXPLAINED)
def test_explained_difference_is_no_outlier(gpugauge, name):
    assert outliers(gpugauge, node(EXPLAINED[name])) == []


@pytest.mark.parametrize("ticks", [6, 20, 100])
def test_noise_is_no_outlier(gpugauge, ticks):
    rng = random.Random(ticks)

    def noisy(gpu, second):
        reasons = rng.choice(["none", "power_cap"])
        clock, temp = rng.randrange(900, 1900), rng.randrange(45, 85)
        return dict(host=f"n{gpu // 4}", clock_mhz=clock, temp_c=temp, reasons=reasons)

    assert outliers(gpugauge, node(noisy, 200, ticks)) == []


def table(gpugauge, rows, *args):
    printed = gpugauge("analyze", "--csv", *args, input=text(*rows)).stdout
    return pandas.read_csv(io.StringIO(printed))


def test_csv(gpugauge):
    gpus = table(gpugauge, TWO_GPUS)
    assert list(gpus["index"]) == [0, 1] and list(gpus.energy_j) == [3150, 6300]
    assert list(gpus.mem_used_mib_max) == [3000, 4000] and gpus.throttled_pct.isna().all()
    assert gpus.power_w_mean[0] == approx(400 / 3) and not gpus.energy_partial.any()
    days = table(gpugauge, TWO_GPUS, "--by", "day")
    assert (list(days.day), list(days.energy_j)) == (["2026-01-25"], [9450])
    processes = table(gpugauge, TWO_GPUS, "--by", "process")
    assert processes.empty and "peak_mem_mib" in processes
    gpugauge("analyze", "--csv", "--json", input=text(*TWO_GPUS), status=2)


def test_every_field_of_monitor_is_summarised_and_charted(gpugauge, sim):
    sim.init("gpus=2", "processes=1")
    gpugauge("monitor", "-d", "0.1", "-i", "20ms", "--fields", "all", "-o", "log")
    log = pandas.read_csv(gpugauge.folder / "log")
    result = gpugauge.json("analyze", "log", "--html", "page.html")
    further = log.loc[:, "elapsed_s":].iloc[:, 1:].select_dtypes("number")
    assert len(further.columns) > 30
    for key, column in further.items():
        if column.isna().all():
            assert result["all"][key] is None and key in "".join(result["notes"])
        else:
            expected = dict(mean=column.mean(), min=column.min(), max=column.max())
            assert result["all"][key] == approx(expected)
            assert not any(key in note.replace(",", " ").split() for note in result["notes"])
    assert (result["all"]["temp_c"]["max"], result["skipped_rows"]) == (log.temp_c.max(), 0)
    assert result["all"]["power_w"]["mean"] == approx(log.power_w.mean())
    page = (gpugauge.folder / "page.html").read_text()
    assert 'aria-label="PCIe received"' in page and "compute mode (default)" in page


FIELDS = [
    "timestamp,gpu_idx,power_w,sm_active_pct,ecc_corrected_errors",
    *(
        f"{stamp(second)},0,100,{active},{errors}"
        for second, active, errors in [
            (0, 10.5, 7),
            (1, 20.5, ""),
            (2, "", 9),
            (3, 30.5, 0),
            (4, "junk", 1),
            (500, 20.5, 50),
        ]
    ),
]


@pytest.mark.parametrize(
    "save", [str, str.upper, lambda line: line.replace(",", ";").replace(".", ",")]
)
def test_fields_leave_out_unknowns_resets_and_gaps(gpugauge, save):
    result = analyze(gpugauge, map(save, FIELDS), "--by", "day")
    for group in (result["all"], result["gpus"][0], result["days"][0]):
        assert group["sm_active_pct"] == {"mean": 20.5, "min": 10.5, "max": 30.5}
        assert (group["rows"], group["ecc_corrected_errors_increase"]) == (6, 3)
    assert table(gpugauge, FIELDS).sm_active_pct_max[0] == 30.5
