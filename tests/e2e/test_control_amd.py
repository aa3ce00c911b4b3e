"""Caps and clocks of AMD cards, on files that a preloaded library makes act as the driver's."""

import shutil

import pytest
from instinct import mi250x, mi300x
from program import BUILD, require_root
from sysfs import amd_card, place

CARD = ("--gpus", "0000:03:00.0")
LEVEL = "power_dpm_force_performance_level"
TABLE = (
    b"OD_SCLK:\n0:  700Mhz\n1: 2400Mhz\n\0\0\0OD_VDDGFX_OFFSET:\n-80mV\n\0\0"
    b"OD_RANGE:\nSCLK:     500Mhz       3000Mhz\n"
)
LEVELS = "0: 300Mhz \n1: 600Mhz *\n2: 900Mhz \n3: 1145Mhz \n4: 1366Mhz "


@pytest.fixture(autouse=True)
def driver(gpugauge):
    require_root()
    gpugauge.env["LD_PRELOAD"] = str(BUILD / "tests/shim/libamdgpu-sysfs.so")


def card(gpugauge, **files):
    limits = {"power1_cap_min": 0, "power1_cap_max": 200_000_000, "power1_input": 50_000_000}
    return amd_card(
        gpugauge.sysroot, **{LEVEL: "auto", **limits, "freq1_input": 600_000_000, **files}
    )


def test_cap_is_put_back_as_found(gpugauge):
    cap = card(gpugauge) / place("power1_cap")
    assert gpugauge("run", *CARD, "--power-cap", 120.4, "cat", cap).stdout == "120000000\n"
    assert cap.read_text() == "150000000\n"


def test_cap_of_a_sleeping_card_is_not_called_unsupported(gpugauge):
    cap = card(gpugauge) / place("power1_cap")
    gpugauge.trace("-e", "inject=pread64:error=EBUSY", f"--trace-path={cap}")
    assert "it is asleep" in gpugauge("run", *CARD, "--power-cap", 120, "true", status=1).stderr


@pytest.mark.parametrize(
    "level, mhz, commands",
    [
        ("auto", 1500, "s 1 1500, s 0 700, c, s 1 2400, s 0 700, c"),
        ("manual", 650, "s 0 500, s 1 650, c, s 1 2400, s 0 700, c"),
    ],
)
def test_ceiling_keeps_the_owners_undervolt(gpugauge, level, mhz, commands):
    device = card(gpugauge, pp_od_clk_voltage=TABLE, **{LEVEL: level})
    assert gpugauge("run", *CARD, "--clock", mhz, "cat", device / LEVEL).stdout == "manual\n"
    assert ", ".join((device / "commands").read_text().splitlines()) == commands
    assert (device / "pp_od_clk_voltage").read_bytes() == TABLE
    assert (device / LEVEL).read_text() == f"{level}\n"


def test_never_overclocks(gpugauge):
    card(gpugauge, pp_od_clk_voltage=TABLE)
    assert "to 2400 MHz" in gpugauge("run", *CARD, "--clock", 2800, "true", status=2).stderr


def test_levels_of_an_older_card(gpugauge):
    device = card(gpugauge, pp_dpm_sclk=LEVELS)
    assert gpugauge.json("run", *CARD, "--clock", 950, "true")["setting"] == {"clock_mhz": 900}
    assert (device / "commands").read_text() == "2\n0 1 2 3 4\n"
    assert (device / LEVEL).read_text() == "auto\n"


def test_owners_mask_of_levels_needs_a_statement(gpugauge):
    device = card(gpugauge, pp_dpm_sclk=LEVELS, **{LEVEL: "manual"})
    assert "--restore-clock" in gpugauge("run", *CARD, "--clock", 900, "true", status=1).stderr
    gpugauge("run", *CARD, "--clock", 900, "--restore-clock", "300,1145", "true")
    assert (device / "commands").read_text() == "2\n0 1 2 3\n"


def test_card_without_overdrive_is_pointed_to_the_cap(gpugauge):
    card(gpugauge, pp_dpm_sclk="0: 500Mhz \n1: 77Mhz *\n2: 2254Mhz ")
    assert "use the power cap" in gpugauge("run", *CARD, "--clock", 900, "true", status=1).stderr


@pytest.mark.parametrize(
    "name, answer",
    [
        ("rx580", "from 300 to 1366 MHz"),
        ("vega56", "from 852 to 1590 MHz"),
        ("rx6900xt", "from 501 to 2499 MHz"),
        ("rx7800xt", "from 501 to 2660 MHz"),
        ("phoenix", "from 801 to 2700 MHz"),
        ("rx9070", "not supported"),
        ("rx6600xt", "not supported"),
    ],
)
def test_clock_range_of_a_real_card(gpugauge, corpus, name, answer):
    (snapshot,) = (corpus / "amdgpu" / name).glob("card*")
    shutil.copytree(snapshot, gpugauge.sysroot / "sys/class/drm/card1")
    status = 1 if answer == "not supported" else 2
    assert answer in gpugauge("run", "--clock", 9999, "true", status=status).stderr


def hold(gpugauge, gpu, *setting, **options):
    """The driver's floor, ceiling and determinism while the job runs."""
    result = gpugauge(
        "run", "--gpus", gpu.slot, *setting, "cat", gpu.path("driver_state"), **options
    )
    *_, low, high, _, _, determinism = result.stdout.split()
    return int(low), int(high), bool(int(determinism))


@pytest.mark.parametrize("linux, now_mhz", [("6.1", 800), ("6.1", 1700), ("6.12", 800)])
def test_ceiling_of_an_mi200(gpugauge, linux, now_mhz):
    """On Linux 6.1 its table has the present clock as a third line."""
    first, second = mi250x(gpugauge.sysroot, linux=linux).gpus
    second.write(freq1_input=now_mhz * 10**6)
    assert hold(gpugauge, second, "--clock", 1200) == (500, 1200, False)
    assert second.settings() == (0, "auto", 500, 1700, False)
    assert not first.path("commands").exists()


@pytest.mark.parametrize(
    "level, low, high", [("perf_determinism", 500, 1900), ("manual", 800, 1900)]
)
def test_owners_ceiling_of_an_mi300_is_put_back(gpugauge, level, low, high):
    (gpu,) = mi300x(gpugauge.sysroot, 1, partitions=1).gpus
    gpu.set_clock(level, low, high)
    before = gpu.settings()
    assert hold(gpugauge, gpu, "--clock", 1400) == (low, 1400, False)
    assert gpu.settings() == before


def test_mi200_that_its_level_pins_is_left_alone(gpugauge):
    gpu, _ = mi250x(gpugauge.sysroot).gpus
    gpu.set_clock("high", 1700, 1700)
    refusal = gpugauge("run", "--gpus", gpu.slot, "--clock", 1200, "true", status=1).stderr
    assert "level 'high' pins it at 1700 MHz" in refusal
    assert gpu.settings() == (560, "high", 1700, 1700, False)


@pytest.mark.parametrize("die", [0, 1])
def test_cap_needs_both_dies_in_the_cgroup(gpugauge, die):
    node = mi250x(gpugauge.sysroot)
    node.allow_only(die)
    gpu = node.gpus[die]
    assert " die" in gpugauge("run", "--gpus", die, "--power-cap", 300, "true", status=1).stderr
    assert hold(gpugauge, gpu, "--clock", 1200) == (500, 1200, False)
    assert node.gpus[0].settings()[0] == 560


def test_settings_need_every_partition_in_the_cgroup(gpugauge):
    node = mi300x(gpugauge.sysroot)
    node.allow_only(0, *range(8, 16))
    refusal = gpugauge("run", "--gpus", 0, "--clock", 1400, "true", status=1).stderr
    assert "cover all its partitions" in refusal
    assert hold(gpugauge, node.gpus[1], "--clock", 1400) == (500, 1400, False)


@pytest.mark.parametrize(
    "die, refusal",
    [(0, "also covers the card's other die"), (1, "only the first has a power cap")],
)
def test_die_that_a_container_shows_alone_is_not_capped(gpugauge, die, refusal):
    mi250x(gpugauge.sysroot).show_only(die)
    assert refusal in gpugauge("run", "--power-cap", 300, "true", status=1).stderr
