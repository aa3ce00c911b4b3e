"""The simulator itself, through ctypes. Times come from its own truth, so load cannot fail them."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import byref, c_uint, c_uint64, c_void_p, create_string_buffer

import pytest
from nvml import Gpu, loader
from program import wait_until
from pytest import approx
from simulator import Simulator

MIB = 1 << 20
MEAN_POWER, INSTANT_POWER = 185, 186

SETTER = """
import ctypes
library, gpu = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
library.nvmlInit_v2()
library.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(gpu))
print(flush=True)
while True:
    for mhz in 900, 1200:
        library.nvmlDeviceSetGpuLockedClocks(gpu, mhz, mhz)
"""


@pytest.fixture
def sim(gpugauge):
    return Simulator(gpugauge)


@pytest.fixture
def load(sim, monkeypatch):
    return loader(sim, monkeypatch)


def power_under(sim, *args):
    with sim.start(*args):
        return sim.truth()["gpus"][0]["power_w"]


def test_without_a_file_there_is_one_idle_gpu(sim):
    del sim.init().program.env["GPUGAUGE_SIM"]
    (gpu,) = sim.program.json("status")["gpus"]
    assert (gpu["name"], gpu["power_w"], gpu["clock_mhz"]) == ("Simulated GPU 40GB", 60, 210)


def test_identity_and_layouts(load, sim):
    library = load("gpus=2", "1.name=Big", "process=7:100")
    gpu = Gpu(library, 1)
    assert (gpu.text("GetName"), gpu.text("GetUUID")) == ("Simulated Big", sim.uuid(1))
    assert gpu.call("GetName", create_string_buffer(4), 4) == 7
    assert gpu.unpack("GetPciInfo_v3", "20xI12x16s") == (11, b"00000000:0B:00.0")
    assert gpu.unpack("GetMemoryInfo", "3Q") == (40960 * MIB, 40360 * MIB, 600 * MIB)
    parts = gpu.unpack("GetMemoryInfo_v2", "8x4Q", 0x02000028)
    assert parts == (40960 * MIB, 500 * MIB, 40360 * MIB, 100 * MIB)
    assert gpu.unpack("GetTemperatureV", "8xi", 0x0100000C) == (35,)
    assert gpu.call("GetMemoryInfo_v2", create_string_buffer(b"\2", 40)) == 25
    found = c_void_p()
    assert library.nvmlDeviceGetHandleByUUID(sim.uuid(2).encode(), byref(found)) == 6
    assert library.nvmlDeviceGetHandleByPciBusId_v2(b"0000:0b:00.0", byref(found)) == 0
    assert found.value == gpu.handle.value
    assert Gpu(library, 2).status == 2
    untouched, used = sim.truth()["gpus"]
    assert (untouched["attaches"], untouched["queries"], used["attaches"]) == (0, 0, 2)
    assert library.nvmlShutdown() == 0
    assert gpu.call("GetPowerUsage", byref(c_uint())) == 1


@pytest.mark.parametrize(
    "driver, suffix, size, has, lacks",
    [
        (None, "_v3", 24, "GetRunningProcessDetailList", "GetGpuLockedClocks"),
        ("535.54", "_v3", 32, "GetConfComputeMemSizeInfo", "GetRunningProcessDetailList"),
        ("470", "_v2", 24, "GetCurrentClocksThrottleReasons", "GetMemoryInfo_v2"),
        ("418", "", 16, "GetMemoryInfo", "GetMigMode"),
    ],
)
def test_driver_generations(load, driver, suffix, size, has, lacks):
    gpu = Gpu(load("processes=40", driver=driver))
    listed = gpu.processes(f"GetComputeRunningProcesses{suffix}", size)
    assert listed == [(5000000 + i, 100 * MIB) for i in range(40)]
    assert hasattr(gpu.library, f"nvmlDevice{has}")
    assert not hasattr(gpu.library, f"nvmlDevice{lacks}")
    assert gpu.watts(INSTANT_POWER) == [60 if suffix == "_v3" else None]


def test_process_lists_and_their_faults(load, sim):
    gpu = Gpu(load("process=1:1", "process=2:2:graphics", "process=3:3:both", "process=4:4:mps"))
    for kind, pids in ("Compute", [1, 3]), ("Graphics", [2, 3]), ("MPSCompute", [4]):
        assert gpu.processes(f"Get{kind}RunningProcesses_v3") == [(p, p * MIB) for p in pids]
    sim.set("list-growth=3", "process-memory=unknown")
    count = c_uint(0)
    assert (gpu.call("GetComputeRunningProcesses_v3", byref(count), None), count.value) == (7, 2)
    assert [memory for _, memory in gpu.processes()] == [2**64 - 1] * 5
    sim.set("process-list=refused")
    assert gpu.call("GetComputeRunningProcesses_v3", byref(c_uint()), None) == 4


@pytest.mark.realtime
def test_power_sensors_lag(load, sim):
    gpu = Gpu(load())
    before_s = time.monotonic()
    with sim.start():
        wait_until(lambda: gpu.watts(INSTANT_POWER) == [300])
        (mean_w,) = gpu.watts(MEAN_POWER)
        assert 60 < mean_w <= 60 + 240 * (time.monotonic() - before_s)
        wait_until(lambda: gpu.get("GetPowerUsage") == 300000)
        assert time.monotonic() - before_s >= 1
        assert gpu.unpack("GetUtilizationRates", "2I") == (100, 40)


def test_counter_steps_sticks_and_resets(load, sim):
    gpu, seen = Gpu(load()), set()
    wait_until(lambda: seen.add(gpu.energy_j()) or len(seen) == 3)
    assert {round(joules - 1e6, 2) % 6 for joules in seen} == {0}
    sim.set("counter=stuck")
    stuck_j = gpu.energy_j()
    time.sleep(0.15)
    assert gpu.energy_j() == stuck_j >= max(seen)
    sim.set("counter=wrong-unit")
    assert gpu.energy_j() > 1000 * stuck_j
    sim.set("counter=ok", "counter-j=0")
    assert gpu.energy_j() < 1e4


@pytest.mark.parametrize(
    "power, fields, status",
    [
        ("short-window", [60, 60], 0),
        ("mean-only", [60, None], 0),
        ("old", [None, None], 0),
        ("none", [None, None], 3),
    ],
)
def test_kinds_of_power_sensor(load, power, fields, status):
    gpu = Gpu(load(f"power={power}"))
    assert gpu.watts(MEAN_POWER, INSTANT_POWER) == fields
    assert gpu.call("GetPowerUsage", byref(c_uint())) == status


@pytest.mark.parametrize(
    "setting, call, status",
    [
        ("state=lost", "GetPowerUsage", 15),
        ("state=unknown-error", "GetPowerUsage", 999),
        ("state=no-permission", "GetPowerUsage", 4),
        ("sensors=none", "GetPowerUsage", 3),
        ("counter=none", "GetTotalEnergyConsumption", 3),
        ("memory=unsupported", "GetMemoryInfo", 3),
        ("fan=none", "GetFanSpeed", 3),
        ("mig=on", "GetUtilizationRates", 3),
        ("cap-control=unsupported", "GetEnforcedPowerLimit", 3),
        ("clock-control=unsupported", "ResetGpuLockedClocks", 3),
        ("permission=nobody", "ResetGpuLockedClocks", 4),
        ("trap=fail", "ResetGpuLockedClocks", 999),
    ],
)
def test_a_fault_strikes_one_gpu_at_run_time(load, sim, setting, call, status):
    library = load("gpus=2")
    gpus = [Gpu(library, 0), Gpu(library, 1)]
    sim.set(f"1.{setting}")
    assert [gpu.call(call, create_string_buffer(64)) for gpu in gpus] == [0, status]
    assert Gpu(library, 1).status == (status if setting.startswith("state") else 0)


@pytest.mark.parametrize(
    "init, status", [("not-loaded", 9), ("mismatch", 18), ("no-permission", 4)]
)
def test_init_fails(load, init, status):
    assert Gpu(load(f"init={init}", status=status)).status == 1


@pytest.mark.parametrize(
    "fault, cure, call",
    [
        (["init=hang"], "init=ok", lambda gpu: gpu.library.nvmlInit_v2()),
        (["0.state=hung"], "state=ok", lambda gpu: Gpu(gpu.library).status),
        (["0.state=hung", "hang=readings"], "state=ok", lambda gpu: gpu.get("GetComputeMode")),
        (["trap=block-after"], "trap=none", lambda gpu: gpu.call("ResetGpuLockedClocks")),
    ],
)
def test_a_call_hangs_until_cured(load, sim, fault, cure, call):
    gpu = Gpu(load("gpus=2"))
    sim.set(*fault)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(call, gpu)
        try:
            assert not wait([result], timeout=0.1).done
            assert Gpu(gpu.library, 1).get("GetPowerUsage") == 60000
        finally:
            sim.set(cure)
        assert result.result(timeout=30) == 0


def test_mig_instances_have_holes(load, sim):
    gpu, instance = Gpu(load("mig=on")), c_void_p()
    found = [gpu.call("GetMigDeviceHandleByIndex", i, byref(instance)) for i in range(7)]
    assert found == [0, 6, 0, 6, 6, 0, 6]
    gpu.handle = instance
    assert gpu.text("GetUUID") == sim.uuid(0, mig_slot=5)


def test_a_visible_subset_is_renumbered(load, sim, monkeypatch):
    monkeypatch.setenv("GPUGAUGE_SIM_VISIBLE", "2,3")
    library = load("gpus=4")
    assert (Gpu(library).text("GetUUID"), Gpu(library, 2).status) == (sim.uuid(2), 2)
    sim("work", "--seconds", 0, "--gpu", "0,1", env={"GPUGAUGE_SIM_VISIBLE": "2,3"})
    sim("work", "--seconds", 0, env={"CUDA_VISIBLE_DEVICES": f"{sim.uuid(1)},0"})
    assert [job["gpus"] for job in sim.truth()["workloads"]] == [[2, 3], [1]]


def test_setters(load, sim):
    gpu = Gpu(load())
    clocks, count = (c_uint * 100)(), c_uint(100)
    assert gpu.call("GetSupportedGraphicsClocks", 1215, byref(count), clocks) == 0
    assert clocks[: count.value] == list(range(1410, 209, -15))
    assert gpu.call("SetGpuLockedClocks", 900, 1000) == 0
    assert gpu.call("SetGpuLockedClocks", 900, c_uint(0xFFFFFF02)) == 2
    assert gpu.call("SetMemoryLockedClocks", 810, 810) == 0
    assert [gpu.call("SetPowerManagementLimit", mw) for mw in (250000, 99000)] == [0, 2]
    assert (gpu.call("SetPersistenceMode", 1), gpu.call("SetComputeMode", 3)) == (0, 0)
    sim.set("clock-control=ignored")
    assert gpu.call("SetGpuLockedClocks", 300, 300) == 0
    (truth,) = sim.truth()["gpus"]
    keys = "lock_mhz", "memory_lock_mhz", "cap_w", "persistence", "compute_mode"
    assert [truth[key] for key in keys] == [[900, 1005], [810, 810], 250, True, "exclusive"]
    assert (truth["setter_calls"]["lock"], truth["setter_calls"]["reset_lock"]) == (3, 0)
    sim.set("permission=root")
    assert gpu.call("ResetGpuLockedClocks") == (4 if os.geteuid() else 0)


def test_default_workload_saves_as_an_a100_does(sim):
    sim.init()
    for mhz, stretch, saving in (1260, 1.0476, 0.11), (1020, 1.1529, 0.24):
        sim.set(f"lock={mhz}")
        assert 1 - power_under(sim) * stretch / 300 == approx(saving, abs=0.01)


def test_workload_follows_a_lock(sim):
    sim.init("lock=705")
    out = sim("work", "--steps", 2, "--step-time", 0.05, "--fixed", 0, "--progress", "lines").stdout
    assert out.startswith("step 1/2\nstep 2/2\ndone: 20 images, ")
    (job,) = sim.truth()["workloads"]
    assert job["duration_s"] >= 0.2 and not job["killed"]
    assert job["energy_j"] == approx(job["duration_s"] * (108 + 192 * 0.5 * 0.8**2))


def test_workload_speeds_up_when_a_lock_goes(load, sim):
    gpu = Gpu(load("clock-min=1", "clock-step=1", "lock=1"))
    with sim.start("--seconds", 0.2, "--fixed", 0) as job:
        assert not wait_for_exit(job, 0.3)
        assert gpu.call("ResetGpuLockedClocks") == 0
        assert wait_for_exit(job, 60)


def wait_for_exit(process, timeout_s):
    try:
        return process.wait(timeout_s) == 0
    except subprocess.TimeoutExpired:
        return False


def test_a_cap_lowers_the_clock_of_a_running_workload(load, sim):
    gpu = Gpu(load())
    with sim.start():
        for cap_w, mhz, reasons in (400, 1410, 0), (200, 1035, 4), (100, 210, 4):
            assert gpu.call("SetPowerManagementLimit", cap_w * 1000) == 0
            assert gpu.get("GetClockInfo", 0) == mhz
            assert gpu.get("GetCurrentClocksEventReasons", kind=c_uint64) == reasons
            assert sim.truth()["gpus"][0]["power_w"] <= cap_w


@pytest.mark.parametrize(
    "setting, curve",
    [
        ("lock=900", "clock_mhz,time_s,power_w\n1200,0.1,250\n600,0.3,150\n"),
        ("cap=300", "power_cap_w,time_s,power_w\n200,0.3,140\n200,0.3,160\n400,0.1,250\n"),
        ("lock=900", "knob,setting,time_s,energy_j\nclock_mhz,600,0.3,45\nclock_mhz,1200,0.1,25"),
    ],
)
def test_workload_follows_a_curve(sim, tmp_path, setting, curve):
    (tmp_path / "curve.csv").write_text(curve)
    sim.init(setting)("work", "--curve", "curve.csv")
    (job,) = sim.truth()["workloads"]
    assert 0.2 <= job["duration_s"] == approx(job["energy_j"] / 200)


def test_noise_differs_by_run_and_repeats_by_seed(sim):
    def session(seed):
        sim.init()
        return [power_under(sim, "--noise", 2, "--seed", seed) for _ in range(2)]

    first = session(1)
    assert first[0] != first[1] and first == approx([300, 300], rel=0.1)
    assert first == session(1) != session(2)


def test_workloads_share_a_gpu_unless_it_is_exclusive(load, sim):
    gpu = Gpu(load())
    with sim.start("--pid-as", 77, "--memory", 5, "--util", 25):
        assert gpu.processes() == [(77, 5 * MIB)]
        assert power_under(sim, "--util", 25) == 180
        sim("work", "--seconds", 0.1, "--exit", 3, status=3)
        assert sim.truth()["workloads"][-1]["duration_s"] >= 0.125
        assert "out of memory" in sim("work", "--memory", 40460, status=1).stderr
        sim.set("compute-mode=exclusive")
        assert "exclusive" in sim("work", status=1).stderr


def test_a_killed_workload_stops_at_its_death_however_late_that_is_seen(load, sim):
    gpu = Gpu(load())
    with sim.start() as job:
        job.kill()
        os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
        dead_s = time.monotonic()
        time.sleep(0.1)
        assert gpu.processes() == []
    truth = sim.truth()
    assert truth["workloads"][0]["killed"] and truth["workloads"][0]["end_s"] <= dead_s
    assert (truth["gpus"][0]["power_w"], truth["running"]) == (60, [])


def start_setter(sim):
    argv = [sys.executable, "-S", "-c", SETTER]
    return subprocess.Popen(argv, env=sim.program.env, stdout=subprocess.PIPE)


@pytest.mark.parametrize("trap, mhz", [("kill-before", 900), ("kill-after", 1200)])
def test_a_trap_kills_the_caller(sim, trap, mhz):
    sim.init("permission=anyone", f"trap={trap}", "trap-skip=1")
    with start_setter(sim) as setter:
        try:
            assert setter.wait(60) == -signal.SIGKILL
        finally:
            setter.kill()
    (truth,) = sim.truth()["gpus"]
    assert (truth["lock_mhz"], truth["trapped_pid"]) == ([mhz, mhz], setter.pid)


def test_state_survives_kills_in_the_middle_of_calls(sim):
    sim.init("permission=anyone")
    delays, energy_j = random.Random(1), 0
    with sim.start() as job:
        for _ in range(10):
            with start_setter(sim) as setter:
                setter.stdout.readline()
                time.sleep(delays.uniform(0, 0.01))
                setter.kill()
            (truth,) = sim.truth()["gpus"]
            assert truth["clock_mhz"] == (truth["lock_mhz"] or [1410])[0]
            assert truth["energy_j"] > energy_j
            energy_j = truth["energy_j"]
        assert job.poll() is None


@pytest.mark.parametrize(
    "args, message",
    [
        (["set", "cap=200", "colour=red"], "'colour=red' is not a setting"),
        (["set", "cap=200", "1.state=gone"], "expected ok|lost"),
        (["set", "2.cap=200"], "no such GPU"),
        (["set", "0.cap=200", "1.cap=401"], "cap is not between"),
        (["set", "gpus=3"], "only 'gpugauge-sim init'"),
        (["init", "gpus=17"], "0 to 16"),
        (["work", "--fixed", "2"], "--fixed: '2'"),
        (["work", "--curve", os.devnull], "a curve needs"),
    ],
)
def test_bad_usage_changes_nothing(sim, args, message):
    assert message in sim.init("gpus=2")(*args, status=2).stderr
    assert [gpu["cap_w"] for gpu in sim.truth()["gpus"]] == [400, 400]
