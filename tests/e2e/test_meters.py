"""Host energy, from made-up RAPL, Cray and ACPI files that the measured job advances."""

import pytest
from program import write_tree
from sysfs import RAPL_RANGE_UJ, amd_card, gpu_metrics, rapl_zone, writing

JOULE = 1_000_000


def host_joules(result):
    return pytest.approx(result["host_energy_j"]["mean"])


def test_each_zone_wraps_at_its_own_range(gpugauge):
    root, dram_range = gpugauge.sysroot, 65712999613
    package = rapl_zone(root, "intel-rapl:0", "package-0", 1000 * JOULE)
    dram = rapl_zone(root, "intel-rapl:0:0", "dram", dram_range - 2 * JOULE, dram_range)
    second = rapl_zone(root, "intel-rapl:a", "package-1", RAPL_RANGE_UJ - 10 * JOULE)
    job = writing({package: 1100 * JOULE, dram: 3 * JOULE, second: 20 * JOULE})
    result = gpugauge.json("run", *job)
    assert host_joules(result) == 100 + 5 + 30
    assert result["host_covers"] == "CPU and memory" and result["marks"] == []


@pytest.mark.parametrize("range_uj", [None, RAPL_RANGE_UJ])
def test_step_back_that_is_no_known_wrap_is_partial(gpugauge, range_uj):
    first = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 9000 * JOULE, range_uj)
    second = rapl_zone(gpugauge.sysroot, "intel-rapl:1", "package-1", 0)
    result = gpugauge.json("run", *writing({first: JOULE, second: 8 * JOULE}))
    assert host_joules(result) == 8 and "partial" in result["marks"]


def test_overlapping_zones_count_once(gpugauge):
    root = gpugauge.sysroot
    write_tree(root, {"sys/class/powercap/intel-rapl/enabled": 1})
    steps = {
        rapl_zone(root, "intel-rapl:0", "package-0", 0): 68 * JOULE,
        rapl_zone(root, "intel-rapl:0:0", "core", 0): 50 * JOULE,
        rapl_zone(root, "intel-rapl:0:1", "uncore", 0): 5 * JOULE,
        rapl_zone(root, "intel-rapl:1", "psys", 0): 90 * JOULE,
        rapl_zone(root, "intel-rapl-mmio:0", "package-0", 0): 68 * JOULE,
    }
    result = gpugauge.json("run", *writing(steps))
    assert host_joules(result) == 68
    assert {"name": "rapl psys", "counted": False}.items() <= result["meters"][-1].items()


@pytest.mark.parametrize("second_die_j, total_j", [(5000, 68), (7000, 136)])
def test_mirrored_dies_count_once(gpugauge, second_die_j, total_j):
    first = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0-die-0", 5000 * JOULE)
    second = rapl_zone(gpugauge.sysroot, "intel-rapl:1", "package-0-die-1", second_die_j * JOULE)
    job = writing({first: 5068 * JOULE, second: (second_die_j + 68) * JOULE})
    assert host_joules(gpugauge.json("run", *job)) == total_j


def test_gpu_and_cpu_are_added(gpugauge, sim):
    package = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 0)
    result = gpugauge.json("run", *writing({package: 40 * JOULE}))
    assert result["total_energy_j"]["mean"] == pytest.approx(40 + result["gpu_energy_j"]["mean"])


def test_apu_is_not_added_to_its_own_package(gpugauge):
    amd_card(gpugauge.sysroot, power1_input=9_000_000, gpu_metrics=gpu_metrics((2, 1)))
    package = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 0)
    result = gpugauge.json("run", *writing({package: 40 * JOULE}))
    assert result["gpu_energy_j"]["mean"] > 0 and result["total_energy_j"]["mean"] == 40


def test_cray_node_holds_all_else(gpugauge, sim):
    cray = gpugauge.sysroot / "sys/cray/pm_counters"
    write_tree(cray, {"energy": "81147367 J 1700061210920464 us", "cpu_energy": "100 J"})
    package = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 0)
    steps = {cray / "energy": "81147867 J 1700061211920464 us", cray / "cpu_energy": "200 J"}
    result = gpugauge.json("run", *writing({**steps, package: 90 * JOULE}))
    assert host_joules(result) == 500 == result["total_energy_j"]["mean"]
    assert result["energy_covers"] == "whole machine"


@pytest.mark.realtime
def test_acpi_meter_is_integrated(gpugauge, sim):
    files = {"name": "power_meter", "power1_average": 450 * JOULE, "power1_average_interval": 100}
    write_tree(gpugauge.sysroot / "sys/class/hwmon/hwmon2/device", files)
    result = gpugauge.json("run", "sleep", 1.1)
    assert host_joules(result) == 450 * result["time_s"]["mean"]
    assert result["total_energy_j"] == result["host_energy_j"] and result["marks"] == []
    assert "acpi machine" in gpugauge("doctor").stdout
