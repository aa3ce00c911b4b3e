"""AMD GPUs, on made-up sysfs trees and on snapshots of real ones."""

import shutil

import pytest
from program import write_tree
from sysfs import MIB, amd_card, counting, drm_client, gpu_metrics, place, process


def only_gpu(gpugauge):
    (gpu,) = gpugauge.json("status")["gpus"]
    return gpu


def test_every_reading(gpugauge):
    amd_card(gpugauge.sysroot, unique_id="946d7e1ef9b172dd")
    expected = {
        "uuid": "GPU-946d7e1ef9b172dd",
        "pci_address": "0000:03:00.0",
        "name": "AMD Radeon RX 580 Series",
        "state": "ok",
        "mem_used_mib": 512,
        "mem_total_mib": 8192,
        "gtt_used_mib": 64,
        "gtt_total_mib": 4096,
        "gpu_util_pct": 40,
        "mem_util_pct": 7,
        "temp_c": 55,
        "power_w": 100,
        "power_cap_w": 150,
        "clock_mhz": 2500,
        "mem_clock_mhz": 1750,
        "fan_rpm": 900,
        "fan_pct": 20,
        "throttle_reasons": None,
    }
    gpu = only_gpu(gpugauge)
    assert {key: gpu[key] for key in expected} == expected


@pytest.mark.parametrize(
    "files, key, value",
    [
        ({"power1_average": None, "power1_input": 41_000_000}, "power_w", 41),
        ({"power1_input": ""}, "power_w", 100),
        ({"power1_average": None}, "power_w", None),
        ({"power1_cap": ""}, "power_cap_w", None),
        ({"power1_cap": 0}, "power_cap_w", None),
        ({"gpu_busy_percent": b"3\n".ljust(4096, b"\0")}, "gpu_util_pct", 3),
        ({"runtime_status": None}, "state", "ok"),
        ({"unique_id": ""}, "uuid", "0000:03:00.0"),
        ({"product_name": "Instinct MI210"}, "name", "AMD Instinct MI210"),
        ({"temp1_input": None, "temp2_input": 80000, "temp2_label": "junction"}, "temp_c", 80),
        ({"temp1_label": "junction", "temp2_input": 40000, "temp2_label": "edge"}, "temp_c", 40),
        ({"freq2_input": None, "pp_dpm_mclk": "0: 96Mhz \n1: 456Mhz *"}, "mem_clock_mhz", 456),
        ({"freq2_input": None, "pp_dpm_mclk": "0: 96Mhz \n1: 456Mhz "}, "mem_clock_mhz", None),
        ({"gpu_metrics": gpu_metrics(e=(24, "Q", 5 << 16))}, "energy_counter_j", 5),
        ({"gpu_metrics": gpu_metrics(e=(24, "Q", 0))}, "energy_counter_j", None),
        ({"gpu_metrics": gpu_metrics((1, 5), 360, e=(88, "Q", 7 << 16))}, "energy_counter_j", 7),
        ({"gpu_metrics": gpu_metrics((1, 9), e=(24, "Q", 1 << 16))}, "energy_counter_j", None),
        ({"gpu_metrics": gpu_metrics(e=(24, "Q", 1 << 16))[:40]}, "energy_counter_j", None),
        ({"gpu_metrics": gpu_metrics(t=(112, "Q", 1))}, "throttle_reasons", ["power_cap"]),
        (
            {"gpu_metrics": gpu_metrics(t=(112, "Q", 1 << 36), c=(6, "H", 45))},
            "throttle_reasons",
            [],
        ),
        (
            {"gpu_metrics": gpu_metrics(t=(112, "Q", 1 << 36), c=(6, "H", 108))},
            "throttle_reasons",
            ["thermal"],
        ),
    ],
)
def test_oddity(gpugauge, files, key, value):
    amd_card(gpugauge.sysroot, **files)
    assert only_gpu(gpugauge)[key] == value


def test_only_amdgpu_pci_cards_count_in_order_of_address(gpugauge):
    amd_card(gpugauge.sysroot, 10, "0000:03:00.0")
    amd_card(gpugauge.sysroot, 2, "0000:c1:00.0")
    amd_card(gpugauge.sysroot, "2-DP-1", "0000:c1:00.0")
    amd_card(gpugauge.sysroot, 3, uevent="DRIVER=amdgpu_xcp_drv\nMODALIAS=platform:amdgpu_xcp")
    amd_card(gpugauge.sysroot, 4, "0000:01:00.0", driver="radeon")
    found = gpugauge.json("status")["gpus"]
    assert [gpu["uuid"] for gpu in found] == ["0000:03:00.0", "0000:c1:00.0"]
    assert "0000:01:00.0 uses the driver radeon" in gpugauge().stderr


def test_sleeping_card_is_not_woken(gpugauge):
    amd_card(gpugauge.sysroot, runtime_status="suspended", gpu_metrics=gpu_metrics())
    trace = gpugauge.trace("-e", "trace=read,pread64")
    gpu = only_gpu(gpugauge)
    assert (gpu["state"], gpu["power_w"], gpu["mem_used_mib"]) == ("asleep", None, 512)
    reads = trace.read_text()
    assert "runtime_status" in reads
    for sensor in "_input", "power1", "busy", "gpu_metrics", "pp_dpm", "pwm":
        assert sensor not in reads


@pytest.mark.parametrize(
    "error, state", [("EBUSY", "asleep"), ("EPERM", "asleep"), ("ENODEV", "lost")]
)
def test_refused_reads(gpugauge, error, state):
    device = amd_card(gpugauge.sysroot)
    amd_card(gpugauge.sysroot, 2, "0000:04:00.0")
    sensors = [*device.glob("hwmon/*/*[tep1]"), *device.glob("*busy*")]
    paths = [f"--trace-path={path}" for path in sensors]
    gpugauge.trace("-e", f"inject=pread64:error={error}", *paths)
    found = gpugauge.json("status")["gpus"]
    assert [(gpu["state"], gpu["power_w"]) for gpu in found] == [(state, None), ("ok", 100)]


def test_repeated_drm_client_counts_once(gpugauge):
    root = gpugauge.sysroot
    amd_card(root)
    same = drm_client(7, 100 * 1024)
    process(root, 100, "./render", fd3=same, fd4=same, fd5=drm_client(8, 50 * 1024), fd6="pos:\t0")
    process(root, 101, "./render-child", fd3=same)
    process(root, 102, "elsewhere", fd3=drm_client(9, 1024, slot="0000:99:00.0"))
    process(root, 103, "vulkan", uid=65534, fd3=drm_client(10, 2048, engine="compute"))
    listed = only_gpu(gpugauge)["processes"]
    assert [(p.pop("util_pct"), p.pop("mig_instance")) for p in listed] == [(None, None)] * 2
    assert listed == [
        {"pid": 100, "name": "./render", "user": "root", "mem_mib": 150, "kind": "graphics"},
        {"pid": 103, "name": "vulkan", "user": "nobody", "mem_mib": 2, "kind": "compute"},
    ]


def test_rocm_memory_is_not_added_to_fdinfo(gpugauge):
    root = gpugauge.sysroot
    amd_card(root, slot="0000:64:00.0")
    process(root, 200, "python", fd3=drm_client(1, 900 * 1024, slot="0000:64:00.0"))
    kfd = {
        "topology/nodes/0/gpu_id": 0,
        "topology/nodes/0/properties": "location_id 0\ndomain 0",
        "topology/nodes/1/gpu_id": 35218,
        "topology/nodes/1/properties": "simd_count 24\nlocation_id 25600\ndomain 0",
        "proc/200/vram_35218": 1000 * MIB,
        "proc/201/vram_35218": 0,
        "proc/201/vram_99": 5 * MIB,
    }
    write_tree(root / "sys/class/kfd/kfd", kfd)
    (listed,) = only_gpu(gpugauge)["processes"]
    assert (listed["pid"], listed["mem_mib"], listed["kind"]) == (200, 1000, "compute")


@pytest.mark.realtime
def test_counter_that_stands_still(gpugauge):
    stuck = gpu_metrics(e=(24, "Q", round(16.43 * 65536)))
    amd_card(gpugauge.sysroot, power1_input=35_000_000, gpu_metrics=stuck)
    result = gpugauge.json("run", "sleep", 1.2)
    assert result["gpu_energy_j"]["mean"] == pytest.approx(35 * result["time_s"]["mean"])
    assert result["gpus"][0]["energy_source"] == "power" and "counter_rejected" in result["marks"]


def test_job_is_found_by_activity(gpugauge):
    amd_card(gpugauge.sysroot, 1, "0000:03:00.0", power1_input=20_000_000)
    used = amd_card(gpugauge.sysroot, 2, "0000:04:00.0", power1_input=100_000_000)
    script = f"echo 200000000 1<> {used / place('power1_input')}; sleep 1"
    result = gpugauge.json("run", "sh", "-c", script)
    assert result["gpus_found_by"] == "activity"
    assert [gpu["uuid"] for gpu in result["gpus"]] == ["0000:04:00.0"]


KEYS = "gpu_util_pct temp_c power_w power_cap_w clock_mhz mem_clock_mhz mem_used_mib mem_total_mib"
SNAPSHOTS = {
    "phoenix": (0, 25, 3.142, None, 800, 400, 1214, 4096),
    "r7-240": (None, 52, None, None, 400, 1150, 473, 2048),
    "rx5700xt": (0, 58, 29, 220, 10, 875, None, None),
    "rx580": (11, 44, 41.045, 155, 798.08, 1750, 512, 4096),
    "rx6600xt": (0, 35, 3, 100, 0, 96, None, None),
    "rx6900xt": (3, 56, 36, 289, 500, 1000, 638, 16368),
    "rx7800xt": (2, 24, 32, 236, 2011, 456, None, None),
    "rx9070": (25, 48, 49, 200, 900, 1124, None, None),
    "strixpoint": (3, 38, 9.087, None, 848, None, 491, 512),
    "vangogh": (0, 56, 4.057, 15, 200, None, None, None),
    "vega56": (0, 38, 8, 260, 26, 167, 16, 8176),
}


@pytest.mark.parametrize("card", [*SNAPSHOTS, "hd7870"])
def test_snapshot(gpugauge, corpus, card):
    (snapshot,) = (corpus / "amdgpu" / card).glob("card*")
    shutil.copytree(snapshot, gpugauge.sysroot / "sys/class/drm/card1")
    if card == "hd7870":
        assert "uses the driver radeon" in gpugauge(status=1).stderr
    else:
        gpu = only_gpu(gpugauge)
        assert tuple(gpu[key] for key in KEYS.split()) == SNAPSHOTS[card]


def test_further_readings(gpugauge):
    files = {
        "ras/umc_err_count": "ue: 1\nce: 20\nde: 5",
        "ras/gfx_err_count": "ue: 0\nce: 3",
        "pcie_bw": "8192 4096 256",
        "vcn_busy_percent": 35,
        "temp3_input": 66000,
        "temp3_label": "mem",
    }
    amd_card(gpugauge.sysroot, **files)
    expected = {
        "ecc_corrected_errors": 23,
        "ecc_uncorrected_errors": 1,
        "pcie_rx_bound_mib_per_s": 2,
        "pcie_tx_bound_mib_per_s": 1,
        "pcie_rx_mib_per_s": None,
        "video_util_pct": 35,
        "encoder_util_pct": None,
        "mem_temp_c": 66,
    }
    (gpu,) = gpugauge.json("status", "--all")["gpus"]
    assert {key: gpu[key] for key in expected} == expected
    trace = gpugauge.trace("-e", "trace=read,pread64")
    gpugauge("status")
    assert "pcie_bw" not in trace.read_text() and "err_count" not in trace.read_text()


@pytest.mark.realtime
def test_use_of_each_process(gpugauge):
    root = gpugauge.sysroot
    amd_card(root)
    kfd = {
        "topology/nodes/1/gpu_id": 77,
        "topology/nodes/1/properties": "simd_count 240\nsimd_per_cu 4\nlocation_id 768\ndomain 0",
        "proc/60/vram_77": 900 * MIB,
        "proc/60/stats_77/cu_occupancy": 45,
        "proc/70/vram_77": 900 * MIB,
    }
    write_tree(root / "sys/class/kfd/kfd", kfd)
    process(root, 70, "rocm", fd3=drm_client(2, 100))

    def files_at(seconds):
        return {
            "proc/50/fdinfo/3": drm_client(1, 100).replace("12345", f"{1e9 + 4e8 * seconds:.0f}")
        }

    with counting(root, files_at):
        (gpu,) = gpugauge.json("status", "--all")["gpus"]
    use = {p["pid"]: p["util_pct"] for p in gpu["processes"]}
    assert use == {50: pytest.approx(40, abs=15), 60: 75, 70: None}
    assert gpu["busy_process_count"] == 2
