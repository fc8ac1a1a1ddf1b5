"""What this machine's CPU is and can run."""

import platform
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def _cpuinfo(field: str) -> list[str]:
    """Each core's value."""
    text = Path("/proc/cpuinfo").read_text()
    return re.findall(rf"^(?:{field})\s*:(.*)$", text, re.MULTILINE)


def host_architecture() -> str:
    return platform.machine()


def host_features() -> frozenset[str]:
    return frozenset(word for line in _cpuinfo("flags|Features")[:1] for word in line.split())


def host_cpu_parts() -> frozenset[int]:
    return frozenset(int(part, 16) for part in _cpuinfo("CPU part"))


def runs_here(architecture: str, cpu_features: Iterable[str]) -> bool:
    return architecture == host_architecture() and host_features().issuperset(cpu_features)
