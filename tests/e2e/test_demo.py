"""The tour on a simulated GPU."""

import signal

import pytest
import sysfs
from disk import Disk
from program import wait_until
from users import PROGRAMS, WORK, Machine


@pytest.mark.slow
@pytest.mark.realtime
def test_an_ordinary_user_gets_the_whole_tour(gpugauge):
    scratch = gpugauge.folder / "scratch"
    scratch.mkdir()
    scratch.chmod(0o1777)
    env = {"TMPDIR": str(scratch), "CUDA_VISIBLE_DEVICES": "3", "SLURM_JOB_ID": "7"}
    machine = Machine(gpugauge.folder, {**gpugauge.env, **env}, sudo_rule="ALL=(root) /bin/false")
    sysfs.amd_card(gpugauge.sysroot)
    try:
        machine("root", "mount", "--bind", WORK / "sysroot/sys/class", "/sys/class")
        assert "512 / 8192" in machine("first", PROGRAMS / "gpugauge").stdout
        before = set(gpugauge.folder.iterdir())
        result = machine("first", PROGRAMS / "gpugauge", "demo")
        assert "gpugauge" not in machine("root", "ls", "/run").stdout
    finally:
        machine.close()
    assert "SIMULATED" in result.stdout and "Samples" in result.stdout
    assert "Tuned on GPU 0 (Simulated" in result.stdout and "512 / 8192" not in result.stdout
    assert set(gpugauge.folder.iterdir()) == before and not list(scratch.iterdir())


def test_an_interrupted_tour_leaves_nothing(gpugauge):
    with gpugauge.start("demo", env={"TMPDIR": str(gpugauge.folder)}) as tour:
        wait_until(lambda: list(gpugauge.folder.glob("gpugauge-demo-*/job.csv")))
        tour.terminate()
        out, _ = tour.communicate()
    assert tour.returncode in (128 + signal.SIGTERM, -signal.SIGTERM) and "tune" not in out
    assert not list(gpugauge.folder.glob("gpugauge-demo-*"))


@pytest.mark.parametrize(
    "spoil, cause", [(Disk.fill, "No space left"), (Disk.make_read_only, "TMPDIR")]
)
def test_an_unusable_temporary_folder_is_named(gpugauge, spoil, cause):
    disk = Disk(gpugauge)
    try:
        spoil(disk)
        said = gpugauge("demo", env={"TMPDIR": str(disk.path)}, status=1).stderr
        assert cause in said and str(disk.path) in said
    finally:
        disk.close()
