"""NVIDIA's further metrics and MIG instances, against the simulated driver."""

from contextlib import ExitStack

import pytest
from exporter import Page

LOAD = "--sm 60 --tensor 30 --encoder 20 --decoder 10 --pcie-tx 300 --pcie-rx 4000 --util 50"
LINKS = ["pcie_tx_mib_per_s", "pcie_rx_mib_per_s"], ["nvlink_tx_mib_per_s", "nvlink_rx_mib_per_s"]
GPM = ["sm_active_pct", "tensor_active_pct"]
ECC = ["ecc_corrected_errors", "ecc_uncorrected_errors"]
VIDEO = ["encoder_util_pct", "decoder_util_pct"]
PIPES = [f"{name}_active_pct" for name in ("graphics", "dram", "fp64", "fp32", "fp16", "integer")]
FURTHER = [*LINKS[0], *LINKS[1], *GPM, *PIPES, *ECC, *VIDEO, "mem_temp_c"]


def first_gpu(gpugauge, *flags):
    return gpugauge.json("status", *flags)["gpus"][0]


@pytest.mark.realtime
def test_every_further_reading(gpugauge, sim):
    sim.init("temperature=70", "ecc-corrected=12", "ecc-uncorrected=1", "process=5000001:10")
    with sim.start(*LOAD.split(), "--nvlink-tx", 20000) as job:
        gpu = first_gpu(gpugauge, "--all")
        table = " ".join(gpugauge("status", "--all").stdout.split())
        plain = first_gpu(gpugauge)
    assert gpu["nvlink_tx_mib_per_s"] == pytest.approx(10000, rel=0.2)
    assert [gpu[key] for key in GPM] == pytest.approx([30, 15])
    assert [gpu[key] for key in LINKS[0] + ECC + VIDEO] == [150, 2000, 12, 1, 10, 5]
    assert (gpu["mem_temp_c"], gpu["nvlink_rx_mib_per_s"], gpu["busy_process_count"]) == (76, 0, 1)
    assert {p["pid"]: p["util_pct"] for p in gpu["processes"]} == {5000001: 0, job.pid: 50}
    assert "PCIe received 2000 MiB/s" in table and "compute 50% 1024 MiB" in table
    assert [plain[key] for key in FURTHER] == [None] * len(FURTHER)


@pytest.mark.parametrize(
    "settings, driver, unknown",
    [
        ("pcie=unsupported gpm=none ecc=off", None, LINKS[0] + GPM + PIPES + ECC),
        ("nvlink=none video=none memory-warmer=none", None, LINKS[1] + VIDEO + ["mem_temp_c"]),
        ("pcie=hung", None, LINKS[0]),
        ("", "418", LINKS[1] + GPM + PIPES),
    ],
)
def test_what_is_missing_is_unknown(gpugauge, sim, settings, driver, unknown):
    sim.init(*settings.split(), driver=driver)
    gpu = first_gpu(gpugauge, "--all")
    assert gpu["state"] == "ok" and {key for key in FURTHER if gpu[key] is None} == set(unknown)


def test_process_use_that_is_not_given_is_unknown(gpugauge, sim):
    sim.init("process-util=unsupported", "processes=1")
    gpu = first_gpu(gpugauge, "--all")
    assert gpu["processes"][0]["util_pct"] is None and gpu["busy_process_count"] is None


def test_more_busy_processes_than_the_first_buffer(gpugauge, sim):
    with ExitStack() as jobs:
        for _ in range(18):
            jobs.enter_context(sim.start("--util", 5))
        assert [p["util_pct"] for p in first_gpu(gpugauge, "--all")["processes"]] == [5] * 18


@pytest.mark.parametrize("permission, whole_mib", [("anyone", 700), ("nobody", None)])
def test_instances_are_under_their_card(gpugauge, sim, permission, whole_mib):
    sim.init("mig=on", f"permission={permission}")
    with sim.start("--gpu", sim.uuid(0, mig_slot=2), "--memory", 700) as job:
        gpu = first_gpu(gpugauge)
        table = " ".join(gpugauge().stdout.split())
    assert gpu["mig_instances"] == [
        {
            "id": 7 + slot,
            "uuid": sim.uuid(0, mig_slot=slot),
            "profile": "1g.5gb",
            "mem_used_mib": 700 if slot == 2 else 0,
            "mem_total_mib": 5120,
        }
        for slot in (0, 2, 5)
    ]
    assert [(p["pid"], p["mig_instance"]) for p in gpu["processes"]] == [(job.pid, 9)]
    assert gpu["mem_used_mib"] == whole_mib
    assert "MIG 9: 1g.5gb 700 / 5120 MiB" in table and f"0 9 {job.pid}" in table


def test_the_reasons_of_driver_615_have_names_of_their_own(gpugauge, sim):
    sim.init("throttle=0xe00")
    wanted = ["idle", "board_limit", "reliability"]
    assert first_gpu(gpugauge)["throttle_reasons"] == wanted
    gpugauge("monitor", "-d", 0.01, "-o", "log")
    assert f",{'|'.join(wanted)}," in (gpugauge.folder / "log").read_text()
    page = Page(gpugauge("serve", "--once", "--dcgm-names").stdout)
    assert [labels["reason"] for labels, on in page.find("throttled") if on] == wanted
    assert page("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS") == 0x601


def test_each_activity_is_its_own_counter(virtual):
    load = {"dram": 70, "fp64": 8, "fp32": 16, "fp16": 24, "integer": 32, "sm": 90, "tensor": 40}
    flags = [word for name, pct in load.items() for word in (f"--{name}", pct)]
    virtual.prepare(1, events=[(0, "work", "--seconds", 60, "--util", 50, *flags)])
    page = Page(virtual("serve", "--once", "--dcgm-names").stdout)
    seen = {name: page(f"{name}_active_ratio") * 200 for name in [*load, "graphics"]}
    assert seen == pytest.approx({**load, "graphics": 100})
    assert page("DCGM_FI_PROF_DRAM_ACTIVE") == pytest.approx(0.35)
    assert page("DCGM_FI_PROF_GR_ENGINE_ACTIVE") == pytest.approx(0.5)
