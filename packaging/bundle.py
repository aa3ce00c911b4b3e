"""Makes an installed tree relocatable, by putting its libraries and their licences into it.

Usage: bundle.py TREE CONDA_ENVIRONMENT
It fails if anything in the tree needs more of the host than glibc 2.28, which is RHEL 8's.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

NEWEST_GLIBC = (2, 28)
OF_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\.so\.\d+")


def elf_files(tree: Path) -> list[Path]:
    files = sorted(path for path in tree.rglob("*") if path.is_file())
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def read_elf(path: Path, part: str) -> str:
    return subprocess.check_output(["readelf", "--wide", part, path], text=True)


def libraries_of(programs: list[Path], environment: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    waiting = list(programs)
    while waiting:
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", read_elf(waiting.pop(), "--dynamic")):
            if name not in found and not OF_GLIBC.fullmatch(name):
                found[name] = (environment / "lib" / name).resolve(strict=True)
                waiting.append(found[name])
    return found


def forget_environment(path: Path, environment: Path) -> None:
    """Libraries would load settings and plug-ins from there, where any user might put some."""
    prefix = os.fsencode(environment)
    nowhere = b"/nonexistent".ljust(len(prefix), b"/")[: len(prefix)]
    data = path.read_bytes()
    if prefix in data:
        path.write_bytes(data.replace(prefix, nowhere))


def copy_texts(package: dict[str, Any], environment: Path, folder: Path) -> None:
    info = Path(package["extracted_package_dir"]) / "info"
    folder.mkdir(parents=True)
    if (info / "licenses").is_dir():
        shutil.copytree(info / "licenses", folder, dirs_exist_ok=True)
    elif "GCC-exception" in package["license"]:
        shutil.copy("/usr/share/common-licenses/GPL-3", folder)
        shutil.copy(environment / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION", folder)
    elif package["name"] != "libsqlite":  # which is in the public domain
        sys.exit(f"{package['name']} comes without the text of its licence")
    for recipe in (info / "recipe").glob("*.yaml"):
        if recipe.stem in ("meta", "recipe"):
            shutil.copy(recipe, folder / "recipe.yaml")


def copy_licences(libraries: set[Path], environment: Path, folder: Path) -> None:
    lines = [
        "These libraries are conda-forge's builds, with their search paths changed. Each has its",
        "recipe here, which names its source. You may replace them in libexec/gpugauge/lib.",
        "",
    ]
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        own = libraries & {environment / name for name in package["files"]}
        if not own:
            continue
        libraries = libraries - own
        copy_texts(package, environment, folder / package["name"])
        lines.append(f"{package['name']} {package['version']}: {package['license']}")
    if libraries:
        sys.exit(f"no licence is known for {', '.join(map(str, libraries))}")
    (folder / "README").write_text("\n".join(lines) + "\n")


def check_glibc(path: Path) -> None:
    needs = read_elf(path, "--version-info").partition("Version needs")[2]
    for name in set(re.findall(r"GLIBC_(\S+)", needs)):
        if not name[0].isdigit() or tuple(map(int, name.split("."))) > NEWEST_GLIBC:
            sys.exit(f"{path} needs GLIBC_{name}, which RHEL 8 lacks")


def main(tree: Path, environment: Path) -> None:
    folder = tree / "libexec/gpugauge/lib"
    libraries = libraries_of(elf_files(tree), environment)
    folder.mkdir()
    for name, source in libraries.items():
        shutil.copy(source, folder / name)
    for path in elf_files(tree):
        check_glibc(path)
        subprocess.run(["strip", "--strip-debug", path], check=True)
        # An RPATH, unlike a RUNPATH, comes before what a cluster's modules put in LD_LIBRARY_PATH.
        rpath = f"$ORIGIN/{os.path.relpath(folder, path.parent)}"
        patchelf = environment / "bin/patchelf"
        subprocess.run([patchelf, "--force-rpath", "--set-rpath", rpath, path], check=True)
    shutil.copytree(environment / "share/terminfo", folder.parent / "terminfo", symlinks=True)
    for path in filter(Path.is_file, folder.parent.rglob("*")):
        forget_environment(path, environment)
    copy_licences(set(libraries.values()), environment, tree / "share/doc/gpugauge/licences")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
