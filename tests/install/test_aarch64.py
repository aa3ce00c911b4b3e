"""The build for aarch64, which runs under qemu with the 64 KiB pages of a Grace machine."""

import json
import re
import shutil
from pathlib import Path

import pytest
from installing import ENV, ROOT, TUNED, WHEN_IDLE, run, unpack_tarball

PAGE_BYTES = 65536
EMULATED = ROOT / "scripts/aarch64", "run"
ON_GRACE = {**ENV, "QEMU_PAGESIZE": str(PAGE_BYTES)}

pytestmark = pytest.mark.timeout(3000)


@pytest.fixture(scope="module")
def sysroot(clone):
    return Path(run("scripts/aarch64", "sysroot", cwd=clone).splitlines()[-1])


@pytest.fixture(scope="module")
def unpacked(clone, sysroot):
    return unpack_tarball(clone, "aarch64", ENV)


def test_the_unit_tests(clone, unpacked):
    build = clone / "build-aarch64"
    run(*WHEN_IDLE, *EMULATED, "cmake", "--build", build, "--parallel", "2")
    # Root there has no other user to give a file to.
    as_a_user = "unshare", "--map-user=1000", "--map-group=1000"
    ctest = "ctest", "--output-on-failure", "--parallel", "2"
    said = run(*WHEN_IDLE, *EMULATED, *as_a_user, *ctest, cwd=build, env=ON_GRACE)
    for source in clone.glob("tests/unit/test_*.c"):
        assert re.search(rf": {source.stem} \.* +Passed", said), source.stem


def test_the_tarball_needs_only_the_hosts_c_and_cxx_libraries(unpacked, sysroot, tmp_path):
    def lend(*packages):
        for package in packages:
            for name in (sysroot / f"info/{package}.files").read_text().splitlines():
                if re.search(r"\.so\.[\d.]+$", name):
                    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(sysroot / name, tmp_path / name)

    def gpugauge(*args, **more):
        env = {**ON_GRACE, "QEMU_LD_PREFIX": str(tmp_path), **more}
        return run(*EMULATED, unpacked / "bin/gpugauge", *args, env=env, cwd=tmp_path)

    lend("libc6")
    assert TUNED in gpugauge("demo")
    simulated = {"LD_LIBRARY_PATH": str(unpacked / "libexec/gpugauge/sim")}
    result = json.loads(gpugauge("run", "--json", "sleep", "2", **simulated))
    assert result["gpu_energy_j"]["mean"] == pytest.approx(60 * result["time_s"]["mean"], rel=0.2)
    assert "gpugauge_power_watts{" in gpugauge("serve", "--once", **simulated)
    assert "Examples:" in gpugauge("top", "--help")
    lend("libstdc++6", "libgcc-s1")
    assert "simulations" in gpugauge("collect", "--help")


def test_the_tarball_is_for_large_pages_and_has_its_licences(unpacked, sysroot):
    files = {path: path.read_bytes() for path in unpacked.rglob("*") if path.is_file()}
    programs = [path for path, data in files.items() if data.startswith(b"\x7fELF")]
    assert len(programs) > 10 and not any(bytes(sysroot) in data for data in files.values())
    for path in programs:
        headers = run("readelf", "--wide", "--file-header", "--segments", path)
        assert "AArch64" in headers, path
        for offset, address in re.findall(r"LOAD +(\w+) (\w+)", headers):
            assert (int(address, 16) - int(offset, 16)) % PAGE_BYTES == 0, path
    licences = unpacked / "share/doc/gpugauge/licences"
    assert "source package glib2.0" in (licences / "README").read_text()
    assert {"copyright", "LGPL-2.1"} <= {path.name for path in licences.glob("libglib2.0-0/*")}
    assert (unpacked / "share/man/man1/gpugauge-tune.1").stat().st_size > 1000
