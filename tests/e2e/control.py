"""What the tests that change simulated GPUs share."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

SETTINGS = "lock_mhz", "memory_lock_mhz", "cap_w", "persistence", "compute_mode"


def settings(sim, gpu=0):
    truth = sim.truth()["gpus"][gpu]
    return {key: truth[key] for key in SETTINGS}


def calls(sim, gpu=0):
    return {name: n for name, n in sim.truth()["gpus"][gpu]["setter_calls"].items() if n}


def on(sim, *gpus):
    """Names GPUs by UUID, so that no real one can be reached."""
    return "--gpus", ",".join(sim.uuid(gpu) for gpu in gpus or [0])


def unnamed(sim, *gpus):
    """An environment in which the job can see these GPUs and no real one, without --gpus."""
    return {"CUDA_VISIBLE_DEVICES": ",".join(sim.uuid(gpu) for gpu in gpus or [0])}


def journal(gpugauge):
    return [json.loads(path.read_text()) for path in (gpugauge.folder / "state").glob("*.json")]


def processes(gpugauge):
    """{pid: command line} of what this test started, known by its folder in their environment."""
    found = {}
    for folder in Path("/proc").glob("[1-9]*"):
        try:
            if f"={gpugauge.folder}/".encode() in (folder / "environ").read_bytes():
                found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue
    return found


def guardian(gpugauge):
    return [pid for pid, line in processes(gpugauge).items() if "gpugauge-guardian" in line]


def results(gpugauge, columns, where="1"):
    with closing(sqlite3.connect(gpugauge.folder / "gpugauge.db")) as store:
        return store.execute(f"SELECT {columns} FROM results WHERE {where} ORDER BY run").fetchall()
