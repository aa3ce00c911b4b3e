"""Puts work on a Node of instinct.py, in real time, and keeps the truth about its energy.

A thread plays the hardware. Each GPU runs at its ceiling, or as far under it as its cap requires,
and its files follow. The jobs are bound by memory: they slow down only under KNEE of the top clock.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from instinct import LEAST_MHZ
from program import wait_until
from sysfs import MIB, rapl_zone

KNEE = 0.7
IDLE_W = 90
# What a whole card draws above IDLE_W at its top clock. Part of it does not follow the clock.
BUSY_W, FIXED_SHARE = 440, 0.3
STEP_S = 0.02


@dataclass
class Job:
    """`work_s` is how long it takes at the top clock. `energy_j` is that of its whole cards."""

    pid: int
    devices: list
    work_s: float
    output: int = None
    done_s: float = 0
    time_s: float = 0
    energy_j: float = 0


def busy_share(fraction):
    """Of BUSY_W, at this fraction of the top clock."""
    return FIXED_SHARE + (1 - FIXED_SHARE) * fraction**3


def true_energy_j(work_s, fraction, card_share=1):
    """Of a job on `card_share` of one card, at this fraction of the top clock."""
    return (IDLE_W + BUSY_W * card_share * busy_share(fraction)) * work_s / min(fraction / KNEE, 1)


class Load:
    """A context manager. With `rapl`, the first card's energy is also RAPL's for the package."""

    def __init__(self, node, rapl=False):
        self.node, self.rapl = node, rapl
        self.requests = node.root.parent / "jobs"
        self.running, self.finished = [], []
        self.joules = {gpu.sensor: 5000 for gpu in node.gpus}
        self.watts = dict.fromkeys(self.joules, IDLE_W)
        self.clocks = {}
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self.play)

    def __enter__(self):
        self.requests.mkdir()
        (self.node.root / "proc").symlink_to("/proc")
        self.publish()
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()

    def job(self, work_s, *devices):
        """A command that computes on those of ROCm's devices, and prints "step N" as it goes."""
        fifo = f"{self.requests}/$$_{work_s}_{'_'.join(map(str, devices))}"
        return ["--", "sh", "-c", f"mkfifo {fifo} && exec cat {fifo}"]

    def add_other_user(self, *devices):
        """The system's first process computes there from now on."""
        (self.requests / f"1_inf_{'_'.join(map(str, devices))}").touch()
        wait_until(lambda: self.clocks.keys() >= {self.node.devices[n] for n in devices})

    def play(self):
        last_s = time.monotonic()
        while not self.stop.wait(0.004):
            now_s = time.monotonic()
            self.advance(now_s - last_s)
            last_s = now_s
            self.admit()
            self.publish()

    def admit(self):
        for request in self.requests.iterdir():
            pid, work_s, *numbers = request.name.split("_")
            job = Job(int(pid), [self.node.devices[int(n)] for n in numbers], float(work_s))
            try:
                if request.is_fifo():
                    job.output = os.open(request, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:  # it has yet to open its end
                continue
            request.unlink()
            self.node.compute(job.pid, *map(int, numbers))
            self.running.append(job)

    def advance(self, span_s):
        for sensor, watts in self.watts.items():
            self.joules[sensor] += watts * span_s
        for job in list(self.running):
            slowest = min(self.clocks[device] / device.gpu.top_mhz for device in job.devices)
            steps_before = int(job.done_s / STEP_S)
            job.done_s += span_s * min(slowest / KNEE, 1)
            job.time_s += span_s
            job.energy_j += span_s * sum(self.watts[s] for s in {d.gpu.sensor for d in job.devices})
            if job.output is None:
                continue
            steps = range(steps_before + 1, int(job.done_s / STEP_S) + 1)
            with suppress(OSError):
                os.write(job.output, "".join(f"step {step}\n" for step in steps).encode())
            if job.done_s >= job.work_s or not os.path.exists(f"/proc/{job.pid}"):
                self.running.remove(job)
                self.finished.append(job)
                self.node.leave(job.pid)
                os.close(job.output)

    def settle(self, sensor):
        """Finds the clocks of a card's busy devices, and gives its power."""
        devices = [device for device in self.node.devices if device.gpu.sensor is sensor]
        busy = {device for job in self.running for device in job.devices} & set(devices)
        ceilings = {device: device.gpu.settings()[3] for device in busy}
        cap_w = sensor.settings()[0]
        for limit_mhz in range(sensor.top_mhz, LEAST_MHZ - 1, -10):
            clocks = {device: min(ceilings[device], limit_mhz) for device in busy}
            shares = sum(busy_share(mhz / sensor.top_mhz) for mhz in clocks.values())
            watts = IDLE_W + BUSY_W * shares / len(devices)
            if watts <= cap_w:
                break
        return watts, clocks

    def publish(self):
        clocks = {}
        for sensor in self.watts:
            self.watts[sensor], of_card = self.settle(sensor)
            clocks.update(of_card)
        for gpu in self.node.gpus:
            idle_mhz = 800 if gpu.revision == 3 else 132
            own = [clocks.get(device, idle_mhz) for device in gpu.devices]
            busy = sum(device in clocks for device in gpu.devices)
            gpu.write(
                freq1_input=own[0] * 10**6,
                gpu_busy_percent=100 * busy // len(own),
                mem_info_vram_used=(10 + 900 * busy) * MIB,
            )
            if gpu.sensor is gpu:
                gpu.draw(self.watts[gpu], self.joules[gpu], own)
        if self.rapl:
            microjoules = f"{self.joules[self.node.gpus[0]] * 1e6:<20.0f}"
            rapl_zone(self.node.root, "intel-rapl:0", "package-0", microjoules)
        self.clocks = clocks
