"""Made-up ACPI, Grace and Cray meters.

Each function makes the files, and gives the events with which the virtual clock keeps them at the
simulated GPUs' true power.
"""

import random

from program import write_tree
from sysfs import pci_gpu, rapl_zone

# What a Grace CPU draws with its memory, and what the module's regulators lose besides.
GRACE_W, LOSS_W = 70, 10


def follow(path, unit, gpus, watts, window_s=0, fails_s="-"):
    return [(0, "meter", path, unit, gpus, watts, window_s, fails_s)]


def acpi_file(root, watts, interval_ms, number=2, label=None, folder="device"):
    """The folder is the ACPI device's, or "." for the hwmon device's own."""
    files = {"name": "power_meter", "power1_average": f"{round(watts * 1e6):<24}"}
    files |= {"power1_average_interval": interval_ms, "power1_oem_info": label}
    device = root / f"sys/class/hwmon/hwmon{number}" / folder
    write_tree(device, {name: value for name, value in files.items() if value is not None})
    return device / "power1_average"


def acpi(root, rest_w=400, window_s=1, admits_s=None, gpus="0", fails_s="-"):
    """A mean of the whole machine over `window_s`, which says that it is over `admits_s`."""
    path = acpi_file(root, rest_w + 60 * len(gpus), round(1000 * (admits_s or window_s)))
    return follow(path, "microwatts", gpus, rest_w, window_s, fails_s)


def fixed_acpi(root, watts):
    acpi_file(root, watts, 1000)
    return []


BAD_METERS = {
    "0 W": lambda root: fixed_acpi(root, 0),
    "4.29 MW": lambda root: fixed_acpi(root, 0xFFFFFFFF / 1000),
    "300 s mean": lambda root: acpi(root, window_s=300),
    "300 s mean that says 100 ms": lambda root: acpi(root, window_s=300, admits_s=0.1),
    "stuck": lambda root: follow(acpi_file(root, 900, 100), "microwatts", "-", 900),
}


def grace(root, sockets, gpus_each=1, kinds=("Module", "Grace", "CPU", "SysIO"), **options):
    """Socket N holds simulated GPUs N * gpus_each and on. The meters come in no order."""
    meters = [(kind, socket) for socket in range(sockets) for kind in kinds]
    random.Random(sockets).shuffle(meters)
    rest_w = {"Module": GRACE_W + LOSS_W, "Grace": GRACE_W, "CPU": 45, "SysIO": 2}
    events = []
    for number, (kind, socket) in enumerate(meters):
        label = f"{kind} Power Socket {socket}"
        watts = rest_w[kind] + 60 * gpus_each * (kind == "Module")
        path = acpi_file(root, watts, 50, number, label, **options)
        if kind == "Module":
            gpus = "".join(str(socket * gpus_each + gpu) for gpu in range(gpus_each))
            events += follow(path, "microwatts", gpus, rest_w[kind], 0.05)
    return events


def show_on_bus(virtual):
    """Puts the simulated GPUs in sysfs, which shows them even to a job that cannot use them."""
    for gpu in virtual.json("status")["gpus"]:
        pci_gpu(virtual.sysroot, gpu["pci_address"], driver="nvidia")


def cray(root, rest_w, gpus="0"):
    write_tree(root, {"sys/cray/pm_counters/energy": 0})
    return follow(root / "sys/cray/pm_counters/energy", "joules", gpus, rest_w)


def rapl(root, watts, name="package-0", gpus="-"):
    return follow(rapl_zone(root, "intel-rapl:0", name, 0), "microjoules", gpus, watts)
