"""Where a tarball's libraries come from: conda-forge for x86-64, and Debian for aarch64."""

import json
import re
import shutil
import sys
from dataclasses import dataclass
from email import message_from_string
from pathlib import Path
from typing import Iterator, Union

GLIBC = r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\.so\.\d+"
COMMON_LICENCES = Path("/usr/share/common-licenses")


@dataclass
class Package:
    name: str
    summary: str
    files: set[Path]
    texts: Path


class Conda:
    newest_glibc, oldest_system = (2, 28), "RHEL 8"
    of_host = GLIBC
    strip, terminfo = "strip", "share/terminfo"
    credit = (
        "These libraries are conda-forge's builds, with their search paths changed. Each has its\n"
        "recipe here, which names its source."
    )

    def __init__(self, root: Path):
        self.root, self.patchelf = root, str(root / "bin/patchelf")

    def find(self, name: str) -> Path:
        return (self.root / "lib" / name).resolve(strict=True)

    def packages(self) -> Iterator[Package]:
        for path in sorted((self.root / "conda-meta").glob("*.json")):
            record = json.loads(path.read_text())
            yield Package(
                record["name"],
                f"{record['name']} {record['version']}: {record.get('license')}",
                {self.root / name for name in record["files"]},
                Path(record["extracted_package_dir"], "info"),
            )

    def copy_texts(self, package: Package, folder: Path) -> None:
        if (package.texts / "licenses").is_dir():
            shutil.copytree(package.texts / "licenses", folder, dirs_exist_ok=True)
        elif "GCC-exception" in package.summary:
            shutil.copy(COMMON_LICENCES / "GPL-3", folder)
            shutil.copy(self.root / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION", folder)
        elif package.name != "libsqlite":  # which is in the public domain
            sys.exit(f"{package.name} comes without the text of its licence")
        for recipe in (package.texts / "recipe").glob("*.yaml"):
            if recipe.stem in ("meta", "recipe"):
                shutil.copy(recipe, folder / "recipe.yaml")


class Debian:
    newest_glibc, oldest_system = (2, 34), "RHEL 9"
    # Debian's builds of GCC's two libraries need a newer glibc. Only `collect` loads them.
    of_host = rf"{GLIBC}|lib(stdc\+\+|gcc_s)\.so\.\d+"
    strip, patchelf, terminfo = "aarch64-linux-gnu-strip", "patchelf", "lib/terminfo"
    credit = (
        "These libraries are Debian's builds, with their search paths changed. Each is listed\n"
        "with the source package that Debian keeps for it."
    )

    def __init__(self, root: Path):
        self.root = root

    def find(self, name: str) -> Path:
        path = self.root / "usr/lib/aarch64-linux-gnu" / name
        if not path.exists():
            path = self.root / "lib/aarch64-linux-gnu" / name
        return path.resolve(strict=True)

    def packages(self) -> Iterator[Package]:
        for path in sorted((self.root / "info").glob("*.control")):
            fields = message_from_string(path.read_text())
            name = fields["Package"]
            yield Package(
                name,
                f"{name} {fields['Version']}: source package {fields.get('Source', name)}",
                {self.root / line for line in path.with_suffix(".files").read_text().splitlines()},
                self.root / "usr/share/doc" / name / "copyright",
            )

    def copy_texts(self, package: Package, folder: Path) -> None:
        """Debian's file only refers to the commonest licences."""
        shutil.copy(package.texts, folder)
        text = package.texts.read_text(errors="replace")
        for name in set(re.findall(r"common-licenses/([\w.-]*\w)", text)):
            if (COMMON_LICENCES / name).exists():
                shutil.copy(COMMON_LICENCES / name, folder)


Source = Union[Conda, Debian]
