"""What a benchmark found, as results.json holds it."""

import datetime
import statistics

from pydantic import BaseModel, Field, computed_field

_MOST_BACKGROUND_LOAD = 0.2


class Entry(BaseModel):
    """One engine on one model. With a `problem`, its figures do not count."""

    engine: str
    is_ours: bool
    held_to_avx2: bool = False
    # The name of our entry, of which this is another version. It is then no peer.
    baseline_of: str = ""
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
    # How many CPUs other programs kept busy meanwhile.
    background_load: float = 0

    def finishers(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.problem]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def speedups(self) -> dict[str, Ratio]:
        """The fastest correct peer's time divided by ours, for each of our builds.

        Where peers were held to AVX2, our AVX2 build is set against those alone.
        """
        peers = [entry for entry in self.finishers() if not (entry.is_ours or entry.baseline_of)]
        any_held = any(entry.held_to_avx2 for entry in self.entries if not entry.is_ours)
        ratios = {}
        for ours in (entry for entry in self.finishers() if entry.is_ours):
            is_held = ours.held_to_avx2 and any_held
            if rivals := [peer for peer in peers if peer.held_to_avx2 or not is_held]:
                ratios[ours.engine] = Ratio.of(min(rivals, key=lambda peer: peer.median_ms), ours)
        return ratios

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gains(self) -> dict[str, Ratio]:
        """The baseline's time divided by ours, for each of our builds."""
        by_name = {entry.engine: entry for entry in self.finishers()}
        return {
            entry.baseline_of: Ratio.of(entry, by_name[entry.baseline_of])
            for entry in by_name.values()
            if entry.baseline_of in by_name
        }


class Results(BaseModel):
    format_version: int = 1
    date: datetime.date = Field(default_factory=datetime.date.today)
    machine: str
    versions: dict[str, str]
    # Peers that used wider instructions than our AVX2 build, having no switch against it.
    not_held_to_avx2: list[str] = Field(default_factory=list)
    rounds: int
    races: list[Race] = Field(default_factory=list)

    def warning(self) -> str:
        """Engines whose threads spin suffer most from a busy machine, which skews the ratios."""
        busy = [race for race in self.races if race.background_load > _MOST_BACKGROUND_LOAD]
        if not busy:
            return ""
        return (
            f"Do not trust these figures: other programs were busy during {len(busy)} of "
            f"{len(self.races)} runs, on up to {max(r.background_load for r in busy):.1f} CPUs."
        )

    def engines(self) -> list[str]:
        return list(dict.fromkeys(entry.engine for race in self.races for entry in race.entries))
