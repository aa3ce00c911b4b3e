#!/usr/bin/env python3
"""CPU and memory of `top` beside nvtop: 8 busy GPUs at 1 Hz. Then the replay of a million rows."""

import os
import pty
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common import GPUGAUGE, SIM, simulate
from monitor import cpu_s, status_mib

ROUNDS = 3
WINDOW_S = 10
SIZES = [(80, 24), (200, 60)]


@contextmanager
def in_terminal(argv: list[str], size: tuple[int, int], home: Path) -> Iterator[tuple[int, int]]:
    """Gives the process's id and the terminal's other end."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size[::-1])
    env = {**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "HOME": str(home)}
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        try:
            yield process.pid, ours
        finally:
            process.kill()
            os.close(ours)


def drain(terminal: int, seconds: float) -> bytes:
    output, end = b"", time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            output += os.read(terminal, 65536)
    return output


def steady_cost(argv: list[str], size: tuple[int, int], home: Path) -> tuple[float, float]:
    """Percent of a core once started, and peak MiB."""
    with in_terminal(argv, size, home) as (pid, terminal):
        assert b"Simulated" in drain(terminal, 2), f"{argv[0]} does not show the simulated GPUs"
        before = cpu_s(pid)
        drain(terminal, WINDOW_S)
        return (cpu_s(pid) - before) / WINDOW_S * 100, status_mib(pid, "VmHWM")


def compare(folder: Path) -> None:
    tools = {"gpugauge": [GPUGAUGE, "top"]}
    if shutil.which("nvtop"):
        tools["nvtop"] = ["nvtop", "--delay", "10"]
    else:
        print("nvtop is not on PATH; it is in Debian's contrib", file=sys.stderr)
    for size in SIZES:
        rounds = [
            {name: steady_cost(argv, size, folder) for name, argv in tools.items()}
            for _ in range(ROUNDS)
        ]
        for name in tools:
            percent = statistics.median(one[name][0] for one in rounds)
            peak = max(one[name][1] for one in rounds)
            print(f"{size[0]}x{size[1]} {name:9} {percent:.3f}% of a core, {peak:.1f} MiB")


def replay(folder: Path) -> None:
    with open(folder / "log", "w") as log:
        print("timestamp,index,utilization.gpu,memory.used,power.draw,clocks.gr", file=log)
        for row in range(1_000_000):
            print(f"{1767600000 + row // 8},{row % 8},{row % 101},500,{row % 307},1410", file=log)
    start = time.perf_counter()
    with in_terminal([GPUGAUGE, "top", log.name], SIZES[1], folder) as (pid, terminal):
        select.select([terminal], [], [])
        opened_s = time.perf_counter() - start
        os.write(terminal, b"]" * 10)
        assert b"END" in drain(terminal, 2)
        print(f"1M rows open in {opened_s:.2f} s, {status_mib(pid, 'VmHWM'):.1f} MiB")


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        simulate(Path(name), "gpus=8", "noise=5")
        for gpu in range(8):
            argv = [SIM, "work", "--gpu", str(gpu), "--util", str(100 - 9 * gpu), "--seconds=3600"]
            stack.callback(stack.enter_context(subprocess.Popen(argv)).kill)
        compare(Path(name))
        replay(Path(name))


if __name__ == "__main__":
    main()
