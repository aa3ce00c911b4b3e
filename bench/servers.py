#!/usr/bin/env python3
"""Judges `tune --live --scrape` on simulated servers under a varying load. Run it as root."""

import argparse
import bisect
import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import live_run
from live_jobs import Draft, Kind
from live_report import add_options, lengths, matching, p95, part, print_table, run_all, run_one
from live_run import Json, Outcome

SLOW_FACTOR, MOST_GROWTH = 1.05, 1.75
KINDS: dict[str, Kind] = {}
Writer = Callable[[Draft], None]


def server(write: Writer) -> Writer:
    name = write.__name__.replace("_", "-")
    KINDS[name] = Kind(name, write.__doc__ or "", write, 1, "", True, False)
    return write


def serve(job: Draft, peak_rate: float, step_s: float, fixed: float, *more: object) -> None:
    """The rate of arrivals moves between its peak and a third of that, at random or in waves."""
    levels = [3, 2.5, 1.5, 1, 1.5, 2.5] if job.random.random() < 0.5 else [1, 3, 2, 1, 3, 1, 2, 3]
    turn = job.random.randrange(len(levels))
    rates = [f"{peak_rate * level / 3:.4f}" for level in levels[turn:] + levels[:turn]]
    job.add(
        *("serve --seconds", job.seconds, "--step-time", step_s, "--fixed", fixed, "--scatter 3"),
        *("--rates", ",".join(rates), "--period", job.between(15, 70), *more),
    )


def decoder(job: Draft, peak_rate: float, *more: object) -> None:
    costs = "--token-time", job.near(0.0002), "--prompt-time", job.near(0.00003)
    fixed = job.between(0.7, 0.92)
    serve(job, job.near(peak_rate), job.near(0.015), fixed, "--load 75", *costs, *more)


@server
def vllm(job: Draft) -> None:
    """Continuous batching of 3 to 12 requests, so that the GPU is always busy"""
    decoder(job, 4, "--tokens 150 --prompt 300")


@server
def crowded(job: Draft) -> None:
    """The same with up to 50 requests, which double the time per token"""
    decoder(job, 12, "--tokens 150 --prompt 300 --batch 256")


@server
def bursts(job: Draft) -> None:
    """A crowded server with short answers, whose load changes every few seconds"""
    decoder(job, 45, "--tokens 40 --prompt 100 --batch 256 --period", job.between(4, 10))


@server
def sparse(job: Draft) -> None:
    """So few requests that the GPU is often idle"""
    decoder(job, 0.6, "--tokens 100 --prompt 300")


@server
def sglang(job: Draft) -> None:
    """SGLang's page, and prompts ten times as long as the answers"""
    decoder(job, 4, "--tokens 100 --prompt 1000 --spread 80 --style sglang")


@server
def llama(job: Draft) -> None:
    """llama.cpp's page, which counts tokens when a request ends, with four slots"""
    decoder(job, 0.9, "--tokens 150 --prompt 300 --batch 4 --style llama.cpp")


def in_turn(job: Draft, peak_busy: float, tokens: int, *more: object) -> None:
    step_s = job.near(0.01)
    rate = job.near(peak_busy) / tokens / step_s
    serve(job, rate, step_s, job.usual(), "--batch 1 --count-at-end --tokens", tokens, *more)


@server
def one_at_a_time(job: Draft) -> None:
    """Requests of 0.2 s that wait for one another; the GPU is busy for 20% to 60% of the time"""
    in_turn(job, 0.6, 20, "--spread 40")


@server
def one_long(job: Draft) -> None:
    """The same with requests of 1 s"""
    in_turn(job, 0.6, 100, "--spread 40")


@server
def alike(job: Draft) -> None:
    """Requests that are all of one length and never wait, so that their latency hardly varies"""
    step_s, fixed = job.near(0.02), job.usual()
    serve(job, job.near(9), step_s, fixed, "--tokens 50 --spread 0 --batch 1000")


@server
def whole_batches(job: Draft) -> None:
    """Batches of 0.3 s, which take those that arrived during the one before"""
    costs = "--token-time", job.near(0.0004), "--tokens 20 --spread 0 --batch 32"
    serve(job, job.near(15), job.near(0.012), job.usual(), "--whole-batches --count-at-end", *costs)


@dataclass(frozen=True)
class Case(live_run.Case):
    @staticmethod
    def parse(name: str) -> live_run.Case:
        return Case.parse_among(KINDS, name)

    @property
    def job(self) -> Kind:
        return KINDS[self.kind]

    @property
    def flags(self) -> list[str]:
        return ["--scrape", "http://localhost:8000/metrics"]

    @property
    def is_scraped(self) -> bool:
        return True


def slow_pct(cost: Json, baseline: Json) -> float:
    slow_s = SLOW_FACTOR * baseline["latency_permilles_s"][949]
    return 100 - bisect.bisect(cost["latency_permilles_s"], slow_s) / 10


def growth(run: Outcome) -> float:
    """Of the share of slow requests, in points."""
    return slow_pct(run.truth, run.baseline) - slow_pct(run.baseline, run.baseline)


def figures(runs: Sequence[Outcome]) -> list[str]:
    """The share is that of the mean saving, in the mean of the best fixed clocks' savings."""
    best_pct = statistics.mean(run.best_saved_pct for run in runs)
    return [
        str(len(runs)),
        f"{best_pct:.1f}%",
        f"{100 * statistics.mean(run.saved_pct for run in runs) / best_pct:.0f}%",
        f"{statistics.mean(map(growth, runs)):+.2f}",
        part(runs, lambda run: growth(run) > MOST_GROWTH),
        f"{statistics.mean(run.slowdown_pct for run in runs):.1f}%",
        f"{max(run.slowdown_pct for run in runs):.1f}%",
        p95(run.slowdown_error for run in runs),
        p95(run.saving_error for run in runs),
    ]


def summarise(runs: list[Outcome]) -> None:
    header = ["Server", "Runs", "Best saves", "Share", "Slow requests", f"Over {MOST_GROWTH}"]
    header += ["Slower", "Worst", "Slowdown error", "Saving error"]
    for seconds in sorted({run.case.seconds for run in runs}):
        alike = [run for run in runs if run.case.seconds == seconds]
        groups = {kind: [run for run in alike if run.case.kind == kind] for kind in KINDS}
        groups[f"All, {seconds // 60} min"] = alike
        print_table(header, [[name, *figures(group)] for name, group in groups.items() if group])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-k", "--kinds", type=lambda text: matching(list(KINDS), text), default="*", help="(all)")
    add("-m", "--models", default="a100,h100,rtx4080", help="(%(default)s)")
    add("-l", "--lengths", type=lengths, default="600", help="in seconds (%(default)s)")
    add_options(parser, Case.parse)
    parser.set_defaults(regex=False)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.list:
        print_table(["Kind", "Server"], [[kind.name, kind.about] for kind in KINDS.values()])
    elif options.show or options.rerun:
        run_one(options.rerun or options.show, options)
    else:
        setups = options.kinds, options.models.split(","), options.lengths, options.seeds
        run_all([Case(*setup) for setup in itertools.product(*setups)], options, summarise)


if __name__ == "__main__":
    main()
