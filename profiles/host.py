"""What this machine's CPU is and can run."""

import platform
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def _cpuinfo(field: str) -> list[str]:
    text = Path("/proc/cpuinfo").read_text()
    match = re.search(rf"^(?:{field})\s*:(.*)$", text, re.MULTILINE)
    return match[1].split() if match else []


def host_architecture() -> str:
    return platform.machine()


def host_features() -> frozenset[str]:
    return frozenset(_cpuinfo("flags|Features"))


def host_cpu_part() -> int | None:
    words = _cpuinfo("CPU part")
    return int(words[0], 16) if words else None


def runs_here(architecture: str, cpu_features: Iterable[str]) -> bool:
    return architecture == host_architecture() and host_features().issuperset(cpu_features)
