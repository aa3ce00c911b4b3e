"""Intel GPUs, on made-up sysfs trees."""

import json

import pandas
import pytest
from program import require_root, write_tree
from sysfs import (
    MIB,
    counting,
    intel_card,
    intel_client,
    process,
    rapl_zone,
    show_all_processes,
    writing,
)
from users import PROGRAMS, Machine

INTEGRATED = "0000:00:02.0"
HWMON = "device/hwmon/hwmon3/"


def only_gpu(gpugauge, *flags):
    (gpu,) = gpugauge.json("status", *flags)["gpus"]
    return gpu


def test_i915(gpugauge):
    sensors = {
        "name": "i915",
        "energy1_input": 5_000_000,
        "power1_max": 190_000_000,
        "temp1_input": 48000,
        "fan1_input": 700,
    }
    card = intel_card(gpugauge.sysroot, "i915", hwmon=sensors, reasons=["pl1", "prochot"])
    write_tree(card, {"lmem_total_bytes": 16384 * MIB, "lmem_avail_bytes": 16000 * MIB})
    write_tree(card / "device/hwmon/hwmon2", {"name": "i915_gt0", "energy1_input": 1_000_000})
    expected = {
        "vendor": "Intel",
        "uuid": "0000:04:00.0",
        "energy_counter_j": 5,
        "power_cap_w": 190,
        "temp_c": 48,
        "fan_rpm": 700,
        "clock_mhz": 2100,
        "mem_used_mib": 384,
        "mem_total_mib": 16384,
        "gpu_util_pct": None,
        "throttle_reasons": ["power_cap", "hw_thermal"],
    }
    gpu = only_gpu(gpugauge)
    assert {key: gpu[key] for key in expected} == expected
    assert gpu["name"] in ("Intel Arc A770", "Intel GPU 8086:56a0")


@pytest.mark.parametrize(
    "sensors, key, value",
    [
        ({"energy1_input": 9_000_000, "energy2_input": 7_000_000}, "energy_counter_j", 9),
        ({"energy1_input": 0, "energy2_input": 7_000_000}, "energy_counter_j", 7),
        ({"energy1_input": 0}, "power_w", None),
        ({"power1_max": 0, "power2_max": 55_000_000}, "power_cap_w", 55),
        ({"power1_max": 0}, "power_cap_w", None),
        ({"temp2_input": 50000, "temp2_label": "pkg"}, "temp_c", 50),
        ({"temp3_input": 62000, "temp3_label": "vram"}, "mem_temp_c", 62),
        ({"temp3_input": 62000, "temp3_label": "vram"}, "temp_c", None),
        ({}, "throttle_reasons", ["idle", "thermal"]),
    ],
)
def test_xe(gpugauge, sensors, key, value):
    intel_card(gpugauge.sysroot, "xe", hwmon=sensors, clock=0, reasons=["ratl"])
    assert only_gpu(gpugauge, "--all")[key] == value


@pytest.mark.realtime
def test_power_and_energy_come_from_the_counter(gpugauge):
    card = intel_card(gpugauge.sysroot, "xe")
    with counting(card, lambda s: {HWMON + "energy1_input": int(1e9 + 120e6 * s)}):
        assert only_gpu(gpugauge)["power_w"] is not None
        gpugauge("monitor", "-d", 1, "-i", 0.25)
        run = gpugauge.json("run", "sleep", 1)
    log = pandas.read_csv(gpugauge.folder / "gpu_demon.log")
    assert log.power_w.median() == pytest.approx(120, rel=0.15)
    assert run["gpu_energy_j"]["mean"] == pytest.approx(120 * run["time_s"]["mean"], rel=0.15)


@pytest.mark.parametrize("sees_all", [True, False])
def test_processes_give_totals_only_when_all_are_seen(gpugauge, sees_all):
    root = gpugauge.sysroot
    intel_card(root, "xe")
    process(root, 50, "train")
    process(root, 60, "ffmpeg")
    if sees_all:
        show_all_processes(root)

    def files_at(seconds):
        tick = 100_000 + int(seconds * 1000)
        train = intel_client(
            "xe",
            1,
            resident_vram0="300 MiB",
            resident_gtt="9 MiB",
            cycles_ccs=tick * 60,
            total_cycles_ccs=tick * 100,
        )
        video = intel_client(
            "xe",
            2,
            resident_vram0="2048 KiB",
            cycles_vcs=tick * 50,
            total_cycles_vcs=tick * 100,
            engine_capacity_vcs=2,
        )
        return {"proc/50/fdinfo/3": train, "proc/50/fdinfo/4": train, "proc/60/fdinfo/3": video}

    with counting(root, files_at):
        gpu = only_gpu(gpugauge, "--all")
    assert [(p["name"], p["mem_mib"], p["util_pct"], p["kind"]) for p in gpu["processes"]] == [
        ("train", 300, 60, "compute"),
        ("ffmpeg", 2, 25, "graphics"),
    ]
    totals = [gpu[key] for key in ("gpu_util_pct", "video_util_pct", "mem_used_mib")]
    assert totals == ([60, 25, 302] if sees_all else [None] * 3)


@pytest.mark.parametrize("capability, used", [("+dac_read_search", 0), ("-all", None)])
def test_a_capability_is_as_good_as_root(gpugauge, capability, used):
    require_root()
    intel_card(gpugauge.sysroot, "xe")
    show_all_processes(gpugauge.sysroot)
    (gpugauge.sysroot / "proc/2/fd").chmod(0o500)
    machine = Machine(gpugauge.folder, gpugauge.env)
    grant = ["setpriv", "--reuid=first", f"--inh-caps={capability}", f"--ambient-caps={capability}"]
    try:
        out = machine(
            "root", *grant, PROGRAMS / "gpugauge", "--sysroot", "sysroot", "--json"
        ).stdout
    finally:
        machine.close()
    assert json.loads(out)["gpus"][0]["mem_used_mib"] == used


def test_integrated_gpu_uses_the_hosts_memory(gpugauge):
    intel_card(gpugauge.sysroot, "i915", slot=INTEGRATED)
    client = intel_client("i915", 1, INTEGRATED, resident_system0="80 MiB", engine_render="5 ns")
    process(gpugauge.sysroot, 50, "Xorg", fd3=client)
    (listed,) = only_gpu(gpugauge, "--all")["processes"]
    assert (listed["mem_mib"], listed["util_pct"], listed["kind"]) == (80, 0, "graphics")


def test_asleep_is_left_asleep(gpugauge):
    intel_card(gpugauge.sysroot, "xe", hwmon={"energy1_input": 5}, runtime_status="suspended")
    process(gpugauge.sysroot, 50, "Xorg", fd3=intel_client("xe", 1))
    trace = gpugauge.trace("-e", "trace=read,pread64")
    assert only_gpu(gpugauge, "--all")["state"] == "asleep"
    assert not any(name in trace.read_text() for name in ("_input", "_freq", "throttle", "fdinfo"))


def test_integrated_gpu_is_counted_once_in_the_package(gpugauge):
    intel_card(gpugauge.sysroot, "i915", slot=INTEGRATED)
    package = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 0)
    uncore = rapl_zone(gpugauge.sysroot, "intel-rapl:0:1", "uncore", 0)
    result = gpugauge.json("run", *writing({package: 9_000_000, uncore: 4_000_000}))
    assert result["host_energy_j"]["mean"] == 9 and "partial" not in result["marks"]
    assert result["gpu_energy_j"] is None or result["gpu_energy_j"]["mean"] is None


def test_integrated_gpu_stays_out_of_another_cards_runs(gpugauge, sim):
    sim.init("permission=anyone")
    intel_card(gpugauge.sysroot, "i915", slot=INTEGRATED)
    assert len(gpugauge.json("status")["gpus"]) == 2
    result = gpugauge.json("run", "true")
    assert [gpu["index"] for gpu in result["gpus"]] == [0] and "partial" not in result["marks"]
    assert gpugauge.json("doctor")["healthy"]


def test_settings_cannot_be_changed(gpugauge):
    intel_card(gpugauge.sysroot, "xe", hwmon={"energy1_input": 5})
    result = gpugauge("run", "--gpus", "04:00.0", "--clock", 900, "true", status=1)
    assert "Intel GPUs cannot be changed" in result.stderr


@pytest.mark.parametrize("mask, indices", [("1", [2]), ("", [1, 2]), ("0.1", [1, 2])])
def test_affinity_mask(gpugauge, mask, indices):
    for number, slot in enumerate([INTEGRATED, "0000:04:00.0", "0000:05:00.0"]):
        intel_card(gpugauge.sysroot, "xe", number, slot)
    result = gpugauge.json("run", "true", env={"ZE_AFFINITY_MASK": mask})
    assert [gpu["index"] for gpu in result["gpus"]] == indices
