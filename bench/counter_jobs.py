"""Jobs that print nothing, made of recorded programs, and the cases in which they are tuned."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import live_run
from counter_traces import trace
from live_jobs import Draft, Kind

PROGRAMS = "bfs bplustree fft ge histo hotspot lavamd lbm mriq nw srad tpacf".split()

# The tuner's constants are chosen on the first half alone.
HALVES = {"chosen": PROGRAMS[0::2], "held-out": PROGRAMS[1::2]}

# The recorded A100 draws up to 425 W.
A100 = ["model=a100", "cap-max=500", "cap-default=500", "cap=500"]
MODELS = {"gpm": [*A100, "gpm=ok"], "memory": A100}


def half_of(program: str) -> str:
    return next(name for name, programs in HALVES.items() if program in programs)


def replay(job: Draft, program: str, seconds: float, *more: object) -> None:
    job.add("work --trace", shlex.quote(str(trace(program))), f"--seconds {seconds:.3f}", *more)


def partner(job: Draft, program: str) -> str:
    return job.random.choice([other for other in HALVES[half_of(program)] if other != program])


def alone(program: str, job: Draft) -> None:
    """The program, over and over"""
    replay(job, program, job.seconds)


def once(program: str, job: Draft) -> None:
    """The program, and from a quarter to three quarters of the way another of its half"""
    first_s = job.seconds * job.between(0.25, 0.75)
    replay(job, program, first_s)
    replay(job, partner(job, program), job.seconds - first_s)


def recurring(program: str, job: Draft) -> None:
    """The program and another of its half in turn, each for 20 to 120 s"""
    first_s, second_s = job.between(20, 120), job.between(20, 120)
    job.repeat(first_s + second_s)
    replay(job, program, first_s)
    replay(job, partner(job, program), second_s)
    job.add("end")


def spin(program: str, job: Draft) -> None:
    """Four GPUs in lockstep with unequal parts, which spin for each other and for a network"""
    parts = [100, *(round(job.between(50, 100)) for _ in range(3))]
    job.random.shuffle(parts)
    gap_s = job.between(0, 0.04)
    lockstep = f"--gpu 0,1,2,3 --parts {','.join(map(str, parts))} --gap {gap_s} --spin 45"
    replay(job, program, job.seconds * 0.1 / (0.1 + gap_s), lockstep)


def idle(program: str, job: Draft) -> None:
    """The program for 20 to 90 s at a time, which holds its GPU idle for 5 to 60 s in between"""
    spells = [
        (job.between(20, 90), job.between(5, 60)) for _ in range(1 if job.seconds < 600 else 3)
    ]
    job.repeat(sum(work_s + idle_s for work_s, idle_s in spells))
    for work_s, idle_s in spells:
        replay(job, program, work_s)
        job.add("idle", idle_s)
    job.add("end")


SHAPES: dict[str, Callable[[str, Draft], None]] = {
    write.__name__: write for write in (alone, once, recurring, spin, idle)
}


def make_kind(shape: str, program: str) -> Kind:
    name, write = program if shape == "alone" else f"{shape}-{program}", SHAPES[shape]
    gpus = 4 if write is spin else 1
    return Kind(name, write.__doc__ or "", partial(write, program), gpus, "", False, False)


KINDS = {kind.name: kind for kind in (make_kind(s, p) for s in SHAPES for p in PROGRAMS)}


def shape_of(kind: str) -> str:
    return kind.rpartition("-")[0] or "alone"


def program_of(kind: str) -> str:
    return kind.rpartition("-")[2]


@dataclass(frozen=True)
class Case(live_run.Case):
    """Its model is one of MODELS."""

    limit_pct: int = 5

    def __str__(self) -> str:
        return f"{self.kind}:{self.model}:{self.seconds}:{self.seed}:{self.limit_pct}"

    @staticmethod
    def parse(name: str) -> "Case":
        kind, model, seconds, seed, limit = name.split(":")
        if kind not in KINDS or model not in MODELS:
            raise ValueError(name)
        return Case(kind, model, int(seconds), int(seed), limit_pct=int(limit))

    @property
    def job(self) -> Kind:
        return KINDS[self.kind]

    @property
    def settings(self) -> list[str]:
        return MODELS[self.model]

    @property
    def knobs(self) -> list[str]:
        """The recordings say nothing of what a cap does."""
        return ["clocks"]

    @property
    def flags(self) -> list[str]:
        return ["--batch", "--max-slowdown", str(self.limit_pct)]
