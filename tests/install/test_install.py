"""What a new user gets: a clone, the Debian packages and the tarball.

All is built from a clone outside the checkout, and installed in namespaces of the tests' own.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TOOLS = Path(os.environ.get("GPUGAUGE_PORTABLE", CACHE / "gpugauge/portable"))
ENV = {
    **{key: value for key, value in os.environ.items() if key != "GPUGAUGE_BUILD"},
    "GPUGAUGE_PORTABLE": str(TOOLS),
}
BUILD_SETTINGS = "CMAKE_C_COMPILER_LAUNCHER", "GPUGAUGE_WERROR"
WHEN_IDLE = "chrt", "--idle", "0"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
TUNED = "Tuned on GPU 0 (Simulated"

pytestmark = pytest.mark.timeout(1800)


def run(*argv, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": ENV, **options}
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, encoding="utf-8", **options)
    assert result.returncode == status, result.stdout
    return result.stdout


def isolated(script, *args, **options):
    return run("unshare", "--mount", "--net", "sh", "-ec", script, "sh", *args, **options)


@pytest.fixture(scope="module")
def clone():
    if os.geteuid() != 0 or not shutil.which("dpkg") or not shutil.which("micromamba"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, Debian and micromamba")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        # A repository of its own, so that work that is not yet committed is tested too.
        origin = Path(folder, "origin.git")
        git = "git", f"--git-dir={origin}", f"--work-tree={ROOT}"
        run("git", "init", "-q", "--bare", origin)
        run(*git, "add", "--all", cwd=ROOT)
        run(*git, "-c", "user.name=test", "-c", "user.email=test", "commit", "-qm", "test")
        run("git", "clone", "-q", origin.as_uri(), Path(folder, "gpugauge"))
        ENV["CCACHE_BASEDIR"] = str(Path(folder, "gpugauge"))
        yield Path(folder, "gpugauge")


@pytest.fixture(scope="module")
def unpacked(clone):
    # The settings of scripts/test would hide our paths from the compiler, which a test looks for.
    env = {key: value for key, value in ENV.items() if key not in BUILD_SETTINGS}
    run(*WHEN_IDLE, "scripts/package", "tarball", cwd=clone, env=env)
    (tarball,) = clone.glob("dist/*.tar.gz")
    folder = clone.parent / "some where else"
    folder.mkdir()
    run("tar", "-C", folder, "--strip-components=1", "-xf", tarball)
    return folder


def test_the_quickstart_of_a_clone(clone):
    said = run("scripts/quickstart", cwd=clone)
    assert "GPU energy" in said and "Samples" in said and TUNED in said


def test_the_debian_packages(clone):
    run(*WHEN_IDLE, "scripts/package", "deb", cwd=clone)
    (main,), (network,) = clone.glob("dist/gpugauge_*.deb"), clone.glob("dist/*-network_*.deb")
    assert not re.search("curl|ssl|mongo|httpd", run("dpkg-deb", "--field", main, "Depends"))
    script = f"""
        mount -t tmpfs none /mnt
        for top in usr var etc; do
          mkdir /mnt/$top /mnt/$top.work
          mount -t overlay -o lowerdir=/$top,upperdir=/mnt/$top,workdir=/mnt/$top.work none /$top
        done
        dpkg --install "$1"
        {AS_NOBODY} /usr/bin/gpugauge demo
        /usr/bin/gpugauge serve --once || true
        dpkg --install "$2"
        LD_LIBRARY_PATH=/usr/libexec/gpugauge/sim {AS_NOBODY} /usr/bin/gpugauge serve --once
        /usr/bin/gpugauge collect --help
        grep ExecStart /usr/lib/systemd/system/gpugauge-serve.service
        dpkg --purge gpugauge-network gpugauge
        test ! -e /usr/libexec/gpugauge
    """
    said = isolated(script, main, network, cwd="/")
    assert TUNED in said and "gpugauge-serve, which is not installed" in said
    assert "gpugauge_power_watts{" in said and "simulations" in said
    assert "ExecStart=/usr/bin/gpugauge serve" in said


def test_the_tarball_needs_nothing_but_glibc_2_28(unpacked):
    script = """
        mount -t tmpfs -o mode=755 none /mnt
        cd /mnt
        mkdir -m 1777 lib64 opt proc dev tmp
        mount --bind "$1/lib64" lib64
        mount --bind "$2" opt
        mount --rbind /proc proc
        mount --rbind /dev dev
        chroot . /opt/bin/gpugauge demo
        for command in top collect serve; do chroot . /opt/bin/gpugauge $command --help; done
    """
    said = isolated(script, TOOLS / "x86_64-conda-linux-gnu/sysroot", unpacked)
    assert TUNED in said and said.count("Examples:") == 3


def test_the_tarball_for_an_ordinary_user(unpacked):
    env = {"PATH": f"{unpacked}/bin:/usr/bin:/bin", "TERM": "xterm"}
    env["LD_LIBRARY_PATH"] = str(unpacked / "libexec/gpugauge/sim")
    user = AS_NOBODY.split()
    assert "GPU energy" in run(*user, "gpugauge", "run", "sleep", "1", env=env, cwd="/")
    top = "script", "-qc", "stty cols 80 rows 24; timeout --foreground 5 gpugauge top", "/dev/null"
    assert "THROTTLE" in run(*user, *top, env={**env, "SHELL": "/bin/sh"}, errors="replace")


def test_the_tarball_has_licences_and_no_path_of_its_maker(unpacked, clone):
    assert (unpacked / "share/doc/gpugauge/licences/libcurl/COPYING").stat().st_size > 1000
    for path in filter(Path.is_file, unpacked.rglob("*")):
        data = path.read_bytes()
        assert os.fsencode(TOOLS) not in data and os.fsencode(clone) not in data, path


def test_newer_glibc_symbols_are_rejected(unpacked, tmp_path):
    (tmp_path / "libexec/gpugauge").mkdir(parents=True)
    shutil.copy("/usr/bin/true", tmp_path)
    said = run(sys.executable, ROOT / "packaging/bundle.py", tmp_path, TOOLS, status=1)
    assert re.search(r"true needs GLIBC_2\.\d+, which RHEL 8 lacks", said)
