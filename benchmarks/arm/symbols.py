"""Which function an address of an AArch64 process is in."""

import bisect
import re
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Mapped(NamedTuple):
    """A line of /proc/PID/maps."""

    begin: int
    end: int
    offset: int
    path: Path


def address_of(function: str, program: Path) -> int:
    (address,) = (start for start, name in _functions(program) if f"{function}(" in f"{name}(")
    return address


def function_at(address: int, maps: Iterable[Mapped]) -> str:
    for begin, end, offset, path in maps:
        if begin <= address < end and (table := _functions(path)):
            in_file = address - begin + offset
            for start, virtual, size in _segments(path):
                if start <= in_file < start + size:
                    after = bisect.bisect(table, in_file - start + virtual, key=lambda row: row[0])
                    name = table[after - 1][1]
                    return re.sub(r"\(anonymous namespace\)::|^void |\bei_?\w*::", "", name).split(
                        "("
                    )[0]
    return "?"


@cache
def _functions(path: Path) -> list[tuple[int, str]]:
    """In a stripped library, the unwind tables say where functions begin."""
    symbols = re.findall(r"^(\w+) [tTwW] ([^$].*)", _binutils("nm", "-C", path), re.MULTILINE)
    named = {int(address, 16): name for address, name in symbols}
    if not named:
        frames = _binutils("readelf", "--debug-dump=frames", path)
        edges = [
            int(e, 16) for pair in re.findall(r"FDE .*pc=(\w+)\.\.(\w+)", frames) for e in pair
        ]
        named = {edge: f"{path.name.partition('.')[0]}+{edge:#x}" for edge in edges}
    return sorted(named.items())


@cache
def _segments(path: Path) -> list[list[int]]:
    """Of each: its offset in the file, its address and its size."""
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", _binutils("readelf", "-lW", path))
    return [[int(number, 16) for number in load] for load in loads]


def _binutils(tool: str, option: str, path: Path) -> str:
    command: list[str | Path] = [f"aarch64-linux-gnu-{tool}", option, path]
    return subprocess.run(command, capture_output=True, text=True).stdout
