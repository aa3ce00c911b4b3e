"""Reading a job's output, as --metric does, changes nothing for the job."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from control import processes
from program import wait_until

METRIC = "-m", r"x=rate ([0-9.]+)"


def value(result):
    return result["metrics"]["x"]["value"] and result["metrics"]["x"]["value"]["mean"]


def on_terminal(gpugauge, *args):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (33, 111))
    with gpugauge.start(*args, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    return shown.decode()


def test_a_terminal_stays_one_so_a_crash_loses_no_line(gpugauge, sim):
    script = "import os\nprint('rate 7', *os.get_terminal_size())\nos.kill(os.getpid(), 9)"
    shown = on_terminal(gpugauge, "run", *METRIC, "--", sys.executable, "-c", script)
    assert shown.startswith("rate 7 111 33\r\n") and "7.000" in shown


@pytest.mark.parametrize("reads_from", [0, 2])
def test_a_job_reads_single_keys(gpugauge, sim, reads_from):
    """As curses does from stdin, and a pager from stderr."""
    script = (
        "import os, termios, tty\nbefore = termios.tcgetattr(1)\ntty.setcbreak(1)\n"
        f"print('ready')\nkey = os.read({reads_from}, 1)\n"
        "termios.tcsetattr(1, termios.TCSANOW, before)\nprint('rate', ord(key))"
    )
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    gpugauge.wrapper = ["setsid", "--ctty", "--wait"]
    args = "run", *METRIC, "--", sys.executable, "-c", script
    with gpugauge.start(*args, stdin=theirs, stdout=theirs, stderr=theirs) as run:
        assert os.read(ours, 4096).startswith(b"ready")
        os.write(ours, b"q")
        assert run.wait(30) == 0
    assert b"rate 113" in os.read(ours, 4096) and termios.tcgetattr(theirs) == modes
    os.close(ours)
    os.close(theirs)


def test_streams_with_one_destination_stay_in_order(gpugauge, sim):
    script = "for i in $(seq 300); do echo $i; echo $i. >&2; done"
    with open(gpugauge.folder / "out", "w") as out:
        gpugauge("run", *METRIC, "sh", "-c", script, stdout=out, stderr=out)
    lines = (gpugauge.folder / "out").read_text().splitlines()
    assert lines[:600] == [f"{i}{dot}" for i in range(1, 301) for dot in ("", ".")]


def test_a_full_disk_is_named_and_does_not_end_the_job(gpugauge, sim):
    script = "echo rate 1; sleep 0.2; echo rate 2; touch finished"
    with open("/dev/full", "w") as full:
        err = gpugauge("run", *METRIC, "sh", "-c", script, stdout=full, status=1).stderr
    assert (gpugauge.folder / "finished").exists() and "2.000" in err
    assert "could not be written: No space left" in err


def test_the_job_and_its_output_outlive_gpugauge(gpugauge, sim):
    script = "echo rate 1; until [ -e go ]; do sleep 0.02; done; seq 100000"
    with gpugauge.start("run", *METRIC, "sh", "-c", script) as run:
        assert run.stdout.readline() == "rate 1\n"
        run.kill()
        run.wait()
        (gpugauge.folder / "go").touch()
        assert run.stdout.read().split() == [str(i) for i in range(1, 100001)]
    wait_until(lambda: not processes(gpugauge))


def test_a_reader_that_goes_ends_the_job_as_it_would_have(gpugauge, sim):
    with gpugauge.start("run", *METRIC, "yes") as run:
        run.stdout.close()
        assert run.wait(30) == 128 + signal.SIGPIPE


def flood_while_stopped(gpugauge, flood):
    """The job must get to its end while gpugauge reads nothing at all."""
    script = f"touch began; until [ -e go ]; do sleep 0.02; done; {flood}; touch finished"
    args = "run", "--json", *METRIC, "sh", "-c", script
    with gpugauge.start(*args, stderr=subprocess.DEVNULL) as run:
        wait_until((gpugauge.folder / "began").exists)
        run.send_signal(signal.SIGSTOP)
        (gpugauge.folder / "go").touch()
        try:
            wait_until((gpugauge.folder / "finished").exists)
        finally:
            run.send_signal(signal.SIGCONT)
        return value(json.loads(run.communicate()[0]))


def test_the_job_never_waits_for_the_search(gpugauge, sim):
    assert flood_while_stopped(gpugauge, "yes rate 1 | head -c 70M; echo; echo rate 5") == 5


def test_a_value_from_before_lost_output_is_not_given(gpugauge, sim):
    assert flood_while_stopped(gpugauge, "echo rate 5; head -c 300M /dev/zero") is None


def test_a_value_from_after_lost_output_is_given(gpugauge, sim):
    assert flood_while_stopped(gpugauge, "head -c 300M /dev/zero; echo; printf 'rate 6'") == 6
