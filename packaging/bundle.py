"""Makes an installed tree relocatable, by putting its libraries and their licences into it.

Usage: bundle.py TREE LIBRARIES
LIBRARIES is a conda environment, or the sysroot that scripts/aarch64 makes. It fails if anything in
the tree needs a newer glibc of the host than the tarball promises.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from libraries import Conda, Debian, Source


def elf_files(tree: Path) -> list[Path]:
    files = sorted(path for path in tree.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def read_elf(path: Path, part: str) -> str:
    return subprocess.check_output(["readelf", "--wide", part, path], text=True)


def libraries_of(programs: list[Path], source: Source) -> dict[str, Path]:
    found: dict[str, Path] = {}
    waiting = list(programs)
    while waiting:
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", read_elf(waiting.pop(), "--dynamic")):
            if name not in found and not re.fullmatch(source.of_host, name):
                found[name] = source.find(name)
                waiting.append(found[name])
    return found


def forget_environment(path: Path, environment: Path) -> None:
    """Libraries would load settings and plug-ins from there, where any user might put some."""
    prefix = os.fsencode(environment)
    nowhere = b"/nonexistent".ljust(len(prefix), b"/")[: len(prefix)]
    data = path.read_bytes()
    if prefix in data:
        path.write_bytes(data.replace(prefix, nowhere))


def copy_licences(libraries: set[Path], source: Source, folder: Path) -> None:
    lines = [source.credit, "You may replace them in libexec/gpugauge/lib.", ""]
    for package in source.packages():
        if not libraries & package.files:
            continue
        libraries = libraries - package.files
        (folder / package.name).mkdir(parents=True)
        source.copy_texts(package, folder / package.name)
        lines.append(package.summary)
    if libraries:
        sys.exit(f"no licence is known for {', '.join(map(str, libraries))}")
    (folder / "README").write_text("\n".join(lines) + "\n")


def check_glibc(path: Path, source: Source) -> None:
    needs = read_elf(path, "--version-info").partition("Version needs")[2]
    for name in set(re.findall(r"GLIBC_(\S+)", needs)):
        if not name[0].isdigit() or tuple(map(int, name.split("."))) > source.newest_glibc:
            sys.exit(f"{path} needs GLIBC_{name}, which {source.oldest_system} lacks")


def main(tree: Path, root: Path) -> None:
    source: Source = Conda(root) if (root / "conda-meta").is_dir() else Debian(root)
    folder = tree / "libexec/gpugauge/lib"
    libraries = libraries_of(elf_files(tree), source)
    folder.mkdir()
    for name, path in libraries.items():
        shutil.copy(path, folder / name)
    for path in elf_files(tree):
        check_glibc(path, source)
        subprocess.run([source.strip, "--strip-debug", path], check=True)
        # An RPATH, unlike a RUNPATH, comes before what a cluster's modules put in LD_LIBRARY_PATH.
        rpath = f"$ORIGIN/{os.path.relpath(folder, path.parent)}"
        subprocess.run([source.patchelf, "--force-rpath", "--set-rpath", rpath, path], check=True)
    shutil.copytree(root / source.terminfo, folder.parent / "terminfo", symlinks=True)
    for path in filter(Path.is_file, folder.parent.rglob("*")):
        forget_environment(path, root)
    copy_licences(set(libraries.values()), source, tree / "share/doc/gpugauge/licences")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
