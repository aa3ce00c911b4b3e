"""Measuring across a real Slurm of two nodes."""

import json
import os
import shlex
import signal

import pytest
from cluster import Cluster
from control import guardian, processes, results
from program import BUILD, ROOT, wait_until

WORK = "gpugauge-sim work"
QUICK = ("--min-time", 0, "--no-warmup")


@pytest.fixture
def cluster(gpugauge):
    with Cluster(gpugauge) as cluster:
        yield cluster


@pytest.fixture
def shared(gpugauge):
    """A cluster with ordinary users."""
    gpugauge.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    with Cluster(gpugauge, users=True) as cluster:
        yield cluster


def truth(cluster, node):
    return json.loads(cluster.sim(node, "truth"))


def submit(cluster, options, script, user=None):
    """Starts a batch job. The function that it gives waits, and gives (status, stdout, stderr)."""
    folder = cluster.program.folder
    become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
    wrapped = f"{script}; echo $? > status.new; mv status.new status"
    cluster(*become, "sbatch", "-o", "out", "-e", "err", *options.split(), "--wrap", wrapped)

    def finish():
        wait_until(lambda: (folder / "status").exists(), 120)
        return int((folder / "status").read_text()), *(
            (folder / name).read_text() for name in ("out", "err")
        )

    return finish


def our(command):
    return f"gpugauge --sysroot sysroot {command}"


@pytest.mark.parametrize(
    "options",
    [
        "-N2 --gres=gpu:2",
        "-N2 -n4 --ntasks-per-node=2 --gpus-per-task=1",
        "-N2 --gpus=4",
        "-N2 --gpus=8",
    ],
)
def test_run_totals_the_jobs_gpus_on_every_node(cluster, options):
    cluster.sim("n1", "set", "3.process=5000001:100", "3.idle-power=90")
    launch = "srun" if "--gpus=" in options else "srun -N2 -n2 --ntasks-per-node=1"
    app = f"{launch} sh -c '{WORK} --seconds 2 --power $((200 + 100 * SLURM_NODEID))'"
    status, out, err = submit(cluster, options, our(f"run --json -- {app}"))()
    assert status == 0, err
    result = json.loads(out)
    idle_j = 60 * (result["time_s"]["mean"] - 2)
    assert [(node["name"], len(node["gpus"])) for node in result["nodes"]] == [("n1", 1), ("n2", 1)]
    joules = [node["gpu_energy_j"]["mean"] for node in result["nodes"]]
    assert joules == pytest.approx([400 + idle_j, 600 + idle_j], rel=0.05)
    assert result["gpu_energy_j"]["mean"] == pytest.approx(sum(joules))
    assert result["marks"] == [] and result["gpus_found_by"] == "process"


def test_run_from_a_login_node_leaves_out_a_node_that_the_job_does_not_use(cluster):
    run = our(f"run -n 2 -- srun -N1 -w n2 {WORK} --seconds 1 --exit 0")
    err = cluster("salloc", "-N2", "--gres=gpu:1", *shlex.split(run)).stderr
    rows = {line.split()[0]: line for line in err.splitlines() if line.startswith(("n1", "n2"))}
    assert "1 x Simulated" in rows["n2"] and "Simulated" not in rows["n1"] and "2 runs" in err


def test_run_on_one_node_knows_what_srun_started(cluster):
    _, out, _ = submit(cluster, "--gres=gpu:2", our(f"run --json -- srun {WORK} --seconds 1.2"))()
    assert json.loads(out)["gpus_found_by"] == "process" and json.loads(out)["marks"] == []


def test_node_that_fails_makes_the_total_partial(gpugauge, cluster):
    finish = submit(cluster, "-N2 --gres=gpu:1", our(f"run --json -- srun {WORK} --seconds 2"))
    wait_until(lambda: truth(cluster, "n2")["running"])
    for pid, line in processes(gpugauge).items():
        if line.split()[:2] == [str(BUILD / "gpugauge"), "node-agent"]:
            with open(f"/proc/{pid}/environ") as environment:
                if "SLURMD_NODENAME=n2" in environment.read():
                    os.kill(pid, signal.SIGKILL)
    status, out, err = finish()
    result = json.loads(out)
    assert status == 0 and "partial" in result["marks"] and "node n2 does not answer" in err
    assert [node["failed"] for node in result["nodes"]] == [False, True]
    assert result["gpu_energy_j"] == result["nodes"][0]["gpu_energy_j"]


@pytest.mark.parametrize("how", [f"-- srun {WORK} --seconds 1", "-d 1"])
def test_monitor_logs_each_node_and_analyze_keeps_them_apart(gpugauge, cluster, how):
    status, _, err = submit(cluster, "-N2 --gres=gpu:2", our(f"monitor -i 0.1 -o a.csv {how}"))()
    assert status == 0, err
    gpus = gpugauge.json("analyze", "a.n1.csv", "a.n2.csv")["gpus"]
    assert [(gpu["host"], gpu["index"]) for gpu in gpus] == [
        (n, i) for n in ("n1", "n2") for i in (0, 1)
    ]
    assert all(gpu["rows"] >= 8 for gpu in gpus)
    assert [gpu["power_w"]["max"] for gpu in gpus] == ([300, 60] if "srun" in how else [60, 60]) * 2


def test_array_runs_a_block_a_task_with_arguments_intact(gpugauge, cluster):
    odd = ["two words", "it's", '"$HOME"', "{a,b}", "\\", "%a", ""]
    job = [
        "sh",
        "-c",
        f'printf "<%s>" "$@" > "seen-$SLURM_ARRAY_TASK_ID"; {WORK} --seconds 0.4',
        "sh",
        *odd,
    ]
    flags = ["--slurm=--gres=gpu:4 --time 5", "--power-caps", "150,250", "-n", 2, "--min-time", 0]
    script = gpugauge("sweep", *flags, "--dry-run", "--", *job).stdout
    assert "--time 5 --array=0-1" in script and not (gpugauge.folder / "gpugauge.db").exists()
    report = gpugauge.json("sweep", *flags, "--", *job)
    assert (gpugauge.folder / "seen-1").read_text() == "".join(f"<{word}>" for word in odd)
    assert report["finished"] and [point["n"] for point in report["points"]] == [2, 2]
    assert "ran on n1" in report["conclusion"] and "ran on n2" in report["conclusion"]
    assert report == gpugauge.json("report", "last")
    assert sorted(results(gpugauge, "block, power_cap_w")) == [
        (0, 150),
        (0, 250),
        (1, 150),
        (1, 250),
    ]


def test_second_submission_runs_only_what_is_missing(gpugauge, cluster):
    script = (
        "echo $SLURM_ARRAY_TASK_ID >> runs; [ $SLURM_ARRAY_TASK_ID != 1 ] || [ -e go ] || sleep 600"
    )
    args = ["sweep", "--slurm", "-p", "x=1,2", "-n", 3, *QUICK, "--", "sh", "-c", script, "{x}"]
    assert "for 3 of the 3 blocks" in gpugauge(*args[:2], "--detach", *args[2:]).stderr
    wait_until(lambda: gpugauge.json("report", "last")["runs_done"] == 4, 60)
    assert "submitted" not in gpugauge(*args[:2], "--detach", *args[2:]).stderr
    with gpugauge.start(*args) as waiting:
        wait_until(lambda: "waiting" in waiting.stderr.readline())
        cluster("scancel", "--user=root")
        assert waiting.wait(60) == 1 and "blocks 1 ended early" in waiting.stderr.read()
    (gpugauge.folder / "go").touch()
    assert "for 1 of the 3 blocks" in gpugauge(*args).stderr
    assert sorted((gpugauge.folder / "runs").read_text().split()) == list("0011122")
    assert len(results(gpugauge, "run")) == 6 == gpugauge.json("report", "last")["runs_planned"]


@pytest.mark.parametrize("works", [True, False])
@pytest.mark.parametrize(
    "command", ["sweep --clocks 900,1200 -n 1", "tune --max-runs 9 --max-slowdown none"]
)
def test_ordinary_user_gets_clocks_from_slurm(gpugauge, shared, command, works):
    if works:
        (shared.folder / "gpu-freq").touch()
    script = our(f"{command} --json --min-time 0 -- {WORK} --seconds 1")
    status, out, err = submit(shared, "-w n1 --gres=gpu:1", script, "first")()
    rows = results(gpugauge, "clock_mhz, measured_clock_mhz, outcome", "clock_mhz")
    if works:
        assert status == 0 and all(row == (row[0], row[0], "ok") for row in rows) and rows, err
    else:
        assert status == 1 and "AutoDetect=nvml" in err and {row[2] for row in rows} == {"not_held"}
    gpu = truth(shared, "n1")["gpus"][0]
    assert gpu["lock_mhz"] is None and not any(gpu["setter_calls"].values())


def test_epilog_restores_its_own_jobs_gpus_alone(gpugauge):
    epilog = gpugauge.folder / "epilog"
    variables = {**gpugauge.env, "LD_LIBRARY_PATH": BUILD / "sim"}
    variables.update(
        GPUGAUGE_SIM=gpugauge.folder / "slurm/n1.sim",
        GPUGAUGE_STATE_DIR=gpugauge.folder / "slurm/n1.journal",
    )
    settings = shlex.join(f"{key}={value}" for key, value in variables.items())
    epilog.write_text(f"#!/bin/sh\nexec /usr/bin/env {settings} {ROOT}/packaging/slurm-epilog\n")
    epilog.chmod(0o755)
    with Cluster(gpugauge, f"Epilog={epilog}\n") as cluster:

        def caps():
            return [gpu["cap_w"] for gpu in truth(cluster, "n1")["gpus"]][:2]

        for _ in range(2):
            submit(
                cluster, "-w n1 --gres=gpu:1", our("run --power-cap 200 sleep 600") + "; sleep 600"
            )
        wait_until(lambda: caps() == [200, 200], 60)
        controllers = [
            pid for pid, line in processes(gpugauge).items() if line.startswith("gpugauge ")
        ]
        doomed = guardian(gpugauge) + controllers
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in doomed:
                os.kill(pid, number)
        cluster("scancel", 1)
        wait_until(lambda: 400 in caps(), 60)
        assert sorted(caps()) == [200, 400]
        cluster.sim("n1", "set", "state=lost")
        cluster("scancel", 2)
        wait_until(lambda: not cluster("squeue", "-h").stdout, 60)
        assert cluster("sinfo", "-h", "-o", "%T").stdout == "idle\n"
