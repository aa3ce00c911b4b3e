"""What the stand-ins for nsys and ncu share: they run the command, and report a kernel for each
line `kernel NAME NANOSECONDS` that it prints. NAME may hold spaces."""

import re
import shutil
import subprocess
import sys


def fail(message):
    print(message, file=sys.stderr)
    sys.exit(1)


def take_options(words, defaults, refuse):
    """Gives the options and the words after them. One whose default is False takes no value."""
    options, words = dict(defaults), list(words)
    while words and words[0].startswith("-"):
        word = words.pop(0)
        name, has_value, value = word.partition("=")
        if name not in defaults:
            refuse(f"unrecognised option '{word}'")
        options[name] = defaults[name] is False or (value if has_value else words.pop(0))
    return options, words


def find(program):
    return shutil.which(program) or shutil.which(f"./{program}")


def run(command):
    """Passes its output on, and gives its status, its pid and its kernels as (name, ns)."""
    kernels = []
    with subprocess.Popen([find(command[0]), *command[1:]], stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            if found := re.fullmatch(rb"kernel (.+) (\d+)\n", line):
                kernels.append((found[1].decode(errors="replace"), int(found[2])))
    status = process.returncode
    return status if status >= 0 else 128 - status, process.pid, kernels
