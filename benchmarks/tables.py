"""Results as Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence

from benchmarks.results import Entry, Race, Results


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too. All columns but the first hold numbers."""
    lines = [[_escaped(cell) for cell in line] for line in (headers, *rows)]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |"
        for line in lines
    )


def markdown(results: Results) -> str:
    engines = results.engines()
    ours = [name for name in engines if any(name in race.speedups for race in results.races)]

    def row(race: Race, figure: Callable[[Entry], str]) -> list[str]:
        figures = {entry.engine: figure(entry) for entry in race.finishers()}
        return [race.model, str(race.threads), *(figures.get(name, "–") for name in engines)]

    def by_engine(figure: Callable[[Entry], str]) -> str:
        return table(["Model", "Threads", *engines], [row(race, figure) for race in results.races])

    speedups = [
        [race.model, str(race.threads), *(str(race.speedups.get(name, "–")) for name in ours)]
        for race in results.races
    ]
    problems = dict.fromkeys(
        _escaped(f"- {entry.engine} on {race.model}: {entry.problem}")
        for race in results.races
        for entry in race.entries
        if entry.problem
    )
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"{results.machine}; {versions}; {results.rounds} rounds, {results.date}. Every engine "
        "runs the same ONNX file, in fp32 unless that file is quantised."
    ]
    if warning := results.warning():
        parts.append(f"**{warning}**")
    if ours:
        parts += [
            "The fastest peer's time divided by ours (median, and the middle half of the rounds):",
            table(["Model", "Threads", *ours], speedups),
        ]
    parts += [
        "Latency, ms:",
        by_engine(lambda entry: f"{entry.median_ms:.2f}"),
        "Peak memory, MB (a peer's without Python and its import):",
        by_engine(lambda entry: f"{entry.peak_memory_bytes / 1e6:.0f}"),
        "Time to first result, ms (a peer's without Python and its import):",
        by_engine(lambda entry: f"{entry.first_result_ms:.0f}"),
    ]
    if problems:
        parts += ["Left out:", "\n".join(problems)]
    return "\n\n".join(parts) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\|<*`\[]", r"\\\g<0>", " ".join(text.split()))
