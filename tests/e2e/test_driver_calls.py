"""How much gpugauge asks of the driver in a steady state, counted on the virtual clock."""

import pytest
from control import on
from exporter import Page
from program import require_root
from virtual import OTHER_PID

FROM_S, UNTIL_S = 10, 70
COUNTS = [(FROM_S, "truth"), (UNTIL_S, "truth")]


def per_second(virtual, out, key):
    before, after = (truth["gpus"] for truth in virtual.printed_truths(out))
    return [(b[key] - a[key]) / (UNTIL_S - FROM_S) for a, b in zip(before, after)]


def churn(gpu):
    """The memory in use changes all the time."""
    return [(n / 5, "set", f"{gpu}.processes={1 + n % 7}") for n in range(10, 5 * UNTIL_S)]


@pytest.mark.parametrize(
    "settings, events",
    [([], []), (["memory=unsupported"], []), ([], churn(0)[:200]), ([], churn(1)[:200])],
    ids=["steady", "no memory reading", "its memory changes", "another's memory changes"],
)
def test_run(virtual, settings, events):
    virtual.prepare(1, "gpus=3", *settings, events=[*COUNTS, *events])
    out = virtual("run", "--", *virtual.sim.work("--seconds", UNTIL_S + 5)).stdout
    calls, lists = per_second(virtual, out, "queries"), per_second(virtual, out, "lists")
    print(calls, lists)
    assert calls[0] <= 30 and max(lists) <= 1.5 and max(calls[1:]) <= 10


def test_run_sees_its_job_arrive_on_a_gpu_that_it_had_left_alone(virtual):
    virtual.prepare(1, "gpus=2")
    job = virtual.sim.work("--gpu", 1, "--startup", 20, "--seconds", 20)
    (gpu,) = virtual.json("run", "--", *job)["gpus"]
    assert gpu["index"] == 1 and gpu["energy_j"]["mean"] == pytest.approx(7200, rel=0.005)
    assert gpu["gpu_util_pct"]["mean"] == pytest.approx(50, abs=2)


@pytest.mark.parametrize("busy", [False, True], ids=["steady", "memory changes"])
@pytest.mark.parametrize("arrival_s", [20.1, 21.3, 22.6, 23.9])
def test_a_new_process_shows_within_two_seconds(virtual, arrival_s, busy):
    events = [(arrival_s, "work", "--pid-as", OTHER_PID), (arrival_s + 2.05, "freeze")]
    virtual.prepare(1, "call-times=real", events=[*events, *(churn(0)[:100] if busy else [])])
    with virtual.frozen("serve", "--processes", "--textfile", "gpus.prom", "-i", 1):
        page = Page((virtual.folder / "gpus.prom").read_text())
    assert page("process_memory_used_bytes", pid=str(OTHER_PID)) == 1 << 30


def test_serve_lists_seldom(virtual):
    events = [
        (0, "work", "--seconds", 99, "--pid-as", OTHER_PID),
        *COUNTS,
        (UNTIL_S + 1, "interrupt"),
    ]
    virtual.prepare(1, "call-times=real", events=events)
    out = virtual("serve", "--processes", "--textfile", "gpus.prom", "-i", 1).stdout
    assert per_second(virtual, out, "lists")[0] <= 0.8


def test_a_desktop_program_adds_few_calls(virtual):
    desktop = 0, "work", "--desktop", "--util", 0, "--seconds", 99, "--pid-as", OTHER_PID
    virtual.prepare(1, events=[desktop, *COUNTS])
    out = virtual("run", "--", *virtual.sim.work("--seconds", UNTIL_S + 5)).stdout
    assert per_second(virtual, out, "queries")[0] <= 35


@pytest.mark.parametrize("counter, least, most", [("ok", 60, 100), ("none", 130, 200)])
def test_a_live_tune_reads_less_where_the_counter_is_sound(virtual, counter, least, most):
    require_root()
    virtual.prepare(1, f"counter={counter}", events=COUNTS)
    job = virtual.sim.work("--seconds", UNTIL_S + 5)
    out = virtual("tune", "--live", "--batch", *on(virtual.sim), "--", *job).stdout
    assert least <= per_second(virtual, out, "queries")[0] <= most


@pytest.mark.parametrize("refresh_ms", [15, 50, 97, 100, 103, 200])
def test_a_live_tune_follows_a_counter_of_any_rhythm(virtual, refresh_ms):
    require_root()
    virtual.prepare(1, f"refresh-ms={refresh_ms}", "lock-delay-ms=5,480")
    job = virtual.sim.work("--seconds", 300, "--progress", "lines")
    result = virtual.json("tune", "--live", *on(virtual.sim), "--", *job)
    (truth,) = virtual.sim.truth()["workloads"]
    saved_pct = 100 * (1 - truth["energy_j"] / (300 * 300))
    low_pct, high_pct = result["job_saved_pct"]["ci95"]
    assert 10 < low_pct < saved_pct < high_pct < 12
