"""study: job lists and meter logs as people save them."""

import hashlib
import shutil
import sqlite3
from contextlib import closing

import pytest
from small_study import ARGS, FULL, JOB_COLUMNS, JOBS, ROWS, SAMPLES, T0
from small_study import rows_of, sql, stamp, write_csv, write_study


@pytest.fixture
def study(gpugauge):
    return write_study(gpugauge.folder)


METER_FORMS = {
    "spreadsheet": (
        "PDU export\n\nTime;Rack 1 (kW);RACK_2 [kW]",
        lambda t, a, b: [stamp(t, "%d.%m.%Y %H:%M"), *(f"{w / 1e3:.3f}" for w in (a, b))],
    ),
    "date and time": (
        "Date;Time;rack_1_w;rack_2_w",
        lambda t, a, b: [stamp(t, "%m/%d/%Y"), stamp(t, "%I:%M:%S %p"), f"{a} W", b],
    ),
    "offsets and a row of units": (
        "timestamp;rack_1;rack_2\n-;kW;W",
        lambda t, a, b: [stamp(t, "%FT%T%z", 2), a / 1e3, b],
    ),
    "day numbers": ("time;rack_1;rack_2", lambda t, a, b: [25569 + t / 86400, a, b]),
    "milliseconds": ("timestamp;rack_1;rack_2", lambda t, a, b: [t * 1000, a, b]),
}


@pytest.mark.parametrize("form", METER_FORMS)
def test_meter_logs_as_they_are_exported(gpugauge, study, form):
    header, spell = METER_FORMS[form]
    rows = [spell(*sample) for sample in reversed(SAMPLES)]
    rows = [[row[0], *(str(cell).replace(".", ",") for cell in row[1:])] for row in rows]
    write_csv(study / "pdu.csv", header, [*rows, ["", "", ""], ["Total", 1, 2]], ";")
    assert rows_of(gpugauge("study", "jobs.db", "jobs", "pdu.csv", "-")) == ROWS
    piped = (study / "pdu.csv").read_text()
    assert rows_of(gpugauge("study", "jobs.db", "-", input=piped)) == ROWS


@pytest.mark.parametrize(
    "header, spell, option",
    [
        ("time;rack_1;rack_2", lambda t, w: [t, w / 1e3, w / 1e3], ["--meter-unit", "kW"]),
        ("time;rack_1;rack_2", lambda t, w: [t, f"{w:,}", f"{w:,}"], ["--decimal", "point"]),
        ("time;rack_1 (kVA);x", lambda t, w: [t, w, 2 * w], ["--meter-columns", "x"]),
    ],
)
def test_a_doubtful_meter_log_needs_an_option(gpugauge, study, header, spell, option):
    write_csv(study / "pdu.csv", header, [spell(t, a + 50) for t, a, _ in SAMPLES], ";")
    columns = ["--meter-columns", "rack_1"] if "kVA" in header else []
    assert option[0] in gpugauge("study", "jobs.db", "pdu.csv", *columns, status=1).stderr
    assert rows_of(gpugauge("study", "jobs.db", "pdu.csv", *option)) == ROWS


def test_a_job_list_in_local_time(gpugauge, study):
    rows = [(f'"{c:,}"', stamp(a, hours=1), stamp(b, hours=1), *rest) for c, a, b, *rest in JOBS]
    header = "Clock limit (MHz),Start,End,Nodes,SMI DB,Job dir"
    write_csv(study / "jobs.csv", header, [["-"] * 6, *reversed(rows)])
    result = gpugauge("study", "jobs.csv", "power.db", env={"TZ": "CET-1"})
    assert rows_of(result) == ROWS and "jobs.csv name no zone" in result.stderr
    result = gpugauge("study", "jobs.csv", "power.db", "--timezone", "+01:00")
    assert rows_of(result) == ROWS and "no zone" not in result.stderr


@pytest.mark.parametrize("first_s", [1000, 40000])
def test_seconds_on_a_clock_of_their_own(gpugauge, study, first_s):
    shift = T0 - first_s
    sql(study / "jobs.db", f"UPDATE jobs SET start = start - {shift}, end = end - {shift}")
    sql(study / "power.db", f"UPDATE power SET timestamp = timestamp - {shift}")
    assert rows_of(gpugauge("study", *ARGS)) == ROWS


@pytest.mark.parametrize(
    "start, cause",
    [
        ("2025-10-26 02:30:00", "comes twice"),
        ("2025-03-30 02:30:00", "is skipped"),
        ("01/02/2026 08:00:00", "--date-order"),
        ("1.7689E+09", "rounded"),
    ],
)
def test_a_doubtful_start(gpugauge, study, start, cause):
    write_csv(study / "jobs.csv", JOB_COLUMNS, [(600, start, *JOBS[0][2:])])
    berlin = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    message = gpugauge("study", "jobs.csv", "power.db", env=berlin, status=1).stderr
    assert "jobs.csv:2" in message and cause in message


def test_paths_resolve_from_the_working_folder_first(gpugauge, study):
    (study / "far").mkdir()
    for path in [*study.glob("*.db"), *study.glob("[ab]*00")]:
        path.rename(study / "far" / path.name)
    assert rows_of(gpugauge("study", "far/jobs.db", "far/power.db")) == ROWS
    (study / "a600").mkdir()
    (study / "a600/log").write_text(f"{FULL}2e6\n{FULL}4e6\n")
    assert rows_of(gpugauge("study", "far/jobs.db", "far/power.db"))[0].split()[6] == "5.0000"


def test_inputs_stay_as_they_are(gpugauge, study):
    def files():
        return {p: hashlib.sha256(p.read_bytes()).digest() for p in study.glob("*.db*")}

    table = 'my "jobs"; --'
    sql(study / "jobs.db", f"ALTER TABLE jobs RENAME TO '{table}'; PRAGMA journal_mode = WAL")
    # A copy of a database in use has its newest rows in a log that lacks its index.
    with closing(sqlite3.connect(study / "power.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; ALTER TABLE power RENAME TO new")
        for suffix in ("", "-wal"):
            shutil.copy(study / f"power.db{suffix}", study / f"?%20#.db{suffix}")
    before = files()
    assert rows_of(gpugauge("study", "jobs.db", table, "?%20#.db", "new")) == ROWS
    assert files() == before


def test_too_many_clock_limits(gpugauge, study):
    write_csv(study / "jobs.csv", JOB_COLUMNS, [(c, *JOBS[0][1:]) for c in range(1, 1002)])
    assert "limit of 1000" in gpugauge("study", "jobs.csv", "power.db", status=1).stderr


@pytest.mark.parametrize("dead", ["rack_1 = 0", "rack_1 = 0, rack_2 = 0"])
def test_a_meter_that_drops_to_zero_is_no_saving(gpugauge, study, dead):
    sql(study / "power.db", f"UPDATE power SET {dead} WHERE timestamp = {T0 + 120}")
    result = gpugauge("study", *ARGS)
    assert rows_of(result) == ROWS and "lacks samples at 600 MHz" in result.stderr
    sql(study / "power.db", f"UPDATE power SET {dead} WHERE timestamp - {T0} BETWEEN 120 AND 480")
    assert "600 MHz: power.db has a hole" in gpugauge("study", *ARGS, status=1).stderr


@pytest.mark.parametrize("when", ["1", f"timestamp - {T0} BETWEEN 120 AND 480"])
def test_a_feed_that_is_unused_or_fails_over_is_read(gpugauge, study, when):
    sql(study / "power.db", f"UPDATE power SET rack_1 = rack_1 + rack_2, rack_2 = 0 WHERE {when}")
    result = gpugauge("study", *ARGS)
    assert rows_of(result) == ROWS and "lacks samples" not in result.stderr


def test_a_counter_of_energy_is_not_read_as_power(gpugauge, study):
    sql(study / "power.db", f"UPDATE power SET rack_1 = 9000 + timestamp - {T0}, rack_2 = 5000")
    assert "counter of energy" in gpugauge("study", *ARGS, status=1).stderr
    gpugauge("study", *ARGS, "--meter-unit", "W")


def test_a_slow_meter_is_noted(gpugauge, study):
    assert "few samples" not in gpugauge("study", *ARGS).stderr
    sql(study / "power.db", f"DELETE FROM power WHERE (timestamp - {T0}) % 300")
    assert "few samples at 600 MHz (2 in" in gpugauge("study", *ARGS).stderr


def test_a_unit_that_is_too_large_is_noted(gpugauge, study):
    assert "2250 times the power" in gpugauge("study", *ARGS, "--meter-unit", "kW").stderr


@pytest.mark.parametrize("label", ["Avg", "MEDIAN:", "Maximum", "Grand total", "Total (W)"])
def test_study_and_analyze_pass_over_the_same_totals(gpugauge, study, label):
    write_csv(study / "pdu.csv", "timestamp,rack_1,rack_2", [*SAMPLES, (label, 1, 2)])
    write_csv(study / "jobs.csv", JOB_COLUMNS, [*JOBS, (label, T0, T0 + 1, 2, "", "")])
    assert rows_of(gpugauge("study", "jobs.csv", "pdu.csv")) == ROWS
    rows = [(T0 + s, 0, 100) for s in range(9)]
    write_csv(study / "gpu.csv", "timestamp,index,power.draw", [*rows, (label, 0, 100)])
    assert "skipped" not in gpugauge("analyze", "gpu.csv").stderr


def test_a_site_that_is_named_like_a_total_is_read(gpugauge, study):
    write_csv(study / "pdu.csv", "site,time,rack_1,rack_2", [("max", *row) for row in SAMPLES])
    assert rows_of(gpugauge("study", "jobs.db", "pdu.csv")) == ROWS
