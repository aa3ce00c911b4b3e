"""Scripts' own headings, columns for each GPU, and rows that name no GPU."""

import random

import pytest
from pytest import approx
from test_analyze import OWN_HEADER, analyze, cost, own_row, stamp


def table(gpugauge, header, row, *args, rows=5):
    """`row` is formatted with the row's number `n` and its time `t`, ten seconds apart."""
    lines = [row.format(n=n, t=stamp(10 * n)) for n in range(rows)]
    return analyze(gpugauge, [header, *lines], *args)


def means(group):
    keys = ("power_w", "gpu_util_pct", "mem_used_mib", "temp_c", "clock_mhz", "cpu_usage_pct")
    return {key: group[key]["mean"] for key in keys if group[key]}


def energies(result):
    return {gpu["index"]: gpu["energy_j"] for gpu in result["gpus"]}


READINGS = [
    *[("power_w", name, "64", 64) for name in (
        "Power Used", "GPU Power Draw (W)", "gpuPowerWatts", "watts", "board_power", "gpu_w",
        "Total Board Power [W]", "avg_power", "DCGM_FI_DEV_POWER_USAGE", "power consumption / W",
    )],
    ("power_w", "power_mW", "64000", 64),
    *[("gpu_util_pct", name, "64", 64) for name in (
        "Utilization", "gpu_util%", "GPU Load", "GPU use (%)", "gpu_busy_percent", "GPU %",
    )],
    ("gpu_util_pct", "gpu", "64 %", 64),
    *[("mem_used_mib", name, "64", 64) for name in ("used_vram", "GPU RAM (MB)", "memUsedMiB")],
    ("mem_used_mib", "gpu_mem_gb", "2", 2048),
    ("mem_used_mib", "mem", "64 MiB", 64),
    *[("temp_c", name, "64", 64) for name in ("GPU Temp (\u00b0C)", "temp_celsius", "hotspot")],
    *[("clock_mhz", name, "64", 64) for name in ("core_clock", "sclk_mhz", "GPU Frequency (MHz)")],
    ("cpu_usage_pct", "cpu_percent", "64", 64),
]  # fmt: skip


@pytest.mark.parametrize("key, heading, cell, value", READINGS)
def test_heading_is_known_by_its_words_and_unit(gpugauge, key, heading, cell, value):
    result = table(gpugauge, f"ts,{heading}", "{t}," + cell)
    assert (means(result["all"]), result["notes"]) == ({key: value}, [])


def test_near_misses_are_named_and_not_read(gpugauge):
    others = [
        "power_limit", "cpu_power", "package_power", "total_power", "Max Power (W)", "power_pct",
        "memory_utilization", "mem_total_mb", "memory_usage", "ram_used_mb", "load", "load_1",
        "Temperature (F)", "mem_temp", "temp1", "mem_clock", "gpu_time", "sample_id", "Fan",
    ]  # fmt: skip
    result = table(gpugauge, ",".join(["time", "vram_mb", *others]), "{t},9" + ",7" * len(others))
    assert (means(result["all"]), result["unused_columns"]) == ({"mem_used_mib": 9}, others)
    assert all(f"'{name}'" in result["notes"][0] for name in others)


def test_monitors_own_columns_need_no_note(gpugauge):
    result = analyze(gpugauge, [OWN_HEADER, own_row(0, 0), own_row(1, 100)])
    assert "load_avg" in result["unused_columns"] and result["notes"] == []


@pytest.mark.parametrize(
    "header, row, unused",
    [
        ("index,time,power", "{n},{t},100", "index"),
        ("time,gpu,power", "{t},{n}7,100", "gpu"),
        ("time,gpu_util,power", "{t},0.8{n},100", "gpu_util"),
        ("epoch,time,power", "{n},{t},100", "epoch"),
        ("time,elapsed,power", "{t},{n},100", "elapsed"),
        ("time,energy_j,power", "{t},1000,100", "energy_j"),
        ("time,energy_kwh,power", "{t},0.00{n},100", "energy_kwh"),
        ("time,power,gpu_power", "{t},900,100", "power"),
        ("time,cpu_pct,mem_gb,power", "{t},5,64,100", "mem_gb"),
        ("time,power_w,power_95", "{t},100,900", "power_95"),
        ("time,sm,power", "{t},sm_80,100", "sm"),
        ("time,index,power.draw,power.draw", "{t},0,100,100", "power.draw"),
    ],
)
def test_column_that_is_not_what_it_seems(gpugauge, header, row, unused):
    result = table(gpugauge, header, row)
    assert (cost(result["all"]), result["unused_columns"]) == ((40, 4000, False), [unused])
    assert (len(result["gpus"]), result["skipped_rows"]) == (1, 0)


@pytest.mark.parametrize(
    "header, row, assumed",
    [
        ("Time (s),power", "{n}0,100", None),
        ("time_ms,power", "{n}0000,100", None),
        ("monotonic_s,power", "400{n}0.5,100", None),
        ("time,power\nms,mW", "{n}0000,100000", None),
        ("time,power\nseconds,watts", "{n}0,100", None),
        ("time,gpu_energy_mj", "{t},7{n}000000", None),
        ("time,gpu,power", "{t},cuda:1,100", None),
        ("time,gpu,power", "{t},Model 9,100", None),
        ("t,power", "{n}0,100", "read as seconds"),
        ("timestamp,power", "450{n}2.123,100", "read as seconds"),
        ("time,power", "{t},100000", "read as mW"),
    ],
)
def test_times_and_units_of_other_kinds(gpugauge, header, row, assumed):
    result = table(gpugauge, header, row)
    assert cost(result["all"]) == (40, 4000, False)
    assert [assumed in note for note in result["notes"]] == ([True] if assumed else [])


def test_small_gpu_that_idles_in_milliwatts(gpugauge):
    result = analyze(gpugauge, ["time,power", f"{stamp(0)},2500", f"{stamp(2)},17500"])
    assert result["all"]["energy_j"] == approx(20)


def test_utilisation_with_few_values_is_no_index(gpugauge):
    rows = [f"{stamp(n)},{util},100" for n, util in enumerate(3 * [0, 100, 100, 99])]
    result = analyze(gpugauge, ["time,gpu,power", *rows])
    assert (result["all"]["energy_j"], result["unused_columns"]) == (1100, ["gpu"])


def test_bare_count_that_may_be_of_milliseconds_is_no_time(gpugauge):
    result = table(gpugauge, "time,power", "{n}000,100")
    assert (result["all"]["energy_j"], result["unused_columns"]) == (None, ["time"])


@pytest.mark.parametrize("header", ["time,gpu,index,power", "time,index,gpu,power"])
def test_of_two_indices_the_one_that_differs_wins(gpugauge, header):
    rows = [f"{stamp(s)},{gpu},0,{100 + gpu}" for s in range(3) for gpu in range(2)]
    assert energies(analyze(gpugauge, [header, *rows])) == {0: 200, 1: 202}


def test_one_bad_cell_does_not_change_what_a_column_is(gpugauge):
    rows = [f"{s},{gpu},0,100" for s in range(3) for gpu in range(2)]
    result = analyze(gpugauge, ["time_s,gpu,index,power", "soon,x,0,100", *rows])
    assert (energies(result), result["skipped_rows"]) == ({0: 200, 1: 200}, 1)


def test_message_that_reads_like_a_header_is_a_bad_row(gpugauge):
    result = table(gpugauge, "time,power", "{t},100\nGPU utilization")
    assert (result["all"]["energy_j"], result["skipped_rows"]) == (4000, 5)


@pytest.mark.parametrize(
    "header, indices",
    [
        ("time,gpu0_w,gpu0_util,gpu1_w,gpu1_util,power_w", (0, 1)),
        ("Time,GPU 2 Power (W),GPU 2 Load,GPU 5 Power (W),GPU 5 Load,x", (2, 5)),
        ("time,power_0,util_0,power_1,util_1,total_power", (0, 1)),
        ("time,power,util,power,util,x", (0, 1)),
        ("time,power,util,power.1,util.1,x", (0, 1)),
    ],
)
def test_columns_for_each_gpu(gpugauge, header, indices):
    result = table(gpugauge, header, "{t},100,10,200,20,300")
    assert energies(result) == dict(zip(indices, (4000, 8000)))
    assert [gpu["gpu_util_pct"]["mean"] for gpu in result["gpus"]] == [10, 20]
    assert result["unused_columns"] == header.split(",")[-1:]


def test_bad_cell_of_one_gpu_leaves_the_others(gpugauge):
    lines = ["time;gpu0_w;gpu1_w", f"{stamp(0)};1;2,500", f"{stamp(1)};x;2,5", "torn"]
    result = analyze(gpugauge, [*lines, f"{stamp(2)};1;2,5"])
    assert ([gpu["rows"] for gpu in result["gpus"]], result["skipped_rows"]) == ([2, 3], 2)
    assert energies(result) == {0: 2, 1: 5}


def test_columns_win_over_a_header(gpugauge):
    names = "timestamp,power.draw,memory.used,powr"
    result = table(gpugauge, "when,temp,m (GB),power", "{t},100,2,7", "--columns", names)
    assert means(result["all"]) == {"power_w": 100, "mem_used_mib": 2048}
    assert (result["skipped_rows"], result["unused_columns"]) == (0, ["powr"])


def test_reading_named_twice_belongs_to_the_next_gpu(gpugauge):
    names = "timestamp,power.draw,clocks.gr,clocks.sm,power.draw"
    result = table(gpugauge, "t,card0,a,b,card1", "{t},100,5,6,200", "--columns", names)
    assert (energies(result), result["skipped_rows"]) == ({0: 4000, 1: 8000}, 0)


def rounds(count, gpus, time, power=lambda gpu: 100):
    return [f"{time(n, gpu)},{power(gpu)}" for n in range(count) for gpu in range(gpus)]


def at(seconds):
    return f"{1769324400 + seconds:.3f}"


TURNS = {
    "bursts": (rounds(9, 3, lambda n, gpu: at(n + gpu / 100)), 8),
    "fast bursts": (rounds(9, 3, lambda n, gpu: at(n / 8 + gpu / 100)), 1),
    "one time for each round": (rounds(9, 3, lambda n, gpu: stamp(5 * n)), 40),
    "whole seconds": (rounds(9, 3, lambda n, gpu: stamp(n), lambda gpu: 90 + 10 * gpu), 8),
}


@pytest.mark.parametrize("name", TURNS)
def test_gpus_take_turns(gpugauge, name):
    rows, seconds = TURNS[name]
    result = analyze(gpugauge, ["timestamp,power.draw", *rows])
    assert (len(result["gpus"]), result["all"]["energy_j"]) == (3, approx(300 * seconds))
    assert "3 GPUs that take turns" in result["notes"][0]


def test_turns_survive_a_cut_start_and_a_lost_row(gpugauge):
    rows = rounds(30, 3, lambda n, gpu: at(n + gpu / 100), lambda gpu: 100 * gpu)
    rows[40] = rows[40][:-4]
    del rows[50]
    result = analyze(gpugauge, ["timestamp,power.draw", *rows[1:]])
    assert [gpu["power_w"] for gpu in result["gpus"]] == [
        {"mean": watts, "min": watts, "max": watts} for watts in (0, 100, 200)
    ]


def test_turns_without_times(gpugauge):
    polls = analyze(gpugauge, 4 * ["power.draw [W]", "70 W", "70 W"], "-i", 10)
    assert (energies(polls), polls["all"]["duration_s"]) == ({0: 2800, 1: 2800}, 40)
    rows = [f"{w + n % 2},{c}" for n in range(6) for w, c in ((300, 71), (70, 40), (71, 41))]
    loop = analyze(gpugauge, ["power.draw,temperature.gpu", *rows], "-i", 1)
    assert energies(loop) == {0: 1803, 1: 423, 2: 429}


@pytest.mark.parametrize("period", [2, 3, 5, 10])
@pytest.mark.parametrize(
    "header, row, in_doubt",
    [
        ("power", "{w}", True),
        ("power,memory.used,temp", "{w},{w},{c}", True),
        ("power,memory.used,temp", "{w},800,60", False),
    ],
)
def test_load_with_a_period_is_one_gpus(gpugauge, period, header, row, in_doubt):
    watts = [100 + 20 * (n % period) for n in range(60)]
    rows = [row.format(w=w, c=w / 5) for w in watts]
    result = analyze(gpugauge, [header, *rows], "-i", 1)
    assert (len(result["gpus"]), cost(result["all"])) == (1, (60, sum(watts), False))
    assert ["--gpu-count" in note for note in result["notes"]] == in_doubt * [True]
    for step in (0.1, 1):
        timed = [f"{at(n * step)},{row}" for n, row in enumerate([*rows, rows[0]])]
        result = analyze(gpugauge, ["time," + header, *timed])
        assert (result["all"]["energy_j"], result["notes"]) == (approx(step * sum(watts)), [])


def test_later_recording_of_fewer_gpus(gpugauge):
    first = rounds(10, 4, lambda n, gpu: at(n + gpu / 100))
    second = rounds(10, 1, lambda n, gpu: at(500 + n))
    result = analyze(gpugauge, ["timestamp,power", *first, "timestamp,power", *second])
    assert result["all"]["energy_j"] == approx(5 * 900)


@pytest.mark.parametrize(
    "rows, joules",
    [
        (rounds(11, 2, lambda n, gpu: at((2 * n + gpu) / 50), lambda gpu: 50 + 100 * gpu), 80),
        (rounds(11, 2, lambda n, gpu: stamp(n)), 2000),
        (rounds(11, 2, lambda n, gpu: at(5 * n + 0.6 * gpu)), 10000),
        (rounds(11, 2, lambda n, gpu: at(10 * n + 0.1 * gpu)), 20000),
        (rounds(11, 2, lambda n, gpu: at(n + 0.35 * gpu)), 2000),
        (rounds(11, 2, lambda n, gpu: stamp(10 * n + gpu)), 20000),
    ],
)
def test_turns_in_doubt_give_no_energy(gpugauge, rows, joules):
    lines = ["timestamp,power.draw", *rows]
    result = analyze(gpugauge, lines)
    assert result["all"]["energy_j"] is None and "--gpu-count" in result["notes"][0]
    told = analyze(gpugauge, lines, "--gpu-count", 2)
    assert (told["all"]["energy_j"], told["notes"]) == (approx(joules, rel=1e-4), [])


def test_more_gpus_than_are_counted_give_no_energy(gpugauge):
    rows = rounds(9, 32, lambda n, gpu: at(5 * n + gpu / 500))
    assert analyze(gpugauge, ["timestamp,power.draw", *rows])["all"]["energy_j"] is None


@pytest.mark.parametrize("step", [1.1, 1.25, 1.5, 2.2])
def test_rounding_makes_no_rounds(gpugauge, step):
    rows = [f"{stamp(int(n * step))},100" for n in range(101)]
    result = analyze(gpugauge, ["timestamp,power", *rows])
    assert (result["all"]["energy_j"], result["notes"]) == (approx(1e4 * step), [])


def test_line_break_in_a_quoted_cell_costs_only_its_row(gpugauge):
    rows = [f"{stamp(n)},100,fine" for n in range(5)]
    rows[2] = f'{stamp(2)},100,"two\nlines"'
    result = analyze(gpugauge, ["time,power,remark", *rows])
    assert (result["all"]["energy_j"], result["first_skipped"]["line"]) == (400, 4)


@pytest.mark.parametrize("seed", range(8))
def test_one_gpu_is_not_split(gpugauge, seed):
    rng = random.Random(seed)
    step, now, rows = rng.choice([0.01, 0.1, 1, 10]), 0, []
    for n in range(rng.randrange(4, 400)):
        now += step * rng.uniform(0.7, 1.8)
        rows.append(f"{at(now)},{rng.randrange(60, 300) if step < 1 else 100 + n % 2 * 200}")
    result = analyze(gpugauge, ["timestamp,power", *rows])
    assert (len(result["gpus"]), result["notes"]) == (1, [])
