"""study: meters that freeze, counters of energy, and logs with a row for each meter."""

import random

import pytest
from pytest import approx
from small_study import ARGS, LIMITS, ROWS, SAMPLES, T0
from small_study import rows_of, sql, stamp, start_of, write_csv, write_study

WIDE = "timestamp,rack_1,rack_2"
RACKS_W = [1800, 2400, 3600]
IN_1200 = start_of(1200) + 200


@pytest.fixture
def study(gpugauge):
    return write_study(gpugauge.folder)


def noisy(step_s=10, digits=1):
    """(time, watts, watts), as meters read the small study."""
    noise = random.Random(5)
    return [
        (start_of(clock) + s, *(round(noise.gauss(rack_w, 8), digits) for _ in range(2)))
        for clock, (_, rack_w, _) in LIMITS.items()
        for s in range(-300, 900, step_s)
    ]


def counted(samples, digits=4):
    """The same as running totals in kWh."""
    rows, totals = [], [51234.5, 777.25]
    for (t, *watts), (later, *_) in zip(samples, samples[1:]):
        rows.append((t, *(round(total, digits) for total in totals)))
        totals = [total + w * (later - t) / 3.6e6 for total, w in zip(totals, watts)]
    return rows


def freeze(rows, meters, from_s, to_s=float("inf")):
    last = max(row for row in rows if row[0] <= from_s)
    return [
        [last[i] if i in meters and from_s < row[0] < to_s else row[i] for i in range(3)]
        for row in rows
    ]


def as_long(rows):
    """The two meters are polled 3 s apart."""
    return [(t + 3 * i, f"pdu-{'ab'[i]}", row[i]) for t, *row in rows for i in (0, 1)]


def racks_w(gpugauge, *options):
    result = gpugauge.json("study", "jobs.db", "pdu.csv", *options)
    return [row["racks"]["power_w"] for row in result["limits"]]


def refusal(gpugauge, *options):
    return gpugauge("study", "jobs.db", "pdu.csv", *options, status=1).stderr


FORMS = {
    "wide": lambda change: (WIDE, change(noisy())),
    "long": lambda change: ("time,meter,watts", as_long(change(noisy()))),
    "counters": lambda change: ("time,rack_1_kwh,rack_2_kwh", change(counted(noisy()))),
    "long counters": lambda change: ("time,pdu,kWh", as_long(change(counted(noisy())))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_power(gpugauge, study, form):
    header, rows = FORMS[form](lambda rows: rows)
    for ordered in (rows, rows[::-1], sorted(rows, key=lambda row: str(row[1]))):
        write_csv(study / "pdu.csv", header, ordered)
        assert racks_w(gpugauge) == approx(RACKS_W, rel=0.003)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "meters, when",
    [
        ((1, 2), (start_of(1200) - 310,)),
        ((2,), (start_of(1200) - 310,)),
        ((1,), (IN_1200, IN_1200 + 150)),
        ((2,), (T0 - 280,)),
        ((1, 2), (T0 - 300,)),
    ],
    ids=["both", "one", "for a while", "one from the start", "both throughout"],
)
def test_a_frozen_meter_is_a_hole(gpugauge, study, form, meters, when):
    write_csv(study / "pdu.csv", *FORMS[form](lambda rows: freeze(rows, meters, *when)))
    assert "frozen" in refusal(gpugauge)


def test_only_the_limit_in_which_it_froze_is_left_out(gpugauge, study):
    write_csv(study / "pdu.csv", WIDE, freeze(noisy(), (2,), IN_1200))
    result = gpugauge.json("study", "jobs.db", "pdu.csv", "-k", status=1)
    assert [row["clock_mhz"] for row in result["limits"]] == [600, 900]
    assert "rack_2 is frozen" in result["failures"][0]["message"]
    assert racks_w(gpugauge, "--meter-steady") == approx(RACKS_W, rel=0.01)


def test_a_short_freeze_is_bridged_like_a_hole(gpugauge, study):
    write_csv(study / "pdu.csv", WIDE, freeze(noisy(), (1,), IN_1200, IN_1200 + 150))
    assert racks_w(gpugauge, "--meter-gap", "3m") == approx(RACKS_W, rel=0.003)


@pytest.mark.parametrize("meters", [(1, 2), (2,)])
@pytest.mark.parametrize("rows", [SAMPLES, noisy(digits=-1), noisy(digits=-2), noisy(step_s=300)])
def test_a_coarse_or_slow_meter_that_does_not_follow_the_load(gpugauge, study, rows, meters):
    write_csv(study / "pdu.csv", WIDE, freeze(rows, meters, start_of(900) + 700))
    assert f"1200 MHz: pdu.csv: rack_{meters[0]} is frozen" in refusal(gpugauge)


@pytest.mark.parametrize("meters", [(1, 2), (2,)])
def test_a_coarse_meter_that_froze_while_the_racks_were_idle(gpugauge, study, meters):
    idle_s = start_of(1200) - 100
    rows = [(t, 400, 400) if t == idle_s else (t, a, b) for t, a, b in noisy(digits=-1)]
    write_csv(study / "pdu.csv", WIDE, freeze(rows, meters, idle_s))
    assert f"1200 MHz: pdu.csv: rack_{meters[0]} is frozen" in refusal(gpugauge)


@pytest.mark.parametrize(
    "rows",
    [
        noisy(digits=-1),
        noisy(digits=-2),
        [(t + s, a, b) for t, a, b in noisy(step_s=60) for s in range(0, 60, 2)],
        [(t, a + b - 40, 40) for t, a, b in noisy()],
    ],
    ids=["coarse", "very coarse", "polled faster than it measures", "a small steady load"],
)
def test_a_sound_meter_may_repeat_itself(gpugauge, study, rows):
    write_csv(study / "pdu.csv", WIDE, rows)
    assert racks_w(gpugauge) == approx(RACKS_W, rel=0.005)


def level(t, idle_w=300):
    """A rack's watts without noise. It is idle between the limits."""
    running = [w for clock, (_, w, _) in LIMITS.items() if 0 <= t - start_of(clock) <= 600]
    return running[0] if running else idle_w


NOISE_FREE = {
    "levels": lambda t, a: (level(t), level(t)),
    "beside noise": lambda t, a: (a, level(t)),
    "beside a ripple": lambda t, a: (level(t) + t // 10 % 3, level(t)),
    "noise only when idle": lambda t, a: 2 * (level(t, a / 4),),
    "a switch": lambda t, a: (a + level(t) - 150, 150),
    "a switch with decimals": lambda t, a: (a + level(t) - 152.4, 152.4),
}


@pytest.mark.parametrize("name", NOISE_FREE)
def test_a_meter_without_noise_is_not_frozen(gpugauge, study, name):
    write_csv(study / "pdu.csv", WIDE, [(t, *NOISE_FREE[name](t, a)) for t, a, _ in noisy()])
    assert racks_w(gpugauge) == approx(RACKS_W, rel=0.005)
    assert "rack_" not in gpugauge("study", "jobs.db", "pdu.csv").stderr


def test_a_meter_that_settles_at_each_level_is_not_frozen(gpugauge, study):
    rows, watts = [], 300
    for t in range(T0 - 2400, T0 + 3300, 2):
        goal = level(t + 200, 0) or level(t, 300 + t // 60 % 2 * 100)
        watts += (goal - watts) / 20
        rows.append((t, round(watts, 1), round(watts, 1)))
    write_csv(study / "pdu.csv", WIDE, rows)
    assert racks_w(gpugauge) == approx(RACKS_W, rel=0.003)


def test_a_large_meter_that_never_moves(gpugauge, study):
    write_csv(study / "pdu.csv", WIDE, [(t, a + b - 800, 800) for t, a, b in noisy()])
    assert racks_w(gpugauge) == approx(RACKS_W, rel=0.003)
    assert "rack_2 stays at 800" in gpugauge("study", "jobs.db", "pdu.csv").stderr
    write_csv(study / "pdu.csv", WIDE, [(t, a, 903.7) for t, a, _ in noisy()])
    assert "rack_2 is frozen" in refusal(gpugauge)


@pytest.mark.parametrize("meters", [(1, 2), (2,)])
def test_a_meter_without_noise_that_froze_while_the_racks_were_idle(gpugauge, study, meters):
    rows = [(t, level(t), level(t)) for t, *_ in noisy()]
    write_csv(study / "pdu.csv", WIDE, freeze(rows, meters, start_of(1200) - 100))
    assert f"1200 MHz: pdu.csv: rack_{meters[0]} is frozen" in refusal(gpugauge)


def test_a_coarse_meter_that_no_longer_falls_between_windows(gpugauge, study):
    rows = [(t, *2 * [round(10 * level(t), -3)]) for t, *_ in noisy()]
    write_csv(study / "pdu.csv", WIDE, freeze(rows, (1, 2), start_of(900) + 300))
    sql(study / "a.db", "UPDATE clock_limit_1200 SET power = 160")
    sql(study / "b.db", "UPDATE clock_limit_1200 SET power = 160")
    assert "1200 MHz: pdu.csv: rack_1 is frozen" in refusal(gpugauge)


def test_a_meter_that_rests_between_two_equal_windows_is_not_frozen(gpugauge, study):
    rows = [(t, *2 * [1800 if level(t) == 1200 else level(t)]) for t, *_ in noisy()]
    write_csv(study / "pdu.csv", WIDE, rows)
    assert racks_w(gpugauge) == approx([1800, 3600, 3600])


def test_repeats_without_noise(gpugauge, study):
    jobs, rows = [], []
    for n, (clock, gpu_w, rack_w) in enumerate(3 * [(600, 100, 800), (1200, 300, 1400)]):
        start = T0 + 1200 * n
        write_csv(study / f"{n}.csv", "time,power", [(start + s, gpu_w) for s in range(0, 601, 10)])
        jobs.append((clock, start, start + 600, 2, f"{n}.csv", clock / 100))
        rows += [(start + s, *2 * [rack_w if 0 <= s <= 600 else 300]) for s in range(-300, 900, 10)]
    write_csv(study / "jobs.csv", "clock_limit,start,end,nodes,gpu_log,performance", jobs)
    write_csv(study / "pdu.csv", WIDE, rows)
    limits = gpugauge.json("study", "jobs.csv", "pdu.csv")["limits"]
    assert [row["racks"]["power_w"] for row in limits] == approx([1600, 2800])


@pytest.mark.parametrize("other", ["peak power", "power_limit", "max", "fan speed", "kVA"])
def test_what_is_no_power_drawn_is_left_out(gpugauge, study, other):
    rows = as_long(noisy())
    rows += [(t, f"{name} {other}", w + 300) for t, name, w in rows]
    write_csv(study / "pdu.csv", "time,sensor,value", rows)
    assert racks_w(gpugauge) == approx(RACKS_W, rel=0.003)


def test_a_sensor_that_may_not_be_of_power(gpugauge, study):
    rows = [(t, f"{name}_power", w) for t, name, w in as_long(noisy())]
    rows += [(t, "pdu-a_fan", 700) for t, *_ in noisy()]
    write_csv(study / "pdu.csv", "time,sensor,value", rows)
    assert "pdu-a_fan has no unit" in refusal(gpugauge)
    names = "pdu-a_power,pdu-b_power"
    assert racks_w(gpugauge, "--meter-columns", names) == approx(RACKS_W, rel=0.003)


def test_a_line_break_in_a_quoted_cell_is_named(gpugauge, study):
    rows = [(*row, '"two\nlines"' if n == 3 else "fine") for n, row in enumerate(noisy())]
    write_csv(study / "pdu.csv", WIDE + ",remark", rows)
    assert "pdu.csv:5: a quote is not closed" in refusal(gpugauge)


def test_a_counter_spans_a_gap_but_not_a_reset(gpugauge, study):
    rows = counted(noisy())
    kept = [row for row in rows if not IN_1200 < row[0] < IN_1200 + 300]
    write_csv(study / "pdu.csv", WIDE, kept)
    assert racks_w(gpugauge, "--meter-unit", "kWh") == approx(RACKS_W, rel=0.003)
    assert "--meter-unit kWh" in refusal(gpugauge)
    for at_s, is_read in ((start_of(900) - 100, True), (IN_1200, False)):
        reset = [(t, round(a - 51234 * (t > at_s), 4), b) for t, a, b in rows]
        write_csv(study / "pdu.csv", "time,rack_1 (kWh),rack_2 (kWh)", reset)
        if is_read:
            assert racks_w(gpugauge) == approx(RACKS_W, rel=0.003)
        else:
            assert "rack_1 (kWh) goes back" in refusal(gpugauge)


def test_counters_that_cannot_give_the_energy(gpugauge, study):
    write_csv(study / "pdu.csv", WIDE, counted(noisy(), digits=1))
    assert "coarse" in refusal(gpugauge, "--meter-unit", "kWh")
    write_csv(study / "pdu.csv", WIDE, [(t, a / 360, b / 360) for t, a, b in noisy()])
    assert "no running total" in refusal(gpugauge, "--meter-unit", "Wh")


def test_the_steps_of_a_counter_are_noted(gpugauge, study):
    write_csv(study / "pdu.csv", WIDE, counted(noisy(), digits=2))
    result = gpugauge("study", "jobs.db", "pdu.csv", "--meter-unit", "kWh")
    assert "at 600 MHz uncertain by 4." in result.stderr


def test_a_long_log_with_other_quantities_and_a_total(gpugauge, study):
    rows = []
    for (t, *watts), (_, *kwh) in zip(noisy(), counted(noisy())):
        for pdu, w, energy in zip("AB", watts, kwh):
            rows += [(stamp(t), pdu, 230, "V"), (stamp(t), pdu, energy, "kWh")]
            rows += [(stamp(t), pdu, f"{w / 1e3:.4f}", "kW")]
        rows += [(stamp(t), "Hall total", round(sum(watts)), "W")]
    write_csv(study / "pdu.csv", "Time;PDU;Value;Unit", rows, ";")
    result = gpugauge.json("study", "jobs.db", "pdu.csv")
    assert result["meters"] == {
        "added": ["A", "B"],
        "left_out": ["A (V)", "A (kWh)", "B (V)", "B (kWh)", "Hall total"],
    }
    for names in ([], ["--meter-columns", "hall total"], ["--meter-columns", "A (kWh),B (kWh)"]):
        assert racks_w(gpugauge, *names) == approx(RACKS_W, rel=0.003)
    assert "no meter 'C'" in refusal(gpugauge, "--meter-columns", "A,C")


def test_a_meter_is_known_by_all_its_names(gpugauge, study):
    rows = [
        (t + rack, f"r{rack}", feed, w / 2)
        for t, *watts in noisy()
        for rack, w in enumerate([*watts, 490 + t % 30])
        for feed in "AB"
    ]
    write_csv(study / "pdu.csv", "time,rack,pdu,power_w", rows)
    assert racks_w(gpugauge) == approx([w + 500 for w in RACKS_W], rel=0.003)
    assert racks_w(gpugauge, "--meter-columns", "r0,R1") == approx(RACKS_W, rel=0.003)


def test_a_meter_that_contains_the_others_is_not_added_to_them(gpugauge, study):
    mains = [(t, "mains", a + b) for t, a, b in noisy()]
    write_csv(study / "pdu.csv", "time,meter,watts", as_long(noisy()) + mains)
    assert "mains reads as much as" in refusal(gpugauge)
    assert racks_w(gpugauge, "--meter-columns", "mains") == approx(RACKS_W, rel=0.003)


@pytest.mark.parametrize("to_s, cause", [(IN_1200 + 200, "a hole"), (T0 + 9999, "no readings")])
def test_a_meter_that_drops_out_of_a_long_log(gpugauge, study, to_s, cause):
    rows = [row for row in as_long(noisy()) if row[1] == "pdu-a" or not IN_1200 < row[0] < to_s]
    write_csv(study / "pdu.csv", "time,meter,watts", rows)
    assert f"pdu-b has {cause}" in refusal(gpugauge)


def test_a_long_log_with_headings_of_its_own(gpugauge, study):
    write_csv(study / "pdu.csv", "time,Zähler,Leistung", as_long(noisy()))
    assert "--meter-name and --meter-value" in refusal(gpugauge)
    assert "--meter-name" in refusal(gpugauge, "--meter-value", "Leistung")
    options = ["--meter-name", "Zähler", "--meter-value", "Leistung"]
    assert racks_w(gpugauge, *options) == approx(RACKS_W, rel=0.003)


def test_the_meters_are_named(gpugauge, study):
    sql(study / "power.db", "ALTER TABLE power ADD rack_3 DEFAULT 7")
    result = gpugauge("study", *ARGS, "--html", "a.html")
    assert rows_of(result) == ROWS
    for text in (result.stdout, (study / "a.html").read_text()):
        assert "Meters added: rack_1, rack_2. Left out: rack_3." in text
