"""Fixtures that every end-to-end test shares."""

import json
import os
import signal
from pathlib import Path

import pytest
import sanitizers
import services
from campaign import Campaign
from cluster import Cluster
from program import SANITIZED, Program
from simulator import Simulator
from virtual import Virtual


def pytest_configure():
    """Signals that nohup or a shell's & has us ignore would be ignored by what we start."""
    for name in "HUP", "INT", "QUIT", "TERM", "TSTP", "TTIN", "TTOU", "USR1", "USR2":
        number = signal.Signals[f"SIG{name}"]
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.umask(0o022)


@pytest.fixture(autouse=True)
def no_sanitizer_findings():
    yield
    if SANITIZED and (findings := sanitizers.take_findings()):
        pytest.fail(findings, pytrace=False)


@pytest.fixture
def gpugauge(tmp_path):
    """The built program, working in an empty folder on a machine without GPUs or meters."""
    return Program(tmp_path)


@pytest.fixture
def corpus():
    """Recordings of real devices, which are kept outside the project."""
    path = os.environ.get("GPUGAUGE_CORPUS")
    if not path:
        pytest.skip("GPUGAUGE_CORPUS is not set")
    return Path(path).resolve()


@pytest.fixture
def sim(gpugauge):
    """One idle simulated GPU; sim.init(...) makes another machine."""
    return Simulator(gpugauge).init()


@pytest.fixture
def virtual(tmp_path):
    """The same program on the virtual clock; virtual.prepare(...) makes its machine."""
    return Virtual(tmp_path)


@pytest.fixture
def collect(gpugauge, sim):
    """A folder for campaigns, on that machine."""
    return Campaign(gpugauge)


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    with services.daemons(tmp_path_factory.mktemp("services")) as both:
        yield both


@pytest.fixture
def site(gpugauge, daemons):
    """A folder whose secrets file names an empty database in MongoDB and a bucket in MinIO."""
    made = services.Site(gpugauge, *daemons)
    yield made
    for server in made.servers:
        server.close()


@pytest.fixture
def cluster(gpugauge):
    """A real Slurm of two nodes."""
    with Cluster(gpugauge) as cluster:
        yield cluster


@pytest.fixture
def shared(gpugauge):
    """A cluster with ordinary users, whose sudo finds each node's own GPUs."""
    gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    with Cluster(gpugauge, users=True) as cluster:
        with open(gpugauge.folder / "etc/sudoers", "a") as sudoers:
            sudoers.write("Defaults env_keep += GPUGAUGE_SIM\n")
        yield cluster


@pytest.fixture
def judge(tmp_path):
    """With `script`, that job stands in for the kind's. The messages are left in `judge.said`."""

    # It is in bench/, which the tests of this file's own hooks do not have on their path.
    from live_run import Case, Run

    def judge(kind, *flags, model="a100", seconds=600, script=None, gpu=()):
        run = Run(Case(kind, model, seconds, 101), tmp_path, [str(flag) for flag in flags])
        run.env |= sanitizers.environment()
        run.init += gpu
        if script:
            (tmp_path / "job.txt").write_text("\n".join([*script, ""]))
        outcome = run.judge(tmp_path / "log")
        lines = (tmp_path / "log").read_text(errors="replace").splitlines()
        judge.said = [line for line in lines if "gpugauge: " in line]
        (gpu, *_) = json.loads(run.call([run.init[0], "truth"]))["gpus"]
        assert gpu["lock_mhz"] is None
        return outcome

    return judge
