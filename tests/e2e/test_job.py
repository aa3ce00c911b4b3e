"""A measured command behaves as it would alone."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from program import wait_until

COUNT_INTERRUPTS = """
import signal, sys, time
got = []
signal.signal(signal.SIGINT, lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
time.sleep(0.3)
sys.exit(40 + len(got))
"""


@pytest.fixture(params=["run", "monitor"])
def command(request, sim):
    return request.param


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_pipe_carries_only_the_commands_output(gpugauge, command):
    assert gpugauge(command, "--", "tr", "a-z", "A-Z", input="quiet\n").stdout == "QUIET\n"


def test_arguments_are_the_commands_own(gpugauge, command):
    words = ["-n", "--json", "--", "--help", "$HOME", ""]
    expected = "".join(f"<{word}>" for word in words)
    assert gpugauge(command, "printf", "<%s>", *words).stdout == expected
    assert gpugauge(command, "--", "printf", "<%s>", *words).stdout == expected


@pytest.mark.parametrize(
    "job, status",
    [
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -9 $$"], 137),
        (["./no"], 127),
        (["/"], 126),
    ],
)
def test_exit_status(gpugauge, command, job, status):
    gpugauge(command, "--", *job, status=status)


def test_signal_state_and_descriptors_are_inherited(gpugauge, command):
    for probe in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        assert gpugauge(command, "--", *probe).stdout == subprocess.check_output(probe, text=True)


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signal_reaches_the_command(gpugauge, command, name):
    script = f"trap 'exit 9' {name}; echo ready; while :; do sleep 0.02; done"
    with gpugauge.start(command, "--", "sh", "-c", script) as run:
        run.stdout.readline()
        run.send_signal(signal.Signals[f"SIG{name}"])
        assert run.wait(30) == 9


def test_ctrl_c_arrives_once(gpugauge, command):
    ours, theirs = pty.openpty()
    gpugauge.wrapper = ["setsid", "--ctty"]
    with gpugauge.start(command, "--", sys.executable, "-c", COUNT_INTERRUPTS, stdin=theirs) as run:
        run.stdout.readline()
        os.write(ours, b"\x03")
        assert run.wait(30) == 41
    os.close(ours)
    os.close(theirs)


def test_term_also_ends_the_children_of_a_shell(gpugauge):
    with gpugauge.start("run", "-n", 9, "sh", "-c", "setsid sleep 600 & echo $!; wait") as run:
        child = int(run.stdout.readline())
        run.terminate()
        assert run.wait(30) == 143 and "interrupted" in run.stderr.read()
    wait_until(lambda: not is_running(child))


def test_wait_for_a_daemon_is_explained_and_can_be_refused(gpugauge):
    job = ["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!"]
    daemon = int(gpugauge("run", "--no-wait", "-m", "x=x", *job).stdout)
    assert is_running(daemon)
    os.kill(daemon, signal.SIGKILL)
    with gpugauge.start("run", *job) as run:
        daemon = int(run.stdout.readline())
        wait_until(lambda: f"sleep (pid {daemon})" in run.stderr.readline())
        run.terminate()
        assert run.wait(30) == 143 and not is_running(daemon)


def test_children_of_the_calling_shell_are_not_waited_for(gpugauge):
    gpugauge.wrapper = ["bash", "-c", 'exec "$0" "$@" > >(cat)']
    assert gpugauge("run", "echo", "hello").stdout == "hello\n"


def test_each_repeat_reads_a_file_on_stdin_anew(gpugauge):
    (gpugauge.folder / "input").write_text("data\n")
    with open(gpugauge.folder / "input") as stdin:
        assert gpugauge("run", "-n", 3, "cat", stdin=stdin).stdout == "data\n" * 3


def test_closed_pipe_reaches_a_tapped_command(gpugauge):
    with gpugauge.start("run", "-m", "x=x", "yes") as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait(30) == 128 + signal.SIGPIPE


def test_signal_to_the_process_group_arrives_once(gpugauge, command):
    job = [sys.executable, "-c", COUNT_INTERRUPTS]
    with gpugauge.start(command, "--", *job, start_new_session=True) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 41


def test_ctrl_c_ends_a_shell_loop(gpugauge, command):
    ours, theirs = pty.openpty()
    gpugauge.wrapper = ["setsid", "--ctty", "bash", "-c", 'for i in 1 2; do "$0" "$@"; done']
    with gpugauge.start(command, "--", "sh", "-c", "echo ready; exec sleep 9", stdin=theirs) as run:
        run.stdout.readline()
        os.write(ours, b"\x03")
        assert run.stdout.read() == "" and run.wait(30) == -signal.SIGINT
    os.close(ours)
    os.close(theirs)


def test_what_is_left_running_can_still_write(gpugauge):
    script = "(sleep 0.5; echo later) & echo now"
    assert gpugauge("run", "--no-wait", "-m", "x=x", "sh", "-c", script).stdout == "now\nlater\n"
