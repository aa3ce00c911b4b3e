"""What gpugauge reads of AMD Instinct machines, and which of their GPUs it takes for the job's."""

import pytest
from instinct import metrics_file, metrics_table, mi250x, mi300x
from program import write_tree
from sysfs import drm_client, process


def status(gpugauge):
    return gpugauge.json("status")["gpus"]


def visible(gpugauge, variables):
    """The GPUs that monitor takes for those of a job with this environment."""
    env = dict(pair.replace("=", "_VISIBLE_DEVICES=").split("=") for pair in variables.split())
    result = gpugauge.json("monitor", "-o", "log", "true", env=env)
    return [gpu["index"] for gpu in result["gpus"]]


@pytest.mark.parametrize("linux", ["6.1", "6.12"])
def test_only_the_first_die_has_power(gpugauge, linux):
    mi250x(gpugauge.sysroot, linux=linux)
    keys = "power_w", "energy_counter_j", "power_cap_w"
    found = [tuple(gpu[key] for key in keys) for gpu in status(gpugauge)]
    assert found == [(90, 5000, 560), (None, None, None)]


def sensors(gpugauge):
    """For each GPU, the other one whose power covers it."""
    return [gpu["reported_under_gpu"] for gpu in status(gpugauge)]


@pytest.mark.parametrize("linux", ["6.1", "6.12"])
@pytest.mark.parametrize(
    "serials", ["shared", None, ["7"] * 6, ["N/A"] * 6, list("123456"), list("122334")]
)
def test_dies_are_paired_whatever_their_serial_numbers(gpugauge, linux, serials):
    mi250x(gpugauge.sysroot, 3, linux, serials)
    assert sensors(gpugauge) == [None, 0, None, 2, None, 4]


@pytest.mark.parametrize("serials", ["shared", None])
@pytest.mark.parametrize(
    "shown, expected",
    [
        ([0], [(None, 90)]),
        ([1], [(None, None)]),
        ([1, 2], [(None, None), (None, 90)]),
        ([0, 3], [(None, 90), (None, None)]),
        ([1, 2, 3], [(None, None), (None, 90), (1, None)]),
    ],
)
def test_dies_of_different_cards_are_not_paired(gpugauge, serials, shown, expected):
    mi250x(gpugauge.sysroot, 2, "6.1", serials).show_only(*shown)
    assert [(gpu["reported_under_gpu"], gpu["power_w"]) for gpu in status(gpugauge)] == expected


def test_serial_numbers_pair_dies_in_either_order(gpugauge):
    dies = mi250x(gpugauge.sysroot, 2, "6.1").gpus
    for die, watts in zip(dies, [0, 90, 0, 95]):
        die.write(power1_average=watts * 10**6, power1_cap=watts and 560 * 10**6)
    found = [gpugauge.json("status", "--gpus", die)["gpus"][0]["power_w"] for die in range(4)]
    assert found == [90, 90, 95, 95]


def test_dies_with_one_unique_id_are_told_apart(gpugauge):
    first, second = mi250x(gpugauge.sysroot).gpus
    second.write(unique_id=first.uuid[4:])
    assert [gpu["uuid"] for gpu in status(gpugauge)] == [first.uuid, second.slot]


@pytest.mark.parametrize("revision", range(4, 10))
def test_energy_and_clock_of_each_revision(gpugauge, revision):
    (card,) = mi300x(gpugauge.sysroot, 1, revision=revision).gpus
    card.draw(300, 123456.5, clocks=[132, 132, 1900, 132])
    (gpu,) = status(gpugauge)
    assert (gpu["energy_counter_j"], gpu["clock_mhz"]) == (123456.5, 1900)


@pytest.mark.parametrize(
    "metrics, joules",
    [
        (metrics_table((40, "B", [1] * 5), (900, "i", [-1] * 3), (7, "Q", [3 << 16])), 3),
        (metrics_table((7, "Q", [2**64 - 1])), None),
        (metrics_table((8, "Q", [3 << 16])), None),
        (metrics_file(9, 3)[:50], None),
        (b"\x18\0\1\x09\2\0\0\0" + (0xF00001).to_bytes(8, "little") + bytes(8), None),
    ],
    ids=["unknown attributes", "unfilled", "no energy", "cut short", "unknown type"],
)
def test_table_of_attributes(gpugauge, metrics, joules):
    (card,) = mi300x(gpugauge.sysroot, 1).gpus
    card.write(gpu_metrics=metrics)
    (gpu,) = status(gpugauge)
    assert (gpu["energy_counter_j"], gpu["power_w"]) == (joules, 140)


def test_process_on_any_partition_is_on_its_card(gpugauge):
    node = mi300x(gpugauge.sysroot)
    node.compute(100, 5, uid=0)
    node.compute(101, 1, 2, 8, uid=0)
    node.compute(102, 15, uid=0, mib=0)
    listed = [{p["pid"]: p["mem_mib"] for p in gpu["processes"]} for gpu in status(gpugauge)]
    assert listed == [{100: 900, 101: 1800}, {101: 900, 102: 0}]


def test_use_of_a_partition_is_a_share_of_the_card(gpugauge):
    node = mi300x(gpugauge.sysroot, 1, partitions=4)
    node.compute(100, 2, uid=0)
    stats = f"sys/class/kfd/kfd/proc/100/stats_{node.devices[2].gpu_id}/cu_occupancy"
    write_tree(gpugauge.sysroot, {stats: 76})
    (gpu,) = gpugauge.json("status", "--all")["gpus"]
    assert gpu["processes"][0]["util_pct"] == 25


def test_drm_client_of_a_partition_is_on_its_card(gpugauge):
    node = mi300x(gpugauge.sysroot)
    process(gpugauge.sysroot, 100, "decode", fd3=drm_client(1, 2048, node.gpus[1].slot, "dec"))
    (gpugauge.sysroot / "proc/100/fd").mkdir()
    (gpugauge.sysroot / "proc/100/fd/3").symlink_to(f"/dev/dri/{node.devices[11].render_node}")
    assert [gpu["process_count"] for gpu in status(gpugauge)] == [0, 1]


@pytest.mark.parametrize(
    "partitions, variables, cards",
    [
        (8, "ROCR=1", [0]),
        (8, "ROCR=5", [0]),
        (8, "ROCR=8", [1]),
        (8, "ROCR=0,1,23", [0, 2]),
        (8, "HIP=9,10", [1]),
        (8, "CUDA=16", [2]),
        (8, "ROCR=3,4,20 HIP=1", [0]),
        (8, "ROCR=3,4,20 CUDA=2", [2]),
        (2, "ROCR=3", [1]),
        (1, "ROCR=1", [1]),
    ],
)
def test_index_of_a_partition_selects_its_card(gpugauge, partitions, variables, cards):
    mi300x(gpugauge.sysroot, 3, partitions)
    assert visible(gpugauge, variables) == cards


@pytest.mark.parametrize("own_uuids", [False, True])
def test_uuid_of_a_partition_selects_its_card(gpugauge, own_uuids):
    uuid = mi300x(gpugauge.sysroot, own_uuids=own_uuids).devices[11].uuid
    assert visible(gpugauge, f"ROCR={uuid}") == [1]
    assert [gpu["index"] for gpu in gpugauge.json("status", "--gpus", uuid)["gpus"]] == [1]


def test_numbers_restart_in_a_cgroup(gpugauge):
    mi300x(gpugauge.sysroot, 3).allow_only(14, 15, 16)
    assert visible(gpugauge, "ROCR=1") == [1]


def test_numbers_restart_in_a_container_with_some_device_files(gpugauge):
    node = mi300x(gpugauge.sysroot, 3)
    write_tree(gpugauge.sysroot / "dev/dri", {node.devices[n].render_node: "" for n in (9, 20)})
    assert visible(gpugauge, "HIP=1") == [2]
