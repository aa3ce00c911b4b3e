"""Made-up sysfs trees of AMD Instinct machines, as the kernel's sources describe them.

mi250x, mi300x and mi300a each give a Node. instinct_load.py puts work on one.
"""

import shutil
import struct
from dataclasses import dataclass, field

from program import write_tree
from sysfs import MIB, amd_card, gpu_metrics, pci_gpu, place, process

KFD = "sys/class/kfd/kfd"
LEVEL = "power_dpm_force_performance_level"
MI250X_BUSES = 0xC1, 0xC6, 0xC9, 0xCE, 0xD1, 0xD6, 0xD9, 0xDE
MODES = {1: "SPX", 2: "DPX", 3: "TPX", 4: "QPX", 6: "CPX", 8: "CPX"}
LEAST_MHZ = 500

# Of each revision of gpu_metrics: its size, and where the energy and the dies' clocks are.
LAYOUTS = {
    3: (120, 24, None),
    4: (288, 24, 240),
    5: (360, 88, 312),
    6: (1664, 16, 264),
    7: (2208, 24, 296),
    8: (3872, 24, 296),
}


def metrics_table(*attributes):
    """gpu_metrics 1.9. An attribute is (id, struct format, values)."""
    body = b""
    for number, form, values in attributes:
        tag = "BbHhIiQq".index(form) << 20 | number << 10 | len(values)
        body += struct.pack(f"<Q{len(values)}{form}", tag, *values)
    return struct.pack("<HBBi", 8 + len(body), 1, 9, len(attributes)) + body


def metrics_file(revision, joules, clocks=()):
    """gpu_metrics 1.`revision`. Dies that `clocks` leaves out are unfilled."""
    count = round(joules * 65536)
    clocks = [*map(round, clocks), *[0xFFFF] * (8 - len(clocks))]
    if revision == 9:
        temperatures = [(number, "H", [45]) for number in range(3)]
        return metrics_table(
            *temperatures,
            (6, "Q", [5300]),
            (7, "Q", [count]),
            (29, "Q", [1] * 8),
            (33, "H", clocks),
        )
    size, energy_at, clocks_at = LAYOUTS[revision]
    fields = {f"c{i}": (clocks_at + 2 * i, "H", mhz) for i, mhz in enumerate(clocks) if clocks_at}
    return gpu_metrics((1, revision), size, energy=(energy_at, "Q", count), **fields)


@dataclass(eq=False)
class Gpu:
    """A PCI device: an MI300, or a die of an MI250X."""

    folder: object
    slot: str
    uuid: str
    top_mhz: int
    revision: int
    power_file: str
    sensor: "Gpu" = None  # the one whose power sensor covers it
    devices: list = field(default_factory=list)

    def path(self, name):
        return self.folder / place(name)

    def write(self, **files):
        """Numbers are padded, so that a reader never meets a shorter file."""
        padded = {n: v if isinstance(v, bytes) else f"{v:<16}" for n, v in files.items()}
        write_tree(self.folder, {place(name): value for name, value in padded.items()})

    def draw(self, watts, joules, clocks=()):
        """Sets its power and its energy counter."""
        metrics = metrics_file(self.revision, joules, clocks)
        self.write(**{self.power_file: round(watts) * 10**6}, gpu_metrics=metrics)

    def settings(self):
        """The cap in W, the level, and the driver's floor, ceiling and determinism."""
        *_, low, high, _, _, determinism = self.path("driver_state").read_text().split()
        cap_w = int(self.path("power1_cap").read_text().split()[0]) / 1e6
        level = self.path(LEVEL).read_text().strip()
        return cap_w, level, int(low), int(high), bool(int(determinism))

    def set_clock(self, level, low=LEAST_MHZ, high=None):
        """As an administrator would have left it. tests/shim/amdgpu_sysfs.c reads the state."""
        form, *_ = self.path("driver_state").read_text().split()
        high = high or self.top_mhz
        determinism = int(level == "perf_determinism")
        state = f"{form} {LEAST_MHZ} {self.top_mhz} {low} {high} 0 0 {determinism}"
        title = "GFXCLK" if form == "mi200-6.1" else "OD_SCLK"
        table = f"{title}:\n0: {low}Mhz\n1: {high}Mhz"
        files = {"driver_state": f"{state:<79}", LEVEL: level, "pp_od_clk_voltage": table}
        write_tree(self.folder, files)


@dataclass(eq=False)
class Device:
    """What ROCm numbers: a die of an MI250X, or a partition of an MI300."""

    gpu: Gpu
    node: int
    gpu_id: int
    uuid: str
    render_node: str


class Node:
    """`gpus` are in gpugauge's order, and `devices` in that of ROCR_VISIBLE_DEVICES."""

    def __init__(self, root):
        self.root, self.gpus, self.devices, self.drm_cards = root, [], [], 0
        cpu = {"gpu_id": 0, "properties": "cpu_cores_count 64\nsimd_count 0\nlocation_id 0"}
        write_tree(root / KFD / "topology/nodes/0", cpu)

    def add_gpu(self, slot, device_id, form, top_mhz, revision, power_file, **files):
        unique_id = f"{0x5A17C0DE00000000 + 0x1100 * (len(self.gpus) + 1):016x}"
        files = {
            **dict.fromkeys(("fan1_input", "pwm1", "power1_average")),
            "uevent": f"DRIVER=amdgpu\nPCI_ID=1002:{device_id:04X}\nPCI_SLOT_NAME={slot}",
            "revision": "0x00",
            "unique_id": unique_id,
            "gpu_busy_percent": 0,
            "mem_busy_percent": 0,
            "mem_info_vram_used": 10 * MIB,
            "mem_info_vram_total": 65520 * MIB,
            "freq1_input": 800_000_000,
            "power1_cap_min": 0,
            "driver_state": form,
            f"drm/card{self.drm_cards}/dev": f"226:{self.drm_cards}",
            f"drm/renderD{128 + self.drm_cards}/dev": f"226:{128 + self.drm_cards}",
            **files,
        }
        folder = amd_card(self.root, self.drm_cards, slot, **files)
        on_bus = pci_gpu(self.root, slot, "0x1002", "amdgpu")
        write_tree(on_bus, {"device": f"{device_id:#x}", "class": "0x038000"})
        gpu = Gpu(folder, slot, f"GPU-{unique_id}", top_mhz, revision, power_file)
        gpu.sensor = gpu
        gpu.set_clock("auto")
        self.gpus.append(gpu)
        return gpu

    def add_device(self, gpu, units, own_uuid=False):
        """The compute driver's node for the next partition. It takes the next DRM card."""
        partition, node, minor = len(gpu.devices), len(self.devices) + 1, 128 + self.drm_cards
        domain, bus = (int(part, 16) for part in gpu.slot.split(":")[:2])
        unique_id = int(gpu.uuid[4:], 16) + (partition + 1) * own_uuid
        device = Device(gpu, node, 1000 + 937 * node, f"GPU-{unique_id:016x}", f"renderD{minor}")
        properties = (
            f"cpu_cores_count 0\nsimd_count {4 * units}\nsimd_per_cu 4\n"
            f"location_id {bus << 8 | partition}\ndomain {domain}\n"
            f"drm_render_minor {minor}\nunique_id {unique_id}"
        )
        files = {"gpu_id": device.gpu_id, "properties": properties}
        write_tree(self.root / KFD / f"topology/nodes/{node}", files)
        gpu.devices.append(device)
        self.devices.append(device)
        self.add_drm_card(platform=partition > 0)

    def add_drm_card(self, platform):
        if platform:
            uevent = f"MODALIAS=platform:amdgpu_xcp_{self.drm_cards}"
            write_tree(self.root, {f"sys/class/drm/card{self.drm_cards}/device/uevent": uevent})
        self.drm_cards += 1

    def compute(self, pid, *devices, uid=None, mib=900):
        """Lists a process on those of ROCm's devices. With `uid` it gets a folder in /proc too."""
        files = {f"vram_{device.gpu_id}": 0 for device in self.devices}
        for queue, device in enumerate(self.devices[number] for number in devices):
            files[f"vram_{device.gpu_id}"] = mib * MIB
            files[f"queues/{queue}/gpuid"] = device.gpu_id
        write_tree(self.root / KFD / f"proc/{pid}", files)
        if uid is not None:
            process(self.root, pid, "solver", uid)

    def leave(self, pid):
        shutil.rmtree(self.root / KFD / f"proc/{pid}")

    def allow_only(self, *devices):
        """As a cgroup does: the other nodes cannot be read, but every card stays in sysfs."""
        for number, device in enumerate(self.devices):
            for name in ("gpu_id", "properties") if number not in devices else ():
                path = self.root / KFD / f"topology/nodes/{device.node}/{name}"
                path.unlink()
                path.mkdir()  # which fails a read even for root

    def show_only(self, *gpus):
        """As some containers do: the other GPUs are not in sysfs at all."""
        for gpu in [gpu for number, gpu in enumerate(self.gpus) if number not in gpus]:
            self.gpus.remove(gpu)
            shutil.rmtree(gpu.folder.parent)
            shutil.rmtree(self.root / "sys/bus/pci/devices" / gpu.slot)
            for device in gpu.devices:
                shutil.rmtree(self.root / KFD / f"topology/nodes/{device.node}")

    def cray(self, accel_j, cpu_j=1000, memory_j=500):
        """Cray's counters. `accel_j` has one figure for each card, with both of its dies."""
        joules = {f"accel{card}_energy": value for card, value in enumerate(accel_j)}
        joules.update(cpu_energy=cpu_j, memory_energy=memory_j)
        joules["energy"] = sum(joules.values())
        files = {name: f"{f'{j:.0f} J 1700061210920464 us':<40}" for name, j in joules.items()}
        write_tree(self.root / "sys/cray/pm_counters", files)


def mi250x(root, cards=1, linux="6.12", serials="shared", cray=False, watts=90):
    """GPUs 2N and 2N + 1 are the dies of card N. `serials` is "shared", None or one a die."""
    node = Node(root)
    if serials == "shared":
        serials = [f"69223100{4100 + die // 2}" for die in range(2 * cards)]
    for die, bus in enumerate(MI250X_BUSES[: 2 * cards]):
        gpu = node.add_gpu(
            f"0000:{bus:02x}:00.0",
            0x7408,
            f"mi200-{linux}",
            1700,
            3,
            "power1_average",
            product_name="AMD INSTINCT MI200 (MCM) OAM",
            serial_number=serials and serials[die],
            power1_cap=0 if die % 2 else 560_000_000,
            power1_cap_max=560_000_000,
            power1_average=0 if linux == "6.1" else None,
            gpu_metrics=metrics_file(3, 0),
        )
        node.add_device(gpu, 110)
        if die % 2:
            gpu.sensor = node.gpus[die - 1]
        else:
            gpu.draw(watts, 5000)
    if cray:
        node.cray([5000] * cards)
    return node


def mi300(root, slots, device_id, name, cap_w, units, partitions, revision, own_uuids, watts):
    node = Node(root)
    for slot in slots:
        gpu = node.add_gpu(
            slot,
            device_id,
            "mi300",
            2100,
            revision,
            "power1_input",
            product_name=name,
            current_compute_partition=MODES[partitions],
            power1_cap=cap_w * 10**6,
            power1_cap_max=cap_w * 10**6,
            temp1_label="junction",
            freq1_input=132_000_000,
        )
        gpu.draw(watts, 5000)
        for _ in range(partitions):
            node.add_device(gpu, units // partitions, own_uuids)
        # The driver makes seven platform devices for each card, whatever its mode.
        for _ in range(8 - partitions):
            node.add_drm_card(platform=True)
    return node


def mi300x(root, cards=2, partitions=8, revision=7, own_uuids=False, watts=140):
    """From ROCm 7 on, each partition has a UUID of its own. Before, all have the card's."""
    slots = [f"0000:{0x05 + 0x21 * card:02x}:00.0" for card in range(cards)]
    name = "AMD Instinct MI300X OAM"
    return mi300(root, slots, 0x74A1, name, 750, 304, partitions, revision, own_uuids, watts)


def mi300a(root, cards=1, partitions=1, revision=5, watts=120):
    """Its sensor covers the socket, with its CPU."""
    slots = [f"{card:04x}:01:00.0" for card in range(cards)]
    return mi300(root, slots, 0x74A0, None, 550, 228, partitions, revision, False, watts)
