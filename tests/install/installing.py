"""What the tests of installing share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
TOOLS = Path(os.environ.get("GPUGAUGE_PORTABLE", CACHE / "gpugauge/portable"))
ENV = {
    **{key: value for key, value in os.environ.items() if key != "GPUGAUGE_BUILD"},
    "GPUGAUGE_PORTABLE": str(TOOLS),
}
WHEN_IDLE = "chrt", "--idle", "0"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
TUNED = "Tuned on GPU 0 (Simulated"


def run(*argv, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": ENV, **options}
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, encoding="utf-8", **options)
    assert result.returncode == status, result.stdout
    return result.stdout


def unpack_tarball(clone, architecture, env):
    run(*WHEN_IDLE, "scripts/package", "tarball", architecture, cwd=clone, env=env)
    (tarball,) = clone.glob(f"dist/*-{architecture}.tar.gz")
    folder = clone.parent / f"some where {architecture}"
    folder.mkdir()
    run("tar", "-C", folder, "--strip-components=1", "-xf", tarball)
    return folder
