import os
import shutil
import tempfile
from pathlib import Path

import pytest
from installing import ENV, ROOT, run


@pytest.fixture(scope="session")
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
