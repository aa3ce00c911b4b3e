"""Scripted jobs cost what is predicted of them, and print what real programs print."""

import json
import re
import statistics
import subprocess
import sys

import pytest
import sanitizers
from live_jobs import KINDS
from live_run import Case, Run
from program import ROOT, require_root

TWO_WORKERS = """
# A lockstep pair, of which the second GPU joins late, beside a server.
worker --fixed 0.3
work --gpu 0 --startup 0.2 --seconds 0.3 --util 50
repeat 2
  work --gpu 0,1 --steps 10 --step-time 0.03 --scatter 20 --gap 0.01
  idle 0.1
end
worker --gpu 2
idle 0.3
work --steps 10 --step-time 0.03 --pace 0.06 --random-arrivals
"""


def write(program, script):
    (program.folder / "job.txt").write_text(script)


def predict(sim, *more):
    return json.loads(sim("job", "job.txt", "--predict", *more).stdout)


def run_virtually(virtual, *more):
    """Gives the job's truth and its streams, with their carriage returns."""
    job = virtual.sim.argv("job", "job.txt", "--truth", "truth.json", *more)
    with virtual.start("run", "--", *job, text=False) as run:
        out, err = run.communicate()
    assert run.returncode == 0, err
    return json.loads((virtual.folder / "truth.json").read_text()), out.decode(), err.decode()


def assert_alike(truth, cost, tolerance):
    for key in truth:
        if cost[key] is not None:
            slack_s = 0.003 if key.startswith("latency") else 0
            assert truth[key] == pytest.approx(cost[key], rel=tolerance, abs=slack_s), key


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_costs_what_is_predicted(virtual, kind):
    draft = KINDS[kind].draft(100, 1)
    for name, text in {"job.txt": "\n".join(draft.lines), **draft.files}.items():
        (virtual.folder / name).write_text(text)
    machine = "model=a100", f"gpus={KINDS[kind].gpus}"
    costs = predict(virtual.prepare(1, *machine).sim, "--seed", 7)
    (locked,) = (cost for cost in costs["clocks"] if cost["ceiling_mhz"] == 1005)
    (capped,) = (cost for cost in costs["caps"] if cost["cap_w"] == 200)
    assert 60 < costs["baseline"]["time_s"] < 300
    for cost, settings in (
        (costs["baseline"], []),
        (locked, ["lock=210,1005"]),
        (capped, ["cap=200"]),
    ):
        truth, *_ = run_virtually(virtual.prepare(2, *machine, *settings), "--seed", 7)
        assert_alike(truth, cost, 0.001)


@pytest.mark.realtime
def test_real_time_agrees(gpugauge, sim):
    write(gpugauge, TWO_WORKERS)
    sim.init("gpus=3", "context-power=30", "1.cap=200")
    sim("job", "job.txt", "--truth", "truth.json")
    truth = json.loads((gpugauge.folder / "truth.json").read_text())
    cost = predict(sim)["baseline"]
    for key in "time_s", "energy_j", "busy_s":
        assert truth[key] == pytest.approx(cost[key], rel=0.03)
    assert [job["gpus"] for job in sim.truth()["workloads"]] == [[0, 1], [2]]


def test_a_change_acts_within_a_step_and_the_slowest_gpu_decides(virtual):
    write(virtual, "work --gpu 0,1 --steps 2 --step-time 10 --fixed 0")
    events = [(5, "set", "1.lock=705"), (11, "set", "1.lock=none")]
    truth, *_ = run_virtually(virtual.prepare(1, "gpus=2", events=events))
    assert truth["time_s"] == pytest.approx(23, abs=0.01)


def test_a_server_queues_its_requests(virtual):
    write(virtual, "work --steps 100 --step-time 0.5 --pace 0.75 --fixed 0")
    quick, *_ = run_virtually(virtual.prepare(1))
    assert (quick["time_s"], quick["busy_s"], quick["latency_p99_s"]) == pytest.approx(
        (74.75, 50, 0.5), rel=0.001
    )
    slow, *_ = run_virtually(virtual.prepare(1, "lock=705"))
    assert (slow["busy_s"], slow["latency_median_s"]) == pytest.approx((100, 13.25), rel=0.001)


@pytest.mark.parametrize(
    "options, seconds",
    [
        ("--scatter 30", 1000),
        ("--scatter 5 --correlation 0.9", 1000),
        ("--stalls 2", 1056),
        ("--drift -20", 900),
        ("--long-every 10 --long-factor 3", 1200),
        ("--gap 0.005", 1500),
        ("--pace 0.02 --random-arrivals", 2000),
    ],
)
def test_the_mean_of_each_variation(gpugauge, sim, options, seconds):
    write(gpugauge, f"work --steps 100000 --step-time 0.01 {options}")
    assert predict(sim, "--seed", 3)["baseline"]["time_s"] == pytest.approx(seconds, rel=0.01)


@pytest.mark.parametrize("correlation, spread_pct", [(0, 1), (0.9, 4.15)])
def test_seeds_scatter_the_job(gpugauge, sim, correlation, spread_pct):
    write(gpugauge, f"work --steps 100 --step-time 1 --scatter 10 --correlation {correlation}")
    times_s = [predict(sim, "--seed", seed)["baseline"]["time_s"] for seed in [*range(30), 0]]
    assert times_s[0] == times_s[-1]
    assert statistics.stdev(times_s) == pytest.approx(spread_pct, rel=0.35)


def test_lines(gpugauge, sim):
    script = """
    worker --step-time 0.001
    show --print 'begins with {"x": {total}}'
    repeat 2
      work --steps 4 --every 4 --gpu 0,1 --print '{rank}: epoch {round} step {step}/{total}'
      work --steps 9
      work --steps 1 --gpu 0,1 --counter check --restart --total 5 --print '{each}{step}/{total}'
    end
    idle 0 --stderr --print 'loss {loss}'
    """
    write(gpugauge, script)
    done = sim.init("gpus=2")("job", "job.txt")
    assert done.stdout.splitlines() == [
        *['begins with {"x": 8}', "0: epoch 1 step 4/8", "1: epoch 1 step 4/8", "1/5", "1/5"],
        *["0: epoch 2 step 8/8", "1: epoch 2 step 8/8", "1/5", "1/5"],
    ]
    assert re.fullmatch(r"loss \d\.\d{4}\n", done.stderr)


def test_bars_are_written_as_tqdm_writes_them(gpugauge, sim):
    pytest.importorskip("tqdm")
    real = """if True:
    import sys, time
    from tqdm import tqdm
    for _ in tqdm(range(2), "Epochs", miniters=1):
        for step in tqdm(range(2), leave=False, miniters=1):
            time.sleep(0.11)
    with tqdm(total=2, miniters=1) as bar:
        for _ in range(2):
            time.sleep(0.11)
            bar.update()
            tqdm.write("done", file=sys.stderr)
    """
    script = """
    worker --steps 2 --step-time 0.11
    show --counter epoch --bar Epochs
    repeat 2
      work --bar '' --nested --restart
      count --counter epoch --bar Epochs
    end
    """

    def shape(argv, script=""):
        write(gpugauge, script)
        done = subprocess.run(argv, cwd=gpugauge.folder, env=gpugauge.env, capture_output=True)
        return re.sub(r" +|(?<= )\[.*?\]", "", done.stderr.decode())

    job = sim.argv("job", "job.txt")
    ours = shape(job, script)
    ours += shape(job, "work --steps 2 --step-time 0.11 --bar '' --print done --stderr")
    assert ours == shape([sys.executable, "-X", "utf8", "-c", real])


def test_a_bar_is_drawn_ten_times_a_second(virtual):
    write(virtual, "work --steps 1000 --step-time 0.007 --bar Training")
    _, _, err = run_virtually(virtual.prepare(1))
    counts = [int(count) for count in re.findall(r"\rTraining: .*?\| (\d+)/1000 ", err)]
    assert counts == [*range(0, 1000, 15), 1000]


@pytest.mark.parametrize(
    "script, complaint",
    [
        ("", "needs a line that begins with 'work'"),
        ("work\nwrok", "job.txt:2: expected worker"),
        ("idle", "job.txt:1: expected worker"),
        ("idle -1", "job.txt:1: idle"),
        ("work --scatter lots", "--scatter: 'lots' is not a number"),
        ("work --colour red", "--colour"),
        ("work --progress bar", "takes no --progress"),
        ("work --print 'step", "job.txt:1: "),
        ("work --gpu 5", "no GPU '5'"),
        ("work\nworker\nwork", "job.txt:3: GPU 0 is an earlier worker's"),
        ("repeat 2\nwork", "has no end"),
        ("repeat 2\nworker", "has no end"),
        ("work\nend", "no repeat to end"),
        ("repeat 0\nwork\nend", "job.txt:1: repeat"),
        ("repeat 2\n" * 9, "at most 8 deep"),
        ("repeat 99999\nrepeat 99999\nwork\nend\nend", "at most 2000000 phases"),
        ("work --steps 1e9", "at most 20000000 steps"),
        ("work --memory 99999", "out of memory"),
    ],
)
def test_a_bad_script(gpugauge, sim, script, complaint):
    write(gpugauge, script)
    done = subprocess.run(
        sim.argv("job", "job.txt"), cwd=gpugauge.folder, env=gpugauge.env, capture_output=True
    )
    assert done.returncode in (1, 2) and complaint in done.stderr.decode()


def test_the_benchmark_judges_by_the_truth(tmp_path):
    require_root()
    run = Run(Case("steady", "a100", 300, 1), tmp_path, regex=True)
    run.env |= sanitizers.environment()
    outcome = run.judge()
    truth = json.loads((tmp_path / "truth.json").read_text())
    assert outcome.slowdown_pct == pytest.approx(truth["time_s"] / 3 - 100)
    assert outcome.saved_pct == pytest.approx(100 - truth["energy_j"] / 900)
    assert outcome.best_saved_pct == pytest.approx(11.8, abs=0.1)
    assert outcome.best_setting == "1260 MHz" and 50 < outcome.share_pct < 110


def test_the_benchmark_prints_its_tables():
    require_root()
    options = "--kinds server,short --models h100 --seeds 2 --lengths 60 --worst 1 --regex"
    argv = [sys.executable, ROOT / "bench/live.py", *options.split()]
    text = subprocess.check_output(argv, text=True)
    assert re.search(r"^\| server +\| 2 ", text, re.M) and "| 4 runs " in text
    assert re.search(r"^\| (server:h100:60|steady:h100:150):[12]:\d+ ", text, re.M)
