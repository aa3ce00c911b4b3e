"""study: its figures, its answer and the limits that it refuses."""

import shutil

import pytest
from pytest import approx
from small_study import ARGS, FULL, JOBS, LIMITS, ROWS, T0
from small_study import rows_of, sql, stamp, start_of, write_csv, write_study, write_table


@pytest.fixture
def study(gpugauge):
    return write_study(gpugauge.folder)


def test_the_eight_columns(gpugauge, study):
    result = gpugauge("study", *ARGS)
    assert result.stdout.splitlines()[:13] == [
        "# Columns",
        "# -------",
        "# 1 clock limit (MHz)",
        "# 2 job duration (s)",
        "# 3 rack energy (kWh)",
        "# 4 rack median power (kW)",
        "# 5 GPU energy (kWh)",
        "# 6 GPU average power (kW)",
        "# 7 Dhop average performance (TFlop/s/node)",
        "# 8 DhopEO average performance (TFlop/s/node)",
        *ROWS,
    ]
    assert rows_of(result) == ROWS
    assert result.stderr.count("\n") == 1 and "1 s between samples is assumed" in result.stderr
    assert "900 MHz is best: the same work takes 30.6% less rack energy" in result.stdout


def test_the_answer(gpugauge, study):
    result = gpugauge.json("study", *ARGS, "--price", "0.5", "--max-slowdown", "1%")
    assert [row["racks"]["energy_per_work_j"] for row in result["limits"]] == [56.25, 62.5, 90]
    assert [row["gpus"]["energy_per_work_j"] for row in result["limits"]] == [25, 31.25, 60]
    racks = [best for best in result["best"] if best["scope"] == "racks"]
    chosen = [(best["max_slowdown_pct"], best["clock_mhz"]) for best in racks]
    assert chosen == [(1, 1200), (5, 900), (10, 900), (None, 600)]
    assert racks[-1]["slowdown_pct"] == approx(25)
    assert racks[-1]["saved_cost_per_year"] == approx(3.6 * 8760 * 0.375 * 0.5)


def test_work_is_weighted_by_nodes_and_the_column_is_not(gpugauge, study):
    (study / "a600/log").write_text(f"{FULL}4e6\n{FULL}2e6\n")
    row = gpugauge.json("study", *ARGS, "--work-metric", "dhopeo")["limits"][0]
    assert (row["metrics"]["Dhop"]["mean"], row["work_per_s"]) == (6, 2 + 3 * 4)


def test_own_metrics(gpugauge, study):
    for clock, *_, job_dir in JOBS:
        (study / job_dir / "log").write_text(f"1 images/s\n{clock:,} images/s\n")
    result = gpugauge("study", *ARGS, "-m", "speed=([0-9,]+) images", "--work-unit", "image")
    assert "# 7 speed average performance (image/s/node)\n  600" in result.stdout
    assert [row.split()[6:] for row in rows_of(result)] == [[f"{c}.0000"] for c in LIMITS]


def test_the_new_format_of_grid(gpugauge, study):
    lines = ["mflop/s per node =  8e+06", "Deo mflop/s per node   4e+06", "mflop/s per node = 1"]
    (study / "a600/log").write_text("\n".join(lines))
    result = gpugauge("study", *ARGS)
    assert rows_of(result) == ROWS
    assert "several passes" in result.stderr and "a600/log in its new" in result.stderr


@pytest.mark.parametrize(
    "name, figures",
    [
        ("tursa-dwf-16node.log", ["9.5885", "9.8832"]),
        ("booster-dwf-4node.log", ["9.7681", "10.0286"]),
        ("tursa-dwf-4node-newformat.log", ["9.4170", "9.8122"]),
    ],
)
def test_real_logs_of_grid(gpugauge, study, corpus, name, figures):
    for job_dir in ("a600", "b600"):
        shutil.copyfile(corpus / "grid" / name, study / job_dir / "log")
    assert rows_of(gpugauge("study", *ARGS))[0].split()[6:] == figures


def test_dmon_text_is_integrated_over_its_times(gpugauge, study):
    times = [T0 + round(i * 600 / 580) for i in range(581)]
    rows = [(stamp(t, "%Y%m%d"), stamp(t, "%T"), str(g), "100") for t in times for g in (0, 1)]
    for name in ("a.db", "b.db"):
        write_table(study / name, "clock_limit_600", "Date, Time, gpu, pwr", rows)
    assert gpugauge.json("study", *ARGS)["limits"][0]["gpu_energy_j"] == approx(8 * 100 * 600)
    assert "check --timezone" in gpugauge("study", *ARGS, "--timezone", "+05:00").stderr


def test_dmon_text_without_dates(gpugauge, study):
    rows = [(stamp(T0 + s, "%T"), g, 100) for s in range(601) for g in (0, 1)]
    write_csv(study / "dmon.txt", "#Time gpu pwr", rows, " ")
    sql(study / "jobs.db", "UPDATE jobs SET smi_db = 'dmon.txt' WHERE clock_limit = 600")
    result = gpugauge("study", *ARGS)
    assert rows_of(result) == ROWS and "dmon.txt have no dates" in result.stderr


def test_gpu_power_for_work_is_that_of_the_window(gpugauge, study):
    rows = [(stamp(T0 + s), g, 20 if s < 9 else 100) for s in range(601) for g in (0, 1)]
    write_csv(study / "smi.csv", "timestamp, index, power.draw [W]", rows)
    sql(study / "jobs.db", "UPDATE jobs SET smi_db = 'smi.csv' WHERE job_dir = 'a600'")
    row = gpugauge.json("study", *ARGS)["limits"][0]
    assert row["gpus"]["power_w"] == approx(800)
    assert row["gpu_energy_j"] == approx(800 * 600 - 2 * 80 * 8.5)


def test_one_gpu_log_of_two_hosts_for_the_whole_study(gpugauge, study):
    rows = [
        (start_of(clock) + second, host, gpu, gpu_w)
        for clock, (gpu_w, _, _) in LIMITS.items()
        for second in range(-300, 900, 10)
        for host in "xy"
        for gpu in (0, 1)
    ]
    write_csv(study / "all.csv", "unix_time_s,host,index,power_w", rows)
    sql(study / "jobs.db", "UPDATE jobs SET smi_db = 'all.csv'")
    assert rows_of(gpugauge("study", *ARGS)) == ROWS


def test_a_gap_in_a_gpu_log_is_not_bridged(gpugauge, study):
    rows = [(T0 + s, g, 100) for s in range(601) if not 100 < s < 150 for g in (0, 1)]
    write_table(study / "a.db", "clock_limit_600", "timestamp, gpu, power", rows)
    result = gpugauge.json("study", *ARGS)
    assert result["limits"][0]["gpu_energy_j"] == approx(800 * 600 - 200 * 50)
    assert any("leaves out a gap" in note for note in result["notes"])


def test_tables_that_name_no_gpu(gpugauge, study):
    write_table(study / "a.db", "clock_limit_600", "power", [(100,)] * 1200)
    assert rows_of(gpugauge("study", *ARGS)) == ROWS
    rows = [(T0 + i // 2, 100) for i in range(1202)]
    write_table(study / "a.db", "clock_limit_600", "timestamp, power", rows)
    assert "--gpus-per-node" in gpugauge("study", *ARGS, status=1).stderr
    assert rows_of(gpugauge("study", *ARGS, "--gpus-per-node", "2")) == ROWS


def test_gpus_that_are_polled_slowly_are_not_taken_for_one(gpugauge, study):
    rows = [f"{T0 + s + 0.7 * gpu},100\n" for s in range(0, 601, 10) for gpu in range(2)]
    (study / "slow.csv").write_text("timestamp,power\n" + "".join(rows))
    sql(study / "jobs.db", "UPDATE jobs SET smi_db = 'slow.csv' WHERE clock_limit = 600")
    assert "--gpus-per-node" in gpugauge("study", *ARGS, status=1).stderr
    assert rows_of(gpugauge("study", *ARGS, "--gpus-per-node", "2")) == ROWS


def test_interval(gpugauge, study):
    result = gpugauge.json("study", *ARGS, "--interval", "1.05")
    assert result["limits"][0]["gpu_energy_j"] == approx(800 * 630) and result["notes"] == []


AT_900 = f"timestamp BETWEEN {start_of(900)}"


@pytest.mark.parametrize(
    "file, damage, cause",
    [
        ("power.db", f"DELETE FROM power WHERE {AT_900} AND {T0 + 1800}", "no sample"),
        ("power.db", f"DELETE FROM power WHERE {AT_900} AND {T0 + 1500}", "hole of 7 min"),
        ("power.db", f"UPDATE power SET rack_2 = NULL WHERE {AT_900} AND {T0 + 1500}", "hole"),
        ("power.db", f"INSERT INTO power VALUES ({T0 + 1260}, 1, 1)", "different readings"),
        ("jobs.db", f"UPDATE jobs SET end = {T0 + 1205} WHERE job_dir = 'a900'", "not overlap"),
        ("jobs.db", "UPDATE jobs SET end = NULL WHERE job_dir = 'a900'", "row 3: the job has no"),
        ("jobs.db", "DELETE FROM jobs WHERE job_dir = 'a900'", "1 job of 3 nodes"),
        ("jobs.db", "UPDATE jobs SET nodes = 2 WHERE job_dir = 'b900'", "2 jobs of 1+2 nodes"),
        ("b.db", "DROP TABLE clock_limit_900", "no such table"),
        ("b.db", "DELETE FROM clock_limit_900", "too few samples"),
        ("b.db", "ALTER TABLE clock_limit_900 RENAME power TO x", "no column 'power' or 'pwr'"),
        ("b900/log", f"{FULL}9e6\n", "ill-formed"),
        ("b900/log", f"{FULL}9e6\n{FULL}nan\n", "no number above zero for DhopEO"),
        ("b900/log", "Segmentation fault\n", "ill-formed"),
    ],
)
def test_a_faulty_limit(gpugauge, study, file, damage, cause):
    if file.endswith(".db"):
        sql(study / file, damage)
    else:
        (study / file).write_text(damage)
    result = gpugauge("study", *ARGS, status=1)
    assert result.stdout == ""
    assert all(word in result.stderr for word in ("clock limit 900 MHz", file, cause))
    result = gpugauge("study", *ARGS, "--keep-going", status=1)
    assert rows_of(result) == [ROWS[0], ROWS[2]] and cause in result.stderr
    assert "# Left out for an error: 900 MHz\n" in result.stdout


def test_a_limit_whose_log_lacks_a_gpu_does_not_win(gpugauge, study):
    sql(study / "b.db", "DELETE FROM clock_limit_600 WHERE gpu = 1")
    result = gpugauge.json("study", *ARGS, "-k", status=1)
    assert [row["clock_mhz"] for row in result["limits"]] == [900, 1200]
    assert "5 GPUs, but other limits have 8" in result["failures"][0]["message"]


def test_every_limit_fails(gpugauge, study):
    (study / "a.db").unlink()
    result = gpugauge.json("study", *ARGS, "-k", status=1)
    assert (result["limits"], result["best"], len(result["failures"])) == ([], [], 3)
    assert not (study / "a.db").exists()


def test_report_shows_a_stored_study(gpugauge, study):
    gpugauge("study", *ARGS, "--store", "lab.db")
    report = gpugauge.json("report", "last", "--store", "lab.db")
    assert report["kind"] == "study" and "900 MHz is best" in report["conclusion"]
    best = report["comparisons"][0]["best"][-1]
    assert best["setting"]["clock_mhz"] == 600
    assert (best["energy_saved_pct"]["mean"], best["slowdown_pct"]["mean"]) == approx((37.5, 25))
    text = gpugauge("report", "last", "--store", "lab.db", "--html", "a.html").stdout
    page = (study / "a.html").read_text()
    assert "no gpu" not in (text + page).lower() and "Energy of a facility" in page
    assert all("the work that the highest" in it and "3600.0 W" in it for it in (text, page))
    assert "not a gpugauge store" in gpugauge("study", *ARGS, "--store", "a.db", status=1).stderr


@pytest.mark.parametrize(
    "args, status, cause",
    [
        (["jobs.db"], 2, "JOB_DB JOB_TABLE"),
        ([*ARGS, "--timezone", "Mars/Olympus"], 2, "not a known zone"),
        ([*ARGS, "--meter-unit", "kVA"], 2, "kW, MW"),
        ([*ARGS, "--meter-columns", "rack_1,"], 2, "empty name"),
        ([*ARGS, "--meter-columns", "rack_1,Rack 1"], 1, "twice"),
        ([*ARGS, "--work-metric", "speed"], 2, "Dhop"),
        ([*ARGS, "--meter-columns", "rack_9"], 1, "timestamp, rack_1, rack_2"),
        (["jobs.db", "nope", "power.db", "power"], 1, "jobs.db: no such table: nope; it has jobs"),
        (["a.db", "power.db"], 1, "name the table"),
        (["nope.db", "power.db"], 1, "cannot open nope.db"),
    ],
)
def test_bad_arguments(gpugauge, study, args, status, cause):
    result = gpugauge("study", *args, status=status)
    assert cause in result.stderr and result.stdout == ""


def test_page(gpugauge, study):
    gpugauge("study", *ARGS, "--price", 0.5, "--html", "study.html")
    page = (gpugauge.folder / "study.html").read_text()
    assert page.index("900 MHz is best") < page.index("<svg") < page.index(">Method<")
    assert page.count("Energy against time") >= 2 and "Energy per TFlop" in page
    assert "62.50 J" in page and "1 s between samples is assumed" in page
    gpugauge("study", *ARGS, "--html", "power.db", status=2)


def test_page_tells_first_what_is_left_out(gpugauge, study):
    (study / "a1200/log").unlink()
    gpugauge("study", *ARGS, "-k", "--price", 0.28, "--html", "study.html", status=1)
    page = (gpugauge.folder / "study.html").read_text()
    assert page.index("Left out for an error: 1200 MHz") < page.index("<svg")
    assert "at 0.28 a kWh" in page
