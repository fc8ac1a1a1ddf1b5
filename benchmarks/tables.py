"""Results as Markdown."""

import re
from collections.abc import Callable, Iterable, Sequence

from benchmarks.results import Entry, Race, Ratio, Results


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too. All columns but the first hold numbers."""
    lines = [[escaped(cell) for cell in line] for line in (headers, *rows)]
    widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |"
        for line in lines
    )


def markdown(results: Results) -> str:
    engines = results.engines()

    def row(race: Race, figure: Callable[[Entry], str]) -> list[str]:
        figures = {entry.engine: figure(entry) for entry in race.finishers()}
        return [race.model, str(race.threads), *(figures.get(name, "–") for name in engines)]

    def by_engine(figure: Callable[[Entry], str]) -> str:
        return table(["Model", "Threads", *engines], [row(race, figure) for race in results.races])

    def ratios(whose: str, of: Callable[[Race], dict[str, Ratio]]) -> list[str]:
        ours = [name for name in engines if any(name in of(race) for race in results.races)]
        rows = [
            [race.model, str(race.threads), *(str(of(race).get(name, "–")) for name in ours)]
            for race in results.races
        ]
        title = f"{whose} time divided by ours (median, and the middle half of the rounds):"
        return [title, table(["Model", "Threads", *ours], rows)] if ours else []

    problems = dict.fromkeys(
        escaped(f"- {entry.engine} on {race.model}: {entry.problem}")
        + (
            f" (it took {entry.median_ms:.2f} ms; threads: {race.threads})"
            if entry.rounds_ms
            else ""
        )
        for race in results.races
        for entry in race.entries
        if entry.problem
    )
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"{results.machine}; {versions}; {results.rounds} rounds, {results.date}. Every engine "
        "runs the same model, in fp32 unless it is quantised or its row says fp16."
    ]
    if warning := results.warning():
        parts.append(f"**{warning}**")
    parts += ratios("The baseline's", lambda race: race.gains)
    parts += ratios("The fastest peer's", lambda race: race.speedups)
    if results.not_held_to_avx2:
        parts.append(
            f"These cannot be held to AVX2: {', '.join(results.not_held_to_avx2)}. The ratio of "
            "x86-avx2 leaves them out wherever a peer marked avx2 ran."
        )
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


def escaped(text: str) -> str:
    return re.sub(r"[\\|<*`\[]", r"\\\g<0>", " ".join(text.split()))
