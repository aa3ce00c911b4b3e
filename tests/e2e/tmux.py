"""A terminal with a shell in it, on a tmux server of the test's own."""

import os
import re
import shlex
import shutil
import subprocess
import termios
import time

import pytest
from program import wait_until


class Tmux:
    def __init__(self, program):
        if not shutil.which("tmux"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs tmux")
        self.program = program
        self.is_open = False

    def __call__(self, *args):
        return subprocess.run(
            ["tmux", "-u", "-S", "./tmux.sock", "-f", "/dev/null", *map(str, args)],
            cwd=self.program.folder,
            env={**self.program.env, "LANG": "C.UTF-8", "PS1": "ready> "},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            check=True,
            timeout=60,
        ).stdout

    def start(self, *args, size=(80, 24), env=None, before=""):
        """Types a command of gpugauge. The shell is sh, as bash would repair the terminal."""
        if not self.is_open:
            self("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-i")
            self.is_open = True
            self.wait("ready>")
            self.modes = self.read_modes()
        settings = {"TERM": "xterm-256color", **(env or {})}
        words = ["env", *(f"{k}={v}" for k, v in settings.items()), *self.program.argv(*args)]
        script = f"ulimit -c 0; echo $$ >pid; exec {shlex.join(words)}"
        (self.program.folder / "start").write_text(script)
        self.keys(f"{before}sh start", "Enter")

    def close(self):
        if self.is_open:
            self("kill-server")
        self.is_open = False

    @property
    def pid(self):
        return int((self.program.folder / "pid").read_text())

    def ask(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def keys(self, *keys):
        self("send-keys", "--", *keys)

    def resize(self, width, height):
        self("resize-window", "-x", width, "-y", height)

    def screen(self, *options):
        return self("capture-pane", "-p", *options)

    def wait(self, *patterns, without=None):
        """Gives the first screen on which all the patterns match."""
        deadline = time.monotonic() + 30
        while True:
            screen = self.screen()
            if all(re.search(pattern, screen, re.M) for pattern in patterns):
                if not (without and re.search(without, screen, re.M)):
                    return screen
            assert time.monotonic() < deadline, f"{patterns} without {without} in\n{screen}"
            time.sleep(0.05)

    def read_modes(self):
        fd = os.open(self.ask("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        try:
            return termios.tcgetattr(fd)
        finally:
            os.close(fd)

    def given_back(self):
        """Checks that the shell has the terminal as it left it, and gives the last exit status."""
        self.wait(r"ready>\s*\Z", without="THROTTLE")
        flags = ["alternate_on", "cursor_flag", "keypad_cursor_flag"]
        wait_until(lambda: [self.ask(flag) for flag in flags] == ["0", "1", "0"])
        assert self.read_modes() == self.modes
        mark = time.monotonic_ns()
        self.keys(f"echo {mark}=$?", "Enter")
        return int(re.search(rf"{mark}=(\d+)", self.wait(rf"{mark}=\d+"))[1])
