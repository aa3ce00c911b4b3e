"""Logs as people save them, damaged logs, and the limits of analyze."""

import lzma

import pytest
from test_analyze import (
    OWN_HEADER,
    SCRIPT_HEADER,
    SMI_HEADER,
    analyze,
    cost,
    own_row,
    script_row,
    smi_rows,
    stamp,
    text,
)

HEADER = "timestamp,gpu_idx,mem_used_mb,power_w"
ROWS = ["2026-01-25 08:00:00,0,1500,100.5", "2026-01-25 08:00:10,0,2500,200.5"]
CLEAN = text(HEADER, *ROWS)
SEMICOLONS = CLEAN.replace(",", ";")

SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("500;", ".500;"),
    "thousands spaces": SEMICOLONS.replace("500;", "\u00a0500;"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("2500", '"2,500"'),
    "quotes": text(*('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS])),
    "words": text("Timestamp , GPU Idx,Mem Used (MiB),POWER [W]", *ROWS),
    "header unit": text(HEADER.replace("_mb", " (GiB)"), *ROWS)
    .replace("1500", "1.46484375")
    .replace("2500", "2.44140625"),
    "cell units": CLEAN.replace("100.5", "100500 mW").replace("1500", "1500MB"),
    "exponent": CLEAN.replace("100.5", "1.005E+02").replace(",0,", ",0.0,"),
    "titles": "GPU power report,,,\n# Exported: 2026-02-01\n,,,\n" + CLEAN,
    "units row": text(HEADER, ",,MiB,W", *ROWS),
    "empty rows": text(HEADER, ROWS[0], "", "  ", ",,,", ROWS[1]),
    "totals": CLEAN + "Total,,4000,301\n,Average:,2000,150.5\n",
    "fence": f"```csv\n{CLEAN}```\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "day first": CLEAN.replace("2026-01-25", "25/01/2026"),
    "month first": CLEAN.replace("2026-01-25 0", "1/25/26 ").replace("0,0,", "0 AM,0,"),
    "serial": CLEAN.replace(stamp(0), "46047.33333").replace(stamp(10), "46047.33345"),
    "unix ms": CLEAN.replace(stamp(0), "1769328000000").replace(stamp(10), "1769328010000"),
    "date column": CLEAN.replace("timestamp", "date,time").replace(" ", ","),
    "comma before the fraction": CLEAN.replace("0,0,", "0,000000000,0,"),
    "fraction in its own cell": SEMICOLONS.replace("0;0;", "0;000000;0;"),
    "name of a zone": CLEAN.replace("2026-01-25", "Sun Jan 25").replace("0,0,", "0 CET 2026,0,"),
    "hole at the start": 300000 * "\0" + CLEAN,
    "hole between rows": text(HEADER, ROWS[0], 4096 * "\0" + ROWS[1]),
    "rounded unix": text(HEADER + ",unix_time_s", *(row + ",1.7693E+09" for row in ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_saved_another_way(gpugauge, name):
    (gpugauge.folder / "log").write_bytes(SAVED[name].encode())
    result = gpugauge.json("analyze", "log")
    total = result["all"]
    assert (result["skipped_rows"], result["notes"]) == (0, [])
    assert (total["rows"], *cost(total), total["first_time"]) == (2, 10, 1505, False, stamp(0))
    assert total["mem_used_mib"] == {"mean": 2000, "min": 1500, "max": 2500}


def failure(gpugauge, content, *args, status=1):
    (gpugauge.folder / "log").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    result = gpugauge("analyze", "log", *args, status=status)
    assert result.stdout == ""
    return result.stderr


def test_doubtful_number(gpugauge):
    lines = ["index;power_w", "0;1.250"]
    assert "log:2: power '1.250' may have decimals or thousands" in failure(gpugauge, text(*lines))
    assert analyze(gpugauge, lines, "--decimal", "comma")["all"]["power_w"]["max"] == 1250
    assert analyze(gpugauge, [*lines, "0;0.5"])["all"]["power_w"]["max"] == 1.25
    assert analyze(gpugauge, [lines[0], "0;0.5", lines[1]])["all"]["power_w"]["max"] == 1.25
    assert analyze(gpugauge, ["index;memory.used", "0;1.250"])["all"]["mem_used_mib"]["max"] == 1250


def dated(*stamps):
    return ["timestamp,power_w", *(f"{when},100" for when in stamps)]


def test_doubtful_date_that_changes_no_figure(gpugauge):
    lines = dated("01/02/2026 08:00:00", "01/02/2026 08:00:10")
    result = analyze(gpugauge, lines)
    assert (result["all"]["energy_j"], result["all"]["first_time"]) == (1000, "08:00:00")
    assert "--date-order" in result["notes"][0]
    assert "--date-order" in failure(gpugauge, text(*lines), "--by", "day")


def test_doubtful_dates_that_matter(gpugauge):
    lines = dated("01/02/2026 08:00:00", "01/03/2026 08:00:00")
    assert "log:3: date '01/03/2026 08:00:00' may have" in failure(gpugauge, text(*lines))
    assert analyze(gpugauge, lines, "--date-order", "mdy")["all"]["last_time"][:10] == "2026-01-03"


@pytest.mark.parametrize(
    "later, day",
    [("01/03/2026 00:00:05", "2026-01-02"), ("13/02/2026 08:00:00", "2026-02-01")],
)
def test_later_row_settles_the_date(gpugauge, later, day):
    lines = dated(*20000 * ["01/02/2026 23:59:55"], later)
    (gpugauge.folder / "log").write_text(text(*lines))
    assert gpugauge.json("analyze", "log")["all"]["first_time"][:10] == day
    assert analyze(gpugauge, [lines[0], *lines[-2:]])["all"]["first_time"][:10] == day


@pytest.mark.parametrize(
    "earlier, day", [("12/31/2025 08:00:00", "2026-01-02"), ("01/01/2026 23:59:55", "2026-01-02")]
)
def test_earlier_row_settles_the_date(gpugauge, earlier, day):
    assert analyze(gpugauge, dated(earlier, "01/02/2026 00:00:05"))["all"]["last_time"][:10] == day


@pytest.mark.parametrize("days", [("01/01", "01/02"), ("01/02", "02/02")])
def test_a_plain_date_does_not_settle_a_doubtful_one(gpugauge, days):
    assert "--date-order" in failure(gpugauge, text(*dated(*(f"{d}/2026 08:00" for d in days))))


def test_totals_in_a_log_without_times_and_a_host_named_like_them(gpugauge):
    assert analyze(gpugauge, ["name,pwr", "Card,5", "Total,5"])["all"]["rows"] == 1
    assert analyze(gpugauge, ["host,time,pwr", "max,08:00:00,5", "Max,,5"])["all"]["rows"] == 1


def test_unix_time_settles_the_date(gpugauge):
    lines = ["timestamp,unix_time_s,power_w", "1/2/2026 9:00,1767340800,100"]
    assert analyze(gpugauge, lines)["all"]["first_time"] == "2026-01-02 09:00:00"


def test_dropped_seconds(gpugauge):
    lines = [HEADER, *(f"{stamp(s)[:-3]},0,1500,100" for s in range(40, 200, 10))]
    assert "drops seconds, give --interval" in analyze(gpugauge, lines)["notes"][0]
    result = analyze(gpugauge, lines, "--interval", 10)
    assert (cost(result["all"]), result["notes"]) == ((160, 16000, False), [])


@pytest.mark.parametrize("when", ["10:26.9", "1.7693E+09"])
def test_times_that_a_spreadsheet_has_ruined(gpugauge, when):
    message = failure(gpugauge, text(*dated(when, when)))
    assert f"log:2: time '{when}'" in message and "rounded" in message


@pytest.mark.parametrize(
    "row, cause",
    [
        (script_row(1, power="about 9"), "power 'about 9' is not a number"),
        (script_row(1, power="inf"), "power 'inf' is not a number"),
        (script_row(1, power="9 MiB"), "cannot be turned into W"),
        (script_row(1, util=250), "GPU utilisation '250' is out of range"),
        (script_row(1, gpu=""), "GPU index '' is not a whole number"),
        (script_row(1) + ",extra", "16 cells instead of 15"),
        (script_row(1)[:-2], "a quote is never closed"),
        ("Unable to determine the device handle", "1 cell instead of 15"),
    ],
)
def test_bad_rows_are_counted_and_the_first_is_named(gpugauge, row, cause):
    lines = [SCRIPT_HEADER, script_row(0), row, "\0\0", "junk", script_row(2)]
    result = analyze(gpugauge, lines)
    assert (result["skipped_rows"], result["all"]["energy_j"]) == (2, 200)
    assert result["first_skipped"]["line"] == 3
    message = gpugauge("analyze", input=text(*lines)).stderr
    assert "skipped 2 bad rows; the first is standard input line 3: " in message
    assert cause in message


@pytest.mark.parametrize("cell", ["", "-", "N/A", "[Not Supported]", "NaN", "#DIV/0!"])
def test_missing_value_is_not_zero(gpugauge, cell):
    result = analyze(gpugauge, [SCRIPT_HEADER, script_row(0), script_row(1, mem=cell)])
    assert (result["all"]["rows"], result["all"]["mem_used_mib"]["mean"]) == (2, 1000)


def test_script_logs_a_word_at_full_cpu(gpugauge):
    lines = [SCRIPT_HEADER, script_row(0, cpu="us")]
    assert analyze(gpugauge, lines)["all"]["cpu_usage_pct"]["max"] == 100


def test_row_torn_at_any_byte(gpugauge):
    torn = own_row(1, 123456, power=321.25, processes="7, a, GPU-0, 50")
    lines = [OWN_HEADER, own_row(0, 0)]
    for length in range(1, torn.rindex(",") + 1):
        piece = torn[:length]
        lines += [piece, piece + '"' * (piece.count('"') % 2)]
    result = analyze(gpugauge, [*lines, own_row(2, 200)])
    assert (result["skipped_rows"], result["all"]["energy_j"]) == (len(lines) - 2, 200)


def test_row_torn_by_a_hole(gpugauge):
    first, torn, last = smi_rows([0, 1, 2], power=250)
    result = analyze(gpugauge, [SMI_HEADER, first, torn[:-3] + 500 * "\0" + last])
    assert (result["skipped_rows"], result["all"]["energy_j"]) == (1, 500)


@pytest.mark.parametrize("lost", [2, 3, 5, 7])
def test_last_number_cut_short(gpugauge, lost):
    content = text(SMI_HEADER, *smi_rows([0, 1, 2], power="250.25"))
    result = gpugauge.json("analyze", input=content[: -1 - lost])
    assert (result["skipped_rows"], result["all"]["power_w"]["min"]) == (1, 250.25)


def test_columns_name_a_log_without_a_header(gpugauge):
    assert "--columns" in failure(gpugauge, text(*ROWS))
    for lines in (ROWS, ["Zeit,Karte,Speicher,Leistung", *ROWS], SEMICOLONS.splitlines()[1:]):
        result = analyze(gpugauge, lines, "--columns", "timestamp,index,-,power.draw")
        assert (result["skipped_rows"], result["all"]["energy_j"]) == (0, 1505)
        assert result["all"]["mem_used_mib"] is None
    assert "4 cells instead of 2" in failure(gpugauge, text(*ROWS), "--columns", "time,power")


def test_tail_of_a_monitor_log_needs_no_header(gpugauge):
    rows = [f"{own_row(s, joules)},{s}" for s, joules in [(5, 500), (6, 620)]]
    assert analyze(gpugauge, rows)["all"]["energy_j"] == 120
    assert analyze(gpugauge, [script_row(5), script_row(6)])["all"]["energy_j"] == 100


def test_text_is_shown_not_obeyed(gpugauge):
    row = own_row(0, 0, processes="7, \x1b[2J%s, GPU-0, 1").replace("Card", "\x1b]0;x\x07")
    lines = [OWN_HEADER, row, own_row(1, 1, power="\x1b[31m")]
    result = gpugauge("analyze", "--by", "process", input=text(*lines))
    assert "\x1b" not in result.stdout + result.stderr
    assert "\\x1b[2J%s" in result.stdout and "\\x1b[31m" in result.stderr


UNREADABLE = {
    "is UTF-16": lambda: CLEAN.encode("utf-16"),
    "is binary": lambda: lzma.compress(CLEAN.encode()),
    "holds no samples": lambda: HEADER,
    "log:4: the line is longer than the limit of 128 KiB": lambda: CLEAN + "x" * 300000,
    "more GPUs than the limit of 4096": lambda: text("gpu,pwr", *(f"{i},1" for i in range(5000))),
    "more recordings than the limit": lambda: text(
        "energy_j,pwr,processes", *(f"{i},1," for i in range(100002, 0, -1))
    ),
    "more changes of header than the limit": lambda: 5001
    * text("gpu,pwr", "0,1", "gpu,sm,fb", "0,1,1"),
    "more processes than the limit": lambda: text(
        SCRIPT_HEADER, *(script_row(0, processes=f"{i}, a, G, 1") for i in range(20001))
    ),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_refusals(gpugauge, cause):
    assert cause in failure(gpugauge, UNREADABLE[cause](), "--by", "process")


@pytest.mark.parametrize(
    "args",
    [
        ["--by", "week"],
        ["--since", "soon"],
        ["--until", "01/02/2026"],
        ["--since", "2026-02-01", "--until", "2026-01-01"],
        ["--interval", "0"],
        ["--columns", "a,b"],
        ["--decimal", "x"],
        ["--gpu-count", "0"],
    ],
)
def test_bad_usage(gpugauge, args):
    assert args[0] in failure(gpugauge, CLEAN, *args, status=2)
