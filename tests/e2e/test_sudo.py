"""Under sudo, only the meters are opened as root."""

import json

import pytest
from sysfs import amd_card, rapl_zone
from users import PROGRAMS, SHARED_GROUP, USERS, Machine

PLAIN = (PROGRAMS / "gpugauge", "--sysroot", "sysroot")
SUDO = ("sudo", *PLAIN)


@pytest.fixture
def machine(gpugauge):
    # A process that has changed its user cannot be traced, which the leak check needs.
    gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    amd_card(gpugauge.sysroot, power1_input=50_000_000)
    machine = Machine(gpugauge.folder, gpugauge.env)
    yield machine
    machine.close()


def test_job_is_the_callers(machine):
    script = "grep -E '^(Uid|Groups|CapPrm)' /proc/self/status /proc/$PPID/status -h; echo $HOME"
    words = machine("first", *SUDO, "run", "sh", "-c", script).stdout.split()
    uid = str(USERS["first"])
    identity = ["Uid:", uid, uid, uid, uid, "Groups:", uid, str(SHARED_GROUP), "CapPrm:", "0" * 16]
    assert words == [*identity, *identity, "/home/first"]


def test_files_are_opened_as_the_caller(gpugauge, machine):
    machine("first", *SUDO, "monitor", "-d", 0.01)
    assert (gpugauge.folder / "gpu_demon.log").stat().st_uid == USERS["first"]
    secret = gpugauge.folder / "secret"
    secret.touch(0o600)
    err = machine("first", *SUDO, "monitor", "-d", 0.01, "-o", "secret", status=1).stderr
    assert "Permission denied" in err and "as first" in err and secret.read_text() == ""
    assert "Permission denied" in machine("first", *SUDO, "analyze", "secret", status=1).stderr


def test_root_only_meter(gpugauge, machine):
    counter = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", 1_000_000)
    counter.chmod(0o400)
    assert "use sudo gpugauge" in machine("first", *PLAIN, "run", "true").stderr
    job = ["sh", "-c", "echo ready >&2; read line"]
    with machine.start("first", *SUDO, "run", "--json", *job, stdin=-1) as run:
        assert run.stderr.readline() == "ready\n"
        counter.write_text("8000000\n")
        out, _ = run.communicate("\n")
    assert json.loads(out)["host_energy_j"]["mean"] == 7


def test_meter_cannot_be_aimed_at_another_file(gpugauge, machine):
    counter = rapl_zone(gpugauge.sysroot, "intel-rapl:0", "package-0", None)
    secret = gpugauge.folder / "secret"
    secret.write_text("1234\n")
    secret.chmod(0o400)
    counter.symlink_to("/mnt/work/secret")
    assert "Permission denied" in machine("first", *SUDO, "doctor").stdout
