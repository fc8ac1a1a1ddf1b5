"""What a benchmark found, as results.json holds it."""

import datetime
import os
import platform
import re
import statistics
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel, Field, computed_field


class Entry(BaseModel):
    """One engine on one model. With a `problem`, its figures do not count."""

    engine: str
    is_ours: bool
    problem: str = ""
    # The median of each turn.
    rounds_ms: list[float] = Field(default_factory=list)
    first_result_ms: float = 0
    peak_memory_bytes: int = 0
    relative_error: float = 0

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)


class Ratio(BaseModel):
    """One time over another from the same round: the median, and the middle half of the rounds."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, above: Entry, below: Entry) -> "Ratio":
        ratios = [a / b for a, b in zip(above.rounds_ms, below.rounds_ms, strict=True)]
        low, median, high = statistics.quantiles(ratios, method="inclusive")
        return cls(median=median, low=low, high=high)

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f}–{self.high:.2f})"


class Race(BaseModel):
    model: str
    threads: int
    entries: list[Entry]

    def finishers(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.problem]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def speedups(self) -> dict[str, Ratio]:
        """The fastest correct peer's time divided by ours, for each of our builds."""
        peers = [entry for entry in self.finishers() if not entry.is_ours]
        if not peers:
            return {}
        fastest = min(peers, key=lambda entry: entry.median_ms)
        return {e.engine: Ratio.of(fastest, e) for e in self.finishers() if e.is_ours}


class Results(BaseModel):
    format_version: int = 1
    date: datetime.date = Field(default_factory=datetime.date.today)
    machine: str
    versions: dict[str, str]
    rounds: int
    races: list[Race] = Field(default_factory=list)

    def engines(self) -> list[str]:
        return list(dict.fromkeys(entry.engine for race in self.races for entry in race.entries))


def describe_machine() -> str:
    """A board's name where it has one, else the CPU's."""
    board = Path("/proc/device-tree/model")
    cpu = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = board.read_text().rstrip("\0") if board.exists() else cpu[1] if cpu else "Unnamed CPU"
    return f"{name}, {platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def versions(packages: Iterable[str]) -> dict[str, str]:
    return {package: metadata.version(package) for package in packages}
