"""A private view of the machine, with ordinary users who may use the real sudo.

Everything is mounted in a namespace of the test's own, so the machine itself is not changed.
"""


import subprocess
from pathlib import Path

from program import BUILD, require_root

USERS = {"first": 61001, "second": 61002}
SHARED_GROUP = 61100
PROGRAMS = Path("/mnt/build")
WORK = Path("/mnt/work")

KEPT = "GPUGAUGE_SIM", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "G_DEBUG"

SETUP = """
set -e
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /mnt
mkdir /mnt/build /mnt/work
mount --bind "$1" /mnt/build
mount --bind "$2" /mnt/work
for file in passwd group shadow sudoers; do mount --bind "/mnt/work/etc/$file" "/etc/$file"; done
echo ready
read -r _ || true
"""


class Machine:
    """`folder` appears as WORK, and the build as PROGRAMS."""

    def __init__(self, folder, env, sudo_rule="ALL=(root) NOPASSWD: ALL"):
        require_root()
        self.folder = folder
        self.env = {
            key: value.replace(str(BUILD), str(PROGRAMS)).replace(str(folder), str(WORK))
            for key, value in env.items()
        }
        self.env["ASAN_OPTIONS"] += f":include_if_exists={WORK}/etc/%b.asan"
        self.write_accounts(sudo_rule)
        folder.chmod(0o1777)
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "--uts", "sh", "-c", f"hostname localhost\n{SETUP}"]
            + ["sh", BUILD, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n"

    def write_accounts(self, sudo_rule):
        accounts = {"root": 0, **USERS}
        files = {
            "passwd": [f"{n}:x:{i}:{i}::/home/{n}:/bin/sh" for n, i in accounts.items()],
            "shadow": [f"{name}:*:1:0:99999:7:::" for name in accounts],
            "group": [f"{n}:x:{i}:" for n, i in accounts.items()]
            + [f"lab:x:{SHARED_GROUP}:{','.join(USERS)}"],
            "sudoers": [
                "Defaults use_pty, env_file=/mnt/work/etc/environment",
                f"%lab {sudo_rule}",
            ],
            # As an administrator could set it: the only way to the simulated driver through sudo.
            "environment": [f"{key}={self.env[key]}" for key in KEPT if key in self.env],
            # Tests turn the leak check off for processes that change user. This one stays root.
            "gpugauge-guardian.asan": ["detect_leaks=1"],
        }
        (self.folder / "etc").mkdir()
        for name, lines in files.items():
            (self.folder / "etc" / name).write_text("\n".join(lines) + "\n")

    def close(self):
        self.holder.communicate()

    def start(self, user, *args, **options):
        enter = ["nsenter", "-t", self.holder.pid, "--mount", "--net", "--uts", f"--wdns={WORK}"]
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        return subprocess.Popen(list(map(str, [*enter, *become, *args])), env=self.env, **options)

    def __call__(self, user, *args, status=0):
        with self.start(user, *args, stdin=subprocess.DEVNULL) as process:
            out, err = process.communicate(timeout=120)
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(args, status, out, err)
