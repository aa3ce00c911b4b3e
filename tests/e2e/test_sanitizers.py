"""A bug in the guardian is found, though it has no stderr and nobody sees its exit status."""

from contextlib import closing

import pytest
from control import on
from program import BUILD, SANITIZED, require_root
from sanitizers import take_findings
from users import PROGRAMS, Machine

FINDINGS = {
    "overrun": "AddressSanitizer: heap-buffer-overflow",
    "leak": "LeakSanitizer: detected memory leaks",
    "overflow": "runtime error: signed integer overflow",
    "crash": "AddressSanitizer: SEGV",
    "abort": "AddressSanitizer: ABRT",
}

pytestmark = pytest.mark.skipif(not SANITIZED, reason="needs the build with sanitizers")
every_fault = pytest.mark.parametrize("fault", FINDINGS)


def planting(fault, build=BUILD):
    require_root()
    return {"LD_PRELOAD": str(build / "tests/shim/libguardian-fault.so"), "GUARDIAN_FAULT": fault}


def assert_found(fault):
    findings = take_findings()
    assert "report.gpugauge-guardian." in findings and FINDINGS[fault] in findings


@every_fault
def test_fault_in_the_guardian_is_reported(gpugauge, sim, fault):
    gpugauge.env.update(planting(fault))
    gpugauge("run", *on(sim), "--power-cap", 200, "true", status=int(fault != "leak"))
    assert_found(fault)


@every_fault
def test_fault_in_a_guardian_under_sudo_is_reported(gpugauge, sim, fault):
    gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    run = PROGRAMS / "gpugauge", "--sysroot", "sysroot", "run", *on(sim), "--power-cap", 200, "true"
    with closing(Machine(gpugauge.folder, gpugauge.env)) as machine:
        with open(gpugauge.folder / "etc/environment", "a") as file:
            file.writelines(f"{key}={value}\n" for key, value in planting(fault, PROGRAMS).items())
        machine("first", *run, status=int(fault != "leak"))
    assert_found(fault)
