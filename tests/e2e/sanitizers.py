"""Collects what the sanitizers find in any of our processes, even one that has no stderr."""

import atexit
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

EXIT_STATUS = 99
FINDING = re.compile(r"ERROR: \w+Sanitizer|runtime error:")
LONGEST_WAIT_S = 10

# One folder for each of pytest's workers. Every user of the tests may write to it, and it has the
# same path in their mount namespaces.
REPORTS = Path(tempfile.mkdtemp(prefix="gpugauge-sanitizers-"))
REPORTS.chmod(0o1733)
atexit.register(shutil.rmtree, REPORTS, ignore_errors=True)


def environment():
    common = f"exitcode={EXIT_STATUS}:log_path={REPORTS}/report:log_exe_name=1"
    # GLib's assertions abort, and its critical warnings trap.
    crashes = "handle_abort=1:handle_sigtrap=1"
    return {
        "ASAN_OPTIONS": f"{common}:{crashes}:verify_asan_link_order=0",
        "UBSAN_OPTIONS": f"{common}:{crashes}:print_stacktrace=1",
    }


def expect_crash(program):
    """For a test that itself sends SIGSEGV or SIGABRT, which would be reported as a finding."""
    for name in environment():
        program.env[name] += ":handle_segv=0:handle_abort=0"


def is_any_running():
    """Whether a program of ours that reports to REPORTS is alive."""
    for folder in Path("/proc").glob("[1-9]*"):
        with suppress(OSError):
            name = os.path.basename(os.readlink(folder / "exe"))
            if name.startswith("gpugauge") and name != "gpugauge-sim":
                if bytes(REPORTS) in (folder / "environ").read_bytes():
                    return True
    return False


def take_findings():
    """The reports since the last call. A detached process ends a little after its caller, and only
    then looks for leaks, so this waits for it."""
    deadline_s = time.monotonic() + LONGEST_WAIT_S
    while is_any_running() and time.monotonic() < deadline_s:
        time.sleep(0.02)
    findings = []
    for path in sorted(REPORTS.iterdir()):
        text = path.read_text(errors="replace")
        path.unlink()
        if FINDING.search(text):
            findings.append(f"{path.name}:\n{text}")
    return "\n".join(findings)
