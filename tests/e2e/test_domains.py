"""One sensor for two dies, for the partitions of a card, or for a socket with its CPU."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest
from exporter import Page
from instinct import mi250x, mi300a, mi300x
from instinct_load import Load
from sysfs import rapl_zone, writing
from tmux import Tmux
from virtual import OTHER_PID

BOTH_DIES = "GPU (whole card, both dies)"
WORK_S = 1.5


def run(gpugauge, load, devices, *args, **options):
    """Gives the result, once its GPU energy has been checked against the truth."""
    result = gpugauge.json("run", *args, *load.job(WORK_S, *devices), **options)
    assert result["gpu_energy_j"]["mean"] == pytest.approx(load.finished[-1].energy_j, rel=0.1)
    assert result["total_energy_j"]["mean"] == pytest.approx(load.finished[-1].energy_j, rel=0.1)
    return result


@pytest.mark.realtime
@pytest.mark.parametrize(
    "linux, args, env",
    [("6.1", [], {}), ("6.12", ["--gpus", 1], {}), ("6.12", [], {"ROCR_VISIBLE_DEVICES": "1"})],
)
def test_job_on_the_second_die_has_the_cards_energy(gpugauge, linux, args, env):
    with Load(mi250x(gpugauge.sysroot, cards=2, linux=linux)) as load:
        result = run(gpugauge, load, [1], *args, env=env)
    (gpu,) = result["gpus"]
    assert gpu["index"] == 1 and gpu["energy_j"] == result["gpu_energy_j"]
    assert (result["energy_covers"], result["marks"]) == (BOTH_DIES, [])


@pytest.mark.realtime
def test_job_on_both_dies_has_the_cards_energy_once(gpugauge):
    with Load(mi250x(gpugauge.sysroot, cards=2)) as load:
        result = run(gpugauge, load, [0, 1, 3], "--store", "gpugauge.db")
    assert [gpu["reported_under_gpu"] for gpu in result["gpus"]] == [None, 0, None]
    assert result["marks"] == []
    with closing(sqlite3.connect(gpugauge.folder / "gpugauge.db")) as store:
        stored = store.execute("SELECT energy_covers, sum(energy_j) FROM runs, run_gpus").fetchone()
    assert stored == (BOTH_DIES, pytest.approx(result["gpu_energy_j"]["mean"]))


@pytest.mark.realtime
@pytest.mark.parametrize(
    "make, own, other, is_shared",
    [(mi250x, 1, 0, True), (mi250x, 0, 1, True), (mi250x, 1, 2, False), (mi300x, 9, 12, True)],
)
def test_someone_on_another_part_of_the_card_marks_the_run(gpugauge, make, own, other, is_shared):
    with Load(make(gpugauge.sysroot, cards=2)) as load:
        load.add_other_user(other)
        result = run(gpugauge, load, [own], "--gpus", own if make is mi250x else 1)
    assert ("shared" in result["marks"]) == is_shared and "whole card" in result["energy_covers"]


def test_busy_die_without_a_process_to_see_marks_the_run(gpugauge):
    mi250x(gpugauge.sysroot).gpus[0].write(gpu_busy_percent=90)
    done = gpugauge("run", "--gpus", 1, "sleep", 0.3)
    assert "Note (shared)" in done.stderr and "with both its dies" in done.stderr


def test_status_shows_a_cards_power_once(gpugauge):
    mi250x(gpugauge.sysroot, linux="6.1", watts=350)
    both = gpugauge.json("status")["gpus"]
    assert [(gpu["power_w"], gpu["reported_under_gpu"]) for gpu in both] == [(350, None), (None, 0)]
    assert "in GPU 0" in gpugauge("status").stdout
    (alone,) = gpugauge.json("status", "--gpus", 1)["gpus"]
    assert (alone["power_w"], alone["power_cap_w"], alone["sensor_covers"]) == (350, 560, BOTH_DIES)
    assert "those of GPU 0" in gpugauge("doctor").stdout


def test_log_of_one_die_has_the_whole_card_once(virtual):
    mi250x(virtual.sysroot, cards=2, watts=350)
    virtual.prepare(1, "gpus=0")
    out = virtual("monitor", "--json", "--gpus", 1, "-d", 30, "-o", "log").stdout
    first, second = json.loads(out)["gpus"]
    assert first["energy_j"] == pytest.approx(350 * 30, rel=0.01)
    assert (second["energy_j"], second["energy_partial"]) == (None, False)
    last = list(csv.DictReader((virtual.folder / "log").open()))[-1]
    assert (last["power_w"], last["energy_j"], last["energy_source"]) == ("", "", "other_gpu")
    summary = virtual.prepare(1, "gpus=0").json("analyze", "log")["all"]
    assert summary["energy_j"] == pytest.approx(first["energy_j"]) and not summary["energy_partial"]


def test_serve_exports_the_whole_card_once(virtual):
    first, _ = mi250x(virtual.sysroot, linux="6.1", watts=350).gpus
    virtual.prepare(1, "gpus=0", events=[(20, "freeze")])
    with virtual.frozen("serve", "--gpus", 1, "--textfile", "gpus.prom", "-i", 1):
        text = (virtual.folder / "gpus.prom").read_text()
    assert text.count("\ngpugauge_energy_joules_total{") == 1
    assert Page(text)("power_watts", uuid=first.uuid) == 350


def test_top_adds_each_card_once(gpugauge):
    mi250x(gpugauge.sysroot, cards=2, watts=350)
    terminal = Tmux(gpugauge)
    terminal.start("top", "--gpus", "1,2,3", size=(140, 30))
    try:
        screen = terminal.wait("in GPU 2")
    finally:
        terminal.close()
    assert " 700 W" in screen.splitlines()[0] and ">=700" not in screen


@pytest.mark.realtime
def test_mi300a_is_not_added_to_its_own_package(gpugauge):
    with Load(mi300a(gpugauge.sysroot), rapl=True) as load:
        assert run(gpugauge, load, [0])["marks"] == []


@pytest.mark.parametrize("cards, marks", [(1, ["meter_rejected"]), (4, [])])
def test_mi300a_stands_alone_if_rapl_has_less_or_has_other_sockets(gpugauge, cards, marks):
    mi300a(gpugauge.sysroot, cards=cards, watts=500)
    package = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 0)
    job = writing({package: 1_000_000 if cards == 1 else 900_000_000})
    result = gpugauge.json("run", "--gpus", 0, *job)
    assert result["total_energy_j"] == result["gpu_energy_j"] and "CPU" in result["energy_covers"]
    assert [mark for mark in result["marks"] if mark == "meter_rejected"] == marks


@pytest.mark.parametrize(
    "permission, marks", [("anyone", ["shared", "mig"]), ("nobody", ["unknown_process", "mig"])]
)
def test_mig_is_the_whole_card(virtual, permission, marks):
    sim = virtual.sim
    other = 0, "work", "--gpu", sim.uuid(0, 2), "--seconds", 60, "--pid-as", OTHER_PID
    virtual.prepare(1, "mig=on", f"permission={permission}", events=[other])
    result = virtual.json("run", "--", *sim.work("--gpu", sim.uuid(0, 5), "--seconds", 5))
    assert result["energy_covers"] == "GPU (whole card)" and set(result["marks"]) >= set(marks)
