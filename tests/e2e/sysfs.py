"""Made-up /sys and /proc trees for AMD and Intel GPUs and host meters."""

import struct
import threading
import time
from contextlib import contextmanager

from program import write_tree

MIB = 1 << 20
RAPL_RANGE_UJ = 262143328850


def amd_card(root, number=1, slot="0000:03:00.0", driver="amdgpu", **changes):
    """A card, whose files `changes` replace or (None) leave out. Gives its folder."""
    files = {
        "uevent": f"DRIVER={driver}\nPCI_ID=1002:67DF\nPCI_SLOT_NAME={slot}",
        "revision": "0xe7",
        "gpu_busy_percent": 40,
        "mem_busy_percent": 7,
        "mem_info_vram_used": 512 * MIB,
        "mem_info_vram_total": 8192 * MIB,
        "mem_info_gtt_used": 64 * MIB,
        "mem_info_gtt_total": 4096 * MIB,
        "runtime_status": "active",
        "power1_average": 100_000_000,
        "power1_cap": 150_000_000,
        "temp1_input": 55_000,
        "temp1_label": "edge",
        "freq1_input": 2_500_000_000,
        "freq2_input": 1_750_000_000,
        "fan1_input": 900,
        "pwm1": 51,
        **changes,
    }
    device = root / f"sys/class/drm/card{number}/device"
    write_tree(device, {place(name): value for name, value in files.items() if value is not None})
    return device


def place(name):
    if name == "runtime_status":
        return "power/runtime_status"
    in_hwmon = name.startswith(("power1", "temp", "freq", "fan", "pwm"))
    return f"hwmon/hwmon4/{name}" if in_hwmon else name


def gpu_metrics(revision=(1, 3), size=120, **fields):
    """Unfilled but for `fields`, each of which is (offset, struct format, value)."""
    data = bytearray(b"\xff" * size)
    struct.pack_into("<HBB", data, 0, size, *revision)
    for offset, form, value in fields.values():
        struct.pack_into(f"<{form}", data, offset, value)
    return bytes(data)


def process(root, pid, name, uid=0, **fdinfo):
    """`fdinfo` maps fd3, fd4... to their text."""
    files = {"cmdline": f"{name}\0--flag\0".encode(), "status": f"Name:\tx\nUid:\t{uid}\t0\t0\t0"}
    files.update({f"fdinfo/{fd[2:]}": text for fd, text in fdinfo.items()})
    write_tree(root / f"proc/{pid}", files)


def drm_client(client, kib, slot="0000:03:00.0", engine="gfx"):
    return (
        f"pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{client}\ndrm-pdev:\t{slot}\n"
        f"drm-memory-vram:\t{kib} KiB\ndrm-resident-vram:\t{kib} KiB\ndrm-memory-gtt: \t9000 KiB\n"
        f"drm-engine-{engine}:\t12345 ns"
    )


def intel_card(root, driver, number=0, slot="0000:04:00.0", hwmon=None, **changes):
    """`hwmon` has the sensors' files, and `changes` the rest. Gives the folder cardN."""
    xe = driver == "xe"
    clocks = "device/tile0/gt0/freq0/{}_freq" if xe else "gt_{}_freq_mhz"
    throttle = "device/tile0/gt0/freq0/throttle/" if xe else "gt/gt0/throttle_"
    reasons = changes.get("reasons", ())
    files = {
        "device/uevent": f"DRIVER={driver}\nPCI_ID=8086:56A0\nPCI_SLOT_NAME={slot}",
        "device/power/runtime_status": changes.get("runtime_status", "active"),
        clocks.format("act"): changes.get("clock", 2100),
        throttle + ("status" if xe else "reason_status"): int(bool(reasons)),
        **{f"{throttle}reason_{name}": 1 for name in reasons},
        **{f"device/hwmon/hwmon3/{name}": value for name, value in (hwmon or {}).items()},
    }
    card = root / f"sys/class/drm/card{number}"
    write_tree(card, files)
    return card


def intel_client(driver, client, slot="0000:04:00.0", **keys):
    """`keys` are such as resident_vram0="2 MiB"."""
    keys = {"driver": driver, "client_id": client, "pdev": slot, **keys}
    return "\n".join(f"drm-{key.replace('_', '-')}:\t{value}" for key, value in keys.items())


def show_all_processes(root):
    """As root sees /proc outside a container."""
    write_tree(root, {"proc/2/comm": "kthreadd", "proc/2/fd/.keep": ""})


@contextmanager
def counting(root, files_at):
    """Keeps writing files_at(seconds so far), as the hardware would. No text may grow shorter."""
    done, start = threading.Event(), time.monotonic()
    write_tree(root, files_at(0))

    def keep_writing():
        while not done.wait(0.002):
            write_tree(root, files_at(time.monotonic() - start))

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()


def rapl_zone(root, zone, name, energy_uj, range_uj=RAPL_RANGE_UJ):
    """Gives the counter's file."""
    folder = root / "sys/class/powercap" / zone
    files = {"name": name, "energy_uj": energy_uj, "max_energy_range_uj": range_uj}
    write_tree(folder, {name: value for name, value in files.items() if value is not None})
    return folder / "energy_uj"


def pci_gpu(root, slot, vendor="0x10de", driver=None, runtime_status="active"):
    folder = root / "sys/bus/pci/devices" / slot
    files = {"vendor": vendor, "device": "0x20b0", "class": "0x030200"}
    write_tree(folder, {**files, "power/runtime_status": runtime_status})
    if driver:
        (folder / "driver").symlink_to(f"../../drivers/{driver}")
    return folder


def writing(values):
    """A job that puts {file: text} in place, as the hardware would."""
    script = "".join(f"printf '%-40s' '{text}' 1<> '{path}'; " for path, text in values.items())
    return ["--", "sh", "-c", f"sleep 0.05; {script}"]
