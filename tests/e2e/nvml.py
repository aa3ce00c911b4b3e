"""Calls the simulated driver through ctypes, with layouts written apart from its own."""

import ctypes
import shutil
import struct
from ctypes import byref, c_uint, c_uint64, c_void_p, create_string_buffer


class Gpu:
    """A handle. Calls are named without their prefix, nvmlDevice."""

    def __init__(self, library, index=0):
        self.library = library
        self.handle = c_void_p()
        self.status = library.nvmlDeviceGetHandleByIndex_v2(index, byref(self.handle))

    def call(self, name, *args):
        return self.library[f"nvmlDevice{name}"](self.handle, *args)

    def get(self, name, *args, kind=c_uint):
        value = kind()
        assert self.call(name, *args, byref(value)) == 0
        return value.value

    def unpack(self, name, layout, *start):
        buffer = create_string_buffer(struct.pack(f"{len(start)}I", *start), 128)
        assert self.call(name, buffer) == 0
        return struct.unpack_from(layout, buffer)

    def text(self, name):
        buffer = create_string_buffer(96)
        assert self.call(name, buffer, 96) == 0
        return buffer.value.decode()

    def watts(self, *ids, scope=0):
        """Power fields from a single call; None where unsupported."""
        buffer = create_string_buffer(b"".join(struct.pack("II32x", id, scope) for id in ids))
        assert self.call("GetFieldValues", len(ids), buffer) == 0
        fields = struct.iter_unpack("28xII4x", buffer.raw[:-1])
        return [None if status else mw / 1000 for status, mw in fields]

    def energy_j(self):
        return self.get("GetTotalEnergyConsumption", kind=c_uint64) / 1000

    def processes(self, name="GetComputeRunningProcesses_v3", size=24):
        buffer, count = create_string_buffer(300 * size), c_uint(300)
        assert self.call(name, byref(count), buffer) == 0
        return [struct.unpack_from("IQ", buffer, i * size) for i in range(count.value)]


def loader(sim, monkeypatch):
    """Makes a machine and loads its library: a copy, since a loaded one keeps its machine."""

    def load(*settings, driver=None, status=0):
        sim.init("permission=anyone", *settings, driver=driver)
        monkeypatch.setenv("GPUGAUGE_SIM", sim.program.env["GPUGAUGE_SIM"])
        source = f"{sim.program.env['LD_LIBRARY_PATH']}/libnvidia-ml.so.1"
        library = ctypes.CDLL(shutil.copy(source, sim.program.folder / "nvml.so"))
        assert library.nvmlInit_v2() == status
        return library

    return load
