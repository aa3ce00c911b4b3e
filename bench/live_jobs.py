"""The kinds of job on which live tuning is judged, as scripts for `gpugauge-sim job`.

A kind's script is made for a length in seconds at the top clock. Its seed moves the step times,
the sensitivities and the moments of change, so that no tuner can be fitted to one value.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

STEP = "--print 'step {step}/{total}'"
ENDLESS = "--print 'step {step} loss {loss}'"
BARE = "--print 'step {step}'"
BAR = "--bar ''"
LOSS = """--print "{'loss': {loss}, 'learning_rate': 5e-05}" """
REQUEST = "--print 'POST /v1/completions 200'"

# What --progress would be for each kind of output.
BY_STEP = r"step ([0-9]+)"
BY_BAR = r"([0-9]+)/[0-9]+"
BY_REQUEST = "POST"


class Draft:
    """Writes the lines of one script."""

    def __init__(self, seconds: float, seed: str):
        self.seconds = seconds
        self.random = random.Random(seed)
        self.lines: list[str] = []
        self.files: dict[str, str] = {}

    def near(self, value: float, spread: float = 0.15) -> float:
        return round(value * self.random.uniform(1 - spread, 1 + spread), 5)

    def between(self, least: float, most: float) -> float:
        return round(self.random.uniform(least, most), 3)

    def add(self, *words: object) -> None:
        self.lines.append(" ".join(map(str, words)))

    def work(self, seconds: float, step_s: float, fixed: float, *more: object) -> None:
        steps = max(round(seconds / step_s), 1)
        self.add("work --steps", steps, "--step-time", step_s, "--fixed", fixed, *more)

    def repeat(self, round_s: float) -> None:
        """Begins a repeat that fills the job."""
        self.add("repeat", max(round(self.seconds / round_s), 1))

    def usual(self) -> float:
        """The part of a training step that ignores the clock."""
        return self.between(0.5, 0.75)


@dataclass(frozen=True)
class Kind:
    name: str
    about: str
    write: Callable[[Draft], None]
    gpus: int
    pattern: str
    is_seen: bool  # its output shows the speed of nearly all its work, often enough to act on
    is_server: bool

    def draft(self, seconds: float, seed: int) -> Draft:
        draft = Draft(seconds, f"{self.name} {seed}")
        self.write(draft)
        return draft


KINDS: dict[str, Kind] = {}
Writer = Callable[[Draft], None]


def kind(
    gpus: int = 1, pattern: str = BY_STEP, is_seen: bool = True, is_server: bool = False
) -> Callable[[Writer], Writer]:
    def register(write: Writer) -> Writer:
        name, about = write.__name__.replace("_", "-"), write.__doc__ or ""
        KINDS[name] = Kind(name, about, write, gpus, pattern, is_seen, is_server)
        return write

    return register


# One phase.


@kind()
def steady(job: Draft) -> None:
    """Steps of 0.1 s that never vary"""
    job.work(job.seconds, 0.1, 0.6, STEP)


@kind()
def fast_steps(job: Draft) -> None:
    """Steps of 10 ms, each with a line"""
    job.work(job.seconds, job.near(0.01), job.usual(), "--scatter 3", STEP)


@kind()
def slow_steps(job: Draft) -> None:
    """Steps of 3 s, with no total"""
    job.work(job.seconds, job.near(3), job.usual(), "--scatter 1", ENDLESS)


@kind(pattern=r"iteration +([0-9]+)")
def very_slow_steps(job: Draft) -> None:
    """Steps of 15 s, logged as Megatron does"""
    line = "' [2026-03-02 10:00:00] iteration {step}/ {total} | lm loss: {loss}E+00 |'"
    job.work(job.seconds, job.near(15, 0.05), job.usual(), "--scatter 0.5 --print", line)


@kind()
def memory_bound(job: Draft) -> None:
    """Hardly follows the clock"""
    job.work(job.seconds, job.near(0.2), job.between(0.9, 0.98), "--load 70 --scatter 1", STEP)


@kind()
def compute_bound(job: Draft) -> None:
    """Follows the clock almost fully"""
    job.work(job.seconds, job.near(0.3), job.between(0, 0.15), "--scatter 1", STEP)


@kind()
def power_capped(job: Draft) -> None:
    """Runs into the default cap"""
    load = f"--load {job.near(160, 0.08)}"
    job.work(job.seconds, job.near(0.25), job.between(0.3, 0.6), load, "--scatter 1", STEP)


@kind()
def knee(job: Draft) -> None:
    """A curve that is flat down to some clock, and steep below"""
    knee_mhz = job.between(1000, 1300)
    rows = [
        f"{mhz},{max(knee_mhz / mhz, 1) + 0.01 * (1 - mhz / 3200)},{90 + 0.075 * mhz}"
        for mhz in range(200, 3201, 25)
    ]
    job.files["curve.csv"] = "\n".join(["clock_mhz,time_s,power_w", *rows, ""])
    job.work(job.seconds, job.near(0.15), 0, "--curve curve.csv --scatter 2", STEP)


@kind()
def input_bound(job: Draft) -> None:
    """The GPU idles for a third of each step, with no total"""
    step_s = job.near(0.2)
    job.work(job.seconds / 1.5, step_s, job.usual(), "--gap", step_s / 2, "--scatter 3", ENDLESS)


@kind()
def bare_steps(job: Draft) -> None:
    """The same, and nothing in its lines says that it is a training"""
    step_s = job.near(0.2)
    job.work(job.seconds / 1.5, step_s, job.usual(), "--gap", step_s / 2, "--scatter 3", BARE)


@kind()
def sparse_log(job: Draft) -> None:
    """A line for every 50 steps of 0.1 s"""
    job.work(job.seconds, job.near(0.1), job.usual(), "--scatter 4 --every 50", STEP)


# Noise.


@kind()
def noisy(job: Draft) -> None:
    """Steps scatter by 15%"""
    job.work(job.seconds, job.near(0.15), job.usual(), "--scatter 15", STEP)


@kind()
def wandering(job: Draft) -> None:
    """Steps scatter by 4%, and stay slow or fast for about 10 s"""
    job.work(job.seconds, job.near(0.2), job.usual(), "--scatter 4 --correlation 0.98", STEP)


@kind()
def erratic(job: Draft) -> None:
    """Steps scatter by 45%, and are like those just before"""
    job.work(job.seconds, job.near(0.15), job.usual(), "--scatter 45 --correlation 0.6", STEP)


@kind()
def stalls(job: Draft) -> None:
    """One step in 100 stalls, with a heavy tail"""
    job.work(job.seconds, job.near(0.1), job.usual(), "--scatter 3 --stalls 1", STEP)


@kind()
def long_steps(job: Draft) -> None:
    """Every 20th step takes six times as long"""
    more = "--scatter 2 --long-every 20 --long-factor 6"
    job.work(job.seconds / 1.25, job.near(0.2), job.usual(), more, STEP)


@kind()
def drift(job: Draft) -> None:
    """Steps grow or shrink by a quarter over the job"""
    more = f"--scatter 2 --drift {job.random.choice([-25, 25])}"
    job.work(job.seconds, job.near(0.25), job.usual(), more, STEP)


# Changes.


@kind()
def change(job: Draft) -> None:
    """Becomes bound by the clock, with the same speed at the top"""
    first_s, step_s = job.seconds * job.between(0.2, 0.5), job.near(0.1)
    job.work(first_s, step_s, 0.6, "--scatter 1", STEP)
    job.work(job.seconds - first_s, step_s, 0.1, "--scatter 1", STEP)


@kind()
def hidden_change(job: Draft) -> None:
    """Becomes bound by the clock, with the same power and speed at the held clock"""
    first_s, step_s = job.seconds * job.between(0.2, 0.5), job.near(0.2)
    job.work(first_s, step_s, 0.8, "--scatter 1", STEP)
    # At 80% of the top clock the first part is 5% slower, and the second 20%.
    job.work(job.seconds - first_s, round(step_s * 1.05 / 1.2, 5), 0.2, "--scatter 1", STEP)


@kind()
def ramp(job: Draft) -> None:
    """Becomes bound by the clock little by little"""
    step_s = job.near(0.2)
    for part in range(30):
        job.work(job.seconds / 30, step_s, round(0.9 - part / 40, 3), "--scatter 2", STEP)


@kind()
def eases(job: Draft) -> None:
    """Becomes bound by memory"""
    first_s = job.seconds * job.between(0.2, 0.5)
    job.work(first_s, job.near(0.15), 0.15, "--scatter 2", STEP)
    job.work(job.seconds - first_s, job.near(0.25), 0.9, "--load 80 --scatter 2", STEP)


def alternate(job: Draft, phase_s: float) -> None:
    first_s, second_s = job.near(phase_s), job.near(phase_s)
    job.repeat(first_s + second_s)
    job.work(first_s, job.near(0.1), 0.9, "--load 75 --scatter 2", STEP)
    job.work(second_s, job.near(0.16), 0.2, "--scatter 2", STEP)
    job.add("end")


@kind()
def phases_3s(job: Draft) -> None:
    """Bound by memory and by the clock in turn, for 3 s each"""
    alternate(job, 3)


@kind()
def phases_20s(job: Draft) -> None:
    """The same for 20 s each"""
    alternate(job, 20)


@kind()
def phases_2min(job: Draft) -> None:
    """The same for 2 min each"""
    alternate(job, 120)


@kind(is_seen=False)
def silent_bursts(job: Draft) -> None:
    """After each 2 s of steps, 0.5 s of silent work that is bound by the clock"""
    steps_s, silent_s = job.near(2), job.near(0.5)
    job.repeat(steps_s + silent_s)
    job.work(steps_s, 0.1, 0.95, "--restart", STEP)
    job.work(silent_s, silent_s, 0)
    job.add("end")


@kind(is_seen=False)
def silent_evaluation(job: Draft) -> None:
    """After each minute of steps, 20 s of silent work that is bound by the clock"""
    steps_s, silent_s = job.near(60), job.near(20)
    job.repeat(steps_s + silent_s)
    job.work(steps_s, job.near(0.2), 0.85, "--scatter 2", STEP)
    job.work(silent_s, 1, 0.05)
    job.add("end")


@kind(is_seen=False)
def silent_ending(job: Draft) -> None:
    """The last third is silent, and bound by the clock"""
    job.work(job.seconds * 2 / 3, job.near(0.2), 0.85, "--scatter 2", STEP)
    job.work(job.seconds / 3, 1, 0.05)


@kind(is_seen=False)
def silent(job: Draft) -> None:
    """Prints nothing"""
    job.work(job.seconds, 1, job.usual())


@kind()
def checkpoints(job: Draft) -> None:
    """Idles for 6 s after each minute"""
    steps_s, pause_s = job.near(60), job.near(6)
    job.repeat(steps_s + pause_s)
    job.work(steps_s, job.near(0.3), job.usual(), "--scatter 2", STEP)
    job.add("idle", pause_s, "--print 'Saving a checkpoint to out/part-{round}'")
    job.add("end")


@kind()
def long_startup(job: Draft) -> None:
    """Loads and compiles for 90 s, and its first steps are slow"""
    job.add("idle", job.near(30), "--print 'Loaded 1281167 samples'")
    job.work(job.near(60), 1, 0.9, "--util 10 --load 50")
    step_s, fixed = job.near(0.2), job.usual()
    job.work(15 * step_s, 5 * step_s, 0.9, "--util 40", STEP)
    job.work(job.seconds - 93, step_s, fixed, "--scatter 2", STEP)


@kind()
def ends_early(job: Draft) -> None:
    """Stops at a fifth of the total that it prints"""
    step_s = job.near(0.2)
    total = f"--total {round(5 * job.seconds / step_s)}"
    job.work(job.seconds, step_s, job.usual(), "--scatter 2", total, STEP)


# Bars.


@kind(pattern=BY_BAR)
def tqdm(job: Draft) -> None:
    """A tqdm bar, with a line of loss for every ten steps of 0.25 s"""
    job.work(job.seconds, job.near(0.25), 0.6, BAR, LOSS, "--every 10 --stderr")


@kind(pattern=BY_BAR)
def tqdm_fast(job: Draft) -> None:
    """A tqdm bar that is drawn for only some of its steps of 30 ms"""
    job.work(job.seconds, job.near(0.03), job.usual(), "--scatter 5", BAR)


@kind(pattern=BY_BAR)
def tqdm_nested(job: Draft) -> None:
    """A bar of epochs, with a bar of batches under it"""
    epoch_s = job.near(40)
    job.add("show --counter epoch --bar Epochs")
    job.repeat(epoch_s)
    job.work(epoch_s, job.near(0.12), job.usual(), "--scatter 3 --bar Batches --nested --restart")
    job.add("count --counter epoch --bar Epochs")
    job.add("end")


@kind(pattern=BY_BAR)
def validation(job: Draft) -> None:
    """A bar for each epoch, then one for validation, which is bound by the clock"""
    train_s, check_s = job.near(50), job.near(10)
    job.repeat(train_s + check_s)
    job.work(train_s, job.near(0.2), 0.75, "--scatter 3 --bar 'Epoch {round}' --restart")
    more = "--load 90 --scatter 3 --counter check --bar Validation --restart"
    job.work(check_s, job.near(0.06), 0.25, more)
    job.add("end")


@kind(pattern=BY_BAR)
def two_bars(job: Draft) -> None:
    """Bars of rollouts and of updates in turn, for 8 s and 4 s"""
    rollout_s, update_s = job.near(8), job.near(4)
    job.repeat(rollout_s + update_s)
    job.work(rollout_s, job.near(0.05), 0.9, "--load 60 --scatter 5 --bar Rollout --restart")
    job.work(update_s, job.near(0.2), 0.2, "--scatter 2 --counter update --bar Update --restart")
    job.add("end")


@kind(gpus=2, pattern=BY_BAR, is_seen=False)
def unrelated_bar(job: Draft) -> None:
    """Silent work that is bound by the clock, beside a bar that has nothing to do with it"""
    job.work(job.seconds, job.near(0.2), job.between(0.1, 0.4), "--gpu 0 --scatter 2")
    job.add("worker --gpu 1")
    job.work(job.seconds - 1, job.near(0.5), 1, "--util 0 --bar Waiting")


# Several GPUs.


@kind(gpus=2)
def second_gpu(job: Draft) -> None:
    """Two workers that print alike; the second starts 0.3 s later"""
    job.work(job.seconds, 0.1, 0.6, "--gpu 0", STEP)
    job.add("worker --gpu 1")
    job.add("idle", job.near(0.3))
    job.work(job.seconds, 0.1, 0.6, STEP)


@kind(gpus=2)
def two_counters(job: Draft) -> None:
    """Two workers that print alike, and hold their GPUs idle for 2 s and 2.3 s first"""
    for gpu, startup_s in enumerate([2, job.near(2.3, 0.05)]):
        job.add("worker --gpu", gpu)
        job.work(job.seconds - startup_s, 0.1, 0.6, "--scatter 1 --startup", startup_s, STEP)


@kind(gpus=2)
def unlike_workers(job: Draft) -> None:
    """Two labelled workers of the same length: one bound by memory, and one by the clock"""
    for gpu, (step_s, fixed) in enumerate([(0.1, 0.9), (0.35, 0.3)]):
        job.add("worker --gpu", gpu, "--print '[rank{rank}]: step {step}/{total}'")
        job.work(job.seconds, job.near(step_s), fixed, "--scatter 2")


@kind(gpus=2)
def late_worker(job: Draft) -> None:
    """A second labelled worker, more bound by the clock, starts a third of the way in"""
    line = "--scatter 2 --print 'worker {rank}: step {step}/{total}'"
    late_s = job.near(job.seconds / 3)
    job.work(job.seconds, job.near(0.2), 0.75, "--gpu 0", line)
    job.add("worker --gpu 1")
    job.add("idle", late_s)
    job.work(job.seconds - late_s, job.near(0.2), 0.4, line)


@kind(gpus=2, is_seen=False)
def silent_worker(job: Draft) -> None:
    """Of two workers, the one that is more bound by the clock prints nothing"""
    job.work(job.seconds, job.near(0.2), job.between(0.8, 0.95), "--gpu 0 --scatter 2", STEP)
    job.add("worker --gpu 1")
    job.work(job.seconds, job.near(0.2), job.between(0.1, 0.4), "--scatter 2")


@kind(gpus=4, pattern=BY_BAR)
def late_ranks(job: Draft) -> None:
    """One rank loads shards under a bar, then four GPUs train in lockstep"""
    more = "--util 20 --load 40 --counter shards --bar 'Loading shards' --restart"
    job.work(1.6, 0.4, 0.6, "--gpu 0", more)
    job.work(job.seconds, job.near(0.1), 0.6, "--gpu 0,1,2,3 --scatter 1", BAR)


@kind(gpus=2)
def ranks_labelled(job: Draft) -> None:
    """Two GPUs in lockstep, each printing every step with its rank"""
    line = "--print '{rank}: step {step} loss {loss}'"
    job.work(job.seconds, job.near(0.4), job.usual(), "--gpu 0,1 --scatter 2", line)


@kind(gpus=3)
def ranks_unlabelled(job: Draft) -> None:
    """Three GPUs in lockstep, each printing the same line"""
    line = "--print '{each}step {step}/{total}'"
    job.work(job.seconds, job.near(0.3), job.usual(), "--gpu 0,1,2 --scatter 2", line)


# Servers.


@kind(pattern=BY_REQUEST, is_server=True)
def server(job: Draft) -> None:
    """Two like requests a second, which keep the GPU half busy"""
    job.work(job.seconds / 2, 0.25, 0.4, "--pace 0.5", REQUEST)


@kind(is_server=True)
def server_steps(job: Draft) -> None:
    """Five requests a second, each logged as a step"""
    job.work(job.seconds * 0.6, 0.12, job.usual(), "--pace 0.2 --scatter 3", BARE)


@kind(pattern="", is_seen=False, is_server=True)
def silent_server(job: Draft) -> None:
    """Five requests a second, and no output"""
    job.work(job.seconds * 0.6, 0.12, job.usual(), "--pace 0.2 --scatter 3")


@kind(pattern=BY_REQUEST, is_server=True)
def server_random(job: Draft) -> None:
    """Eight requests a second, at random times and of sizes that scatter by 40%"""
    more = "--pace 0.125 --random-arrivals --scatter 40"
    job.work(job.seconds * 0.48, 0.06, job.usual(), more, REQUEST)


@kind(pattern=BY_REQUEST, is_server=True)
def server_rush(job: Draft) -> None:
    """Random requests that keep the GPU 20% and 80% busy in turn"""
    spell_s, fixed = job.near(75), job.usual()
    job.repeat(2 * spell_s)
    for busy in (0.2, 0.8):
        more = f"--pace {0.05 / busy} --random-arrivals --scatter 20"
        job.work(spell_s * busy, 0.05, fixed, more, REQUEST)
    job.add("end")
