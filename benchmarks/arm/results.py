"""What the Arm race found, as results.json holds it and as Markdown."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from benchmarks.arm.boards import BOARDS
from benchmarks.arm.counts import Cost, Count
from benchmarks.tables import escaped, table

OURS = "edgeinfer"


class Entry(BaseModel):
    """With a `problem`, its figures do not count."""

    engine: str
    count: Count | None = None
    problem: str = ""


class Race(BaseModel):
    board: str
    model: str
    entries: list[Entry]

    def counts(self) -> dict[str, Count]:
        return {e.engine: e.count for e in self.entries if e.count and not e.problem}

    def speedup(self) -> float | None:
        """The best peer's cycles divided by ours."""
        cycles = {engine: count.cycles for engine, count in self.counts().items()}
        own = cycles.pop(OURS, None)
        return min(cycles.values()) / own if own and cycles else None


class Results(BaseModel):
    format_version: int = 1
    versions: dict[str, str]
    outputs_checked: bool
    races: list[Race] = Field(default_factory=list)


def markdown(results: Results) -> str:
    engines = list(dict.fromkeys(entry.engine for race in results.races for entry in race.entries))

    def row(race: Race, figure: Callable[[Count], str]) -> list[str]:
        figures = {engine: figure(count) for engine, count in race.counts().items()}
        board = f"{race.board} ({BOARDS[race.board].core})"
        return [board, race.model, *(figures.get(engine, "–") for engine in engines)]

    def cost(count: Count) -> str:
        return f"{count.cycles / 1e6:.1f} / {count.dram_bytes / 1e6:.1f}"

    costs = [
        [
            *row(race, cost),
            f"{ratio:.2f}" if (ratio := race.speedup()) else "–",
        ]
        for race in results.races
    ]
    instructions = [row(race, lambda c: f"{c.instructions / 1e6:.1f}") for race in results.races]
    problems = [
        escaped(f"- {entry.engine} on {race.model}, {race.board}: {entry.problem}")
        + (f" (it counted {cost(entry.count)})" if entry.count else "")
        for race in results.races
        for entry in race.entries
        if entry.problem
    ]
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"Estimates from an emulator, not a board's times; {versions}. One inference on one thread."
        + " The outputs were not checked." * (not results.outputs_checked),
        "Millions of core cycles / MB of DRAM traffic, and the best peer's cycles over ours:",
        table(["Board", "Model", *engines, "Ratio"], costs),
        "Millions of instructions:",
        table(["Board", "Model", *engines], instructions),
    ]
    if problems:
        parts += ["Left out:", "\n".join(problems)]
    return "\n\n".join(parts) + "\n"


def profiles(results: Results) -> str:
    """Where each engine's cycles and traffic go."""

    def row(name: str, cost: Cost) -> list[str]:
        figures = (cost.cycles, cost.instructions, cost.dram_bytes)
        return [name[:100], *(f"{figure / 1e6:.2f}" for figure in figures)]

    parts = []
    for race in results.races:
        for engine, count in race.counts().items():
            rows = [row("All", count), *(row(*item) for item in count.functions.items())]
            parts.append(escaped(f"## {engine} on {race.model}, {race.board}"))
            parts.append(table(["Function", "M cycles", "M instructions", "DRAM MB"], rows))
    return "\n\n".join(parts) + "\n"
