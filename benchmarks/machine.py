"""What the benchmarks ran on, and what else ran there."""

import os
import platform
import re
import time
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path


def describe_machine() -> str:
    """A board's name where it has one, else the CPU's."""
    board = Path("/proc/device-tree/model")
    cpu = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = board.read_text().rstrip("\0") if board.exists() else cpu[1] if cpu else "Unnamed CPU"
    return f"{name}, {platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def versions(packages: Iterable[str]) -> dict[str, str]:
    return {package: metadata.version(package) for package in packages}


class BackgroundLoad:
    """Counts from its creation. Our own child processes must have ended when it is read."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._seconds = _foreign_cpu_seconds()

    def cpus(self) -> float:
        return max(0, _foreign_cpu_seconds() - self._seconds) / (time.monotonic() - self._started)


def _foreign_cpu_seconds() -> float:
    usable = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    ticks = 0
    for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in usable:
            user, nice, system, _idle, _waiting, _irq, _softirq, stolen = map(int, counts[:8])
            ticks += user + nice + system + stolen
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
