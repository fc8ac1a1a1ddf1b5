"""What the programs and libraries of a release need of a device."""

import re
from collections.abc import Sequence

from elftools.common.exceptions import ELFError
from elftools.elf.constants import VER_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

from edgeinfer.deploy.releases.contents import Item

_MACHINES = {3: "i386", 40: "32-bit Arm", 62: "x86_64", 183: "aarch64"}


def elf_architecture(item: Item) -> str | None:
    """The CPU that a program was compiled for; None for scripts and data."""
    with item.local.open("rb") as stream:
        header = stream.read(20)
    if not header.startswith(b"\x7fELF"):
        return None
    return _MACHINES.get(int.from_bytes(header[18:20], "little"))


def glibc_needs(items: Sequence[Item]) -> dict[str, tuple[int, ...]]:
    """By path, the oldest glibc that loads each file. Nothing, if the release brings its own."""
    if any(item.path.rpartition("/")[2] == "libc.so.6" for item in items):
        return {}
    found = {item.path: _glibc_versions(item) for item in items if elf_architecture(item)}
    return {path: max(versions) for path, versions in found.items() if versions}


def _glibc_versions(item: Item) -> list[tuple[int, ...]]:
    try:
        with item.local.open("rb") as stream:
            names = [
                version.name
                for section in ELFFile(stream).iter_sections()
                if isinstance(section, GNUVerNeedSection)
                for _, versions in section.iter_versions()
                for version in versions
                if not version["vna_flags"] & VER_FLAGS.VER_FLG_WEAK
            ]
    except (ELFError, OSError, OverflowError, ValueError):
        # Packers leave tables that no one but the loader can read.
        return []
    # Packed relocations are asked for by name.
    names = ["GLIBC_2.36" if name == "GLIBC_ABI_DT_RELR" else name for name in names]
    matches = (re.fullmatch(r"GLIBC_([0-9]+(?:\.[0-9]+)+)", name) for name in names)
    return [tuple(map(int, match[1].split("."))) for match in matches if match]
