"""A small file system that is a Program's working folder, in a mount namespace of its own."""

import subprocess
from contextlib import suppress
from pathlib import Path

from program import require_root

FILLER = "filler"


class Disk:
    """The program sees it at `path`, and the test at `files`."""

    def __init__(self, program):
        require_root()
        self.path = program.folder / "disk"
        self.path.mkdir()
        script = 'mount -t tmpfs -o size=2m,mode=755 none "$0" && echo ready && exec cat'
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"
        self.files = Path(f"/proc/{self.holder.pid}/root{self.path}")
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--mount"]
        program.wrapper = [*self.enter, f"--wdns={self.path}"]
        self.fill_command = f"cat /dev/zero >> {self.path / FILLER} 2> /dev/null"

    def close(self):
        self.holder.communicate()

    def fill(self):
        with suppress(OSError), open(self.files / FILLER, "ab") as filler:
            while True:
                filler.write(bytes(1 << 16))

    def make_read_only(self):
        subprocess.run([*self.enter, "mount", "-o", "remount,ro", self.path], check=True)

    def mend(self):
        subprocess.run([*self.enter, "mount", "-o", "remount,rw", self.path], check=True)
        (self.files / FILLER).unlink(missing_ok=True)

    def snapshot(self):
        """{name: content} of the files that hold anything."""
        paths = [path for path in self.files.rglob("*") if path.is_file() and path.name != FILLER]
        contents = {str(path.relative_to(self.files)): path.read_bytes() for path in paths}
        return {name: content for name, content in contents.items() if content}
