"""Scripted jobs that replay a trace, and GPUs that spin while they wait."""

import csv
import json
import random
import subprocess

import pytest
from counter_traces import smooth
from test_simulator_jobs import assert_alike, predict, run_virtually, write

# At half the clock the first half of the work takes twice as long, and the second as long.
TRACE = """\
clock_mhz,time_s,power_w,gpu_util_pct,mem_util_pct,sm_active_pct,dram_active_pct,fp32_pct
1410,10,300,100,20,90,10,80
1410,10,200,60,100,50,70,5
705,10,150,100,10,90,6,80
705,10,150,100,10,90,6,80
705,5,120,70,100,55,70,10
705,5,120,70,100,55,70,10
"""
TWO_RUNS = """\
clock_mhz,run,time_s,power_w,gpu_util_pct
1410,0,1,300,100
1410,1,1,200,100
705,1,2,100,100
705,0,2,150,100
"""
FIELDS = "gpu_util_pct", "mem_util_pct", "sm_active_pct", "dram_active_pct", "fp32_active_pct"


def prepare(program, script, trace=TRACE):
    (program.folder / "trace.csv").write_text(trace)
    write(program, script)


def at_clock(costs, mhz):
    (cost,) = (cost for cost in costs["clocks"] if cost["ceiling_mhz"] == mhz)
    return cost


def watch(virtual, seconds, *settings):
    """The rows of a monitor beside the job, one a second."""
    virtual.prepare(1, *settings, events=[(0, "job", "job.txt")])
    virtual("monitor", "-i", 1, "-d", seconds, "--fields", ",".join(FIELDS), "-o", "log.csv")
    return list(csv.DictReader((virtual.folder / "log.csv").open()))


def test_a_trace_costs_what_was_recorded(virtual):
    prepare(virtual, "work --trace trace.csv --seconds 40")
    costs = predict(virtual.prepare(1).sim)
    assert_alike({"time_s": 40, "energy_j": 10000, "busy_s": 32}, costs["baseline"], 1e-6)
    assert_alike({"time_s": 60, "energy_j": 8400, "busy_s": 54}, at_clock(costs, 705), 1e-6)
    assert_alike(run_virtually(virtual.prepare(1))[0], costs["baseline"], 0.001)
    assert_alike(run_virtually(virtual.prepare(1, "lock=1005"))[0], at_clock(costs, 1005), 0.001)


@pytest.mark.parametrize(
    "clock, expected",
    [
        (1410, {(100, 20, 90, 10, 80), (60, 100, 50, 70, 5)}),
        (705, {(100, 10, 90, 6, 80), (70, 100, 55, 70, 10)}),
    ],
)
def test_the_counters_are_those_recorded_at_the_clock(virtual, clock, expected):
    prepare(virtual, "work --trace trace.csv --seconds 100")
    rows = watch(virtual, 40, f"lock={clock}")[5::10]
    assert {tuple(float(row[field]) for field in FIELDS) for row in rows} == expected


def test_the_place_in_the_work_outlasts_a_change_of_clock(virtual):
    """A seed begins with either half. After 5 s, half of that one is left."""
    prepare(virtual, "work --trace trace.csv --seconds 20")
    events = [(5, "set", "lock=705")]
    truths = [run_virtually(virtual.prepare(1, events=events), "--seed", n)[0] for n in range(8)]
    assert {round(truth["time_s"]) for truth in truths} == {5 + 10 + 10, 5 + 5 + 20}


def test_each_pass_is_one_of_the_runs(gpugauge, sim):
    prepare(gpugauge, "work --trace trace.csv --seconds 1000", TWO_RUNS)
    energies_j = [predict(sim, "--seed", seed)["baseline"]["energy_j"] for seed in (1, 2, 3, 1)]
    assert len(set(energies_j)) == 3
    assert energies_j == pytest.approx([250000] * 4, rel=0.03)


def test_a_waiting_gpu_is_busy_and_does_no_work(virtual):
    prepare(virtual, "work --gpu 0,1 --seconds 20 --parts 100,50 --gap 0.1 --spin 40 --dram 40")
    rows = watch(virtual, 10, "gpus=2")[-2:]
    assert [[float(row[field]) for field in FIELDS] for row in rows] == [
        pytest.approx([100, 20, 90, 20, 12.5], abs=0.6),
        pytest.approx([100, 10, 95, 10, 6.25], abs=0.6),
    ]
    cost = {"time_s": 40, "busy_s": 80, "energy_j": 30 * 300 + 50 * 120}
    assert_alike(cost, predict(virtual.sim)["baseline"], 1e-6)


@pytest.mark.parametrize(
    "options", ["", "--spin 40", "--spin 40 --gap 0.02", "--spin 40 --trace trace.csv"]
)
def test_unequal_parts_cost_what_is_predicted(virtual, options):
    prepare(virtual, f"work --gpu 0,1,2 --seconds 40 --parts 60,100,80 --scatter 5 {options}")
    machine = "model=a100", "gpus=3", "2.cap=150"
    costs = predict(virtual.prepare(1, *machine).sim)
    assert_alike(run_virtually(virtual.prepare(1, *machine))[0], costs["baseline"], 0.001)
    locked, *_ = run_virtually(virtual.prepare(1, *machine, "lock=210,1005"))
    assert_alike(locked, at_clock(costs, 1005), 0.001)


def test_a_ceiling_lowers_the_power_of_an_idle_process(gpugauge, sim):
    write(gpugauge, "work --startup 1000 --seconds 0.001")
    sim.init("model=a100")
    costs = predict(sim)
    watts = [at_clock(costs, mhz)["energy_j"] / 1000 for mhz in (1410, 810, 210)]
    assert watts == pytest.approx([78, 65, 52], abs=0.01)


def test_a_command_attaches_on_the_virtual_clock(virtual):
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            prepare(virtual, f"work --trace trace.csv --seconds 400 --pid-as {process.pid}")
            job = (0, "job", "job.txt", "--truth", "truth.json")
            virtual.prepare(1, events=[job, (400.1, "kill", process.pid)])
            result = virtual.json("run", "--pid", process.pid)
        finally:
            process.kill()
    truth = json.loads((virtual.folder / "truth.json").read_text())
    assert result["gpu_energy_j"]["mean"] == pytest.approx(truth["energy_j"], rel=0.005)


@pytest.mark.parametrize(
    "options, trace, message",
    [
        ("", TRACE.replace("705", "1410"), "needs 2 to 256 clocks"),
        ("", TWO_RUNS.replace("705,1", "705,2"), "the same runs at each"),
        ("", TRACE + "1410,1,1,1,1,1,1,1\n", "the rows of a run together"),
        ("", TRACE.replace("705,5,", "705,0,"), "time_s must be from 1e-06"),
        ("", TRACE.replace(",80", ",180"), "fp32_pct must be from 0 to 100"),
        ("", TRACE.replace("power_w", "watts"), "power_w"),
        ("", TWO_RUNS.replace("1410,1,1,200,100\n", "1410,1,1,200,100\n" * 5001), "at most 10000"),
        ("--pace 1", TRACE, "with no --pace"),
        ("--parts 50,50", TRACE, "a number for each GPU"),
    ],
    ids=range(9),
)
def test_mistakes_are_named(gpugauge, sim, options, trace, message):
    prepare(gpugauge, f"work --trace trace.csv {options}", trace)
    result = subprocess.run(
        sim.argv("job", "job.txt"),
        cwd=gpugauge.folder,
        env=gpugauge.env,
        capture_output=True,
        text=True,
    )
    assert result.returncode != 0 and message in result.stderr


def test_the_benchmark_smooths_scatter_and_keeps_a_bend():
    clocks, draw = range(510, 1411, 15), random.Random(1)
    straight = {mhz: 0.8 + 0.2 * 1410 / mhz for mhz in clocks}
    bent = {mhz: max(1200 / mhz, 1) for mhz in clocks}
    for truth, scatter, within in (straight, 0.05, 0.02), (bent, 0.002, 0.01):
        runs = {mhz: [draw.gauss(s, scatter * s) for _ in range(3)] for mhz, s in truth.items()}
        assert smooth(runs) == pytest.approx(truth, rel=within)
