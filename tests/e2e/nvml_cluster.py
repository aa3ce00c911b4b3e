"""A real Slurm of one node that sets clocks with its own NVML plugin, and has device cgroups."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from cluster import Cluster
from program import UNPACKED, wait_until
from users import PROGRAMS

CONTROLLERS = "freezer", "devices"
PLUGINS = "usr/lib/x86_64-linux-gnu/slurm-wlm"

# No driver has the major number 60, which is kept for experiments.
SETUP = """
mkdir /mnt/dev /mnt/cgroup /mnt/cgroup/freezer /mnt/cgroup/devices /mnt/lib
mount --bind "$1" /mnt/cgroup/freezer
mount --bind "$2" /mnt/cgroup/devices
cp "$3" /mnt/lib
ln -s /mnt/build/sim/libnvidia-ml.so.1 /mnt/lib/libnvidia-ml.so
mount -t tmpfs -o mode=755 none /mnt/dev
cd /mnt/dev
for name in null zero random urandom tty fd stdin stdout stderr; do cp -a /dev/$name .; done
for gpu in 0 1 2 3; do mknod -m 666 nvidia$gpu c 60 $gpu; done
mount --move /mnt/dev /dev
"""

TASK_PROLOG = """#!/bin/sh
for gpu in 0 1 2 3; do [ ! -r /dev/nvidia$gpu ] || visible=$visible,$gpu; done
echo "export GPUGAUGE_SIM_VISIBLE=${visible#,}"
"""


def own_cgroup(controller):
    """A new one, inside the one that we are in."""
    ours = re.search(rf":{controller}:/(.*)", Path("/proc/self/cgroup").read_text())
    if not ours:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs version 1 of cgroups")
    folder = tempfile.mkdtemp(prefix="gpugauge-", dir=Path("/sys/fs/cgroup", controller, ours[1]))
    os.chmod(folder, 0o755)
    return folder


def remove_cgroup(top):
    with suppress(OSError):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    return not os.path.exists(top)


class NvmlCluster(Cluster):
    def __init__(self, gpugauge):
        self.plugin, self.cgroups = UNPACKED / PLUGINS / "gpu_nvml.so", []
        if not self.plugin.exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop("run scripts/unpack-package slurm-wlm-nvml-plugin")
        gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
        gpugauge.env["GPUGAUGE_SIM"] = str(gpugauge.folder / "slurm/n1.sim")
        conf = f"TaskPlugin=task/cgroup\nPluginDir=/{PLUGINS}:/mnt/lib\n"
        super().__init__(gpugauge, conf, users=True, nodes=("n1",))

    def write_files(self, extra_conf, sim):
        super().write_files(extra_conf, sim)
        conf = self.folder / "slurm.conf"
        conf.write_text(conf.read_text().replace("/pgid", "/cgroup").replace("gpu:h100:", "gpu:"))
        (self.folder / "gres.conf").write_text("AutoDetect=nvml\n")
        (self.folder / "cgroup.conf").write_text(
            "CgroupPlugin=cgroup/v1\nCgroupMountpoint=/mnt/cgroup\nConstrainDevices=yes\n"
        )
        (self.folder / "task-prolog").write_text(TASK_PROLOG)

    def start_daemons(self, nodes):
        for controller in CONTROLLERS:
            self.cgroups.append(own_cgroup(controller))
        self("sh", "-ec", SETUP, "sh", *self.cgroups, self.plugin)
        usual = self.env
        self.env = {**usual, "LD_PRELOAD": f"{PROGRAMS}/tests/shim/libdevice-cgroup.so"}
        self.env["LD_LIBRARY_PATH"] += ":/mnt/lib"
        super().start_daemons(nodes)
        self.env = usual

    def occupy(self, gpus):
        """Gives the first GPUs to another job, so that the next job's begin after them."""
        if gpus:
            self("sbatch", f"--gres=gpu:{gpus}", "-o", "/dev/null", "--wrap", "sleep 600")

    def close(self):
        super().close()
        for folder in self.cgroups:
            wait_until(lambda: remove_cgroup(folder))
