"""Latencies as an SVG bar chart: a row for each model, a column for each thread count."""

from collections.abc import Iterator, Mapping
from html import escape
from itertools import cycle

from benchmarks.results import Race, Results

_OUR_COLOURS = ("#0b62c4", "#6db1f2")
_PEER_COLOURS = ("#2f343a", "#59616a", "#8c949d", "#b4bbc3", "#d9dde2")
_LABEL_WIDTH, _COLUMN_WIDTH, _LONGEST_BAR = 200, 360, 240
_BAR_PITCH, _GAP, _TOP = 15, 16, 100


def chart(results: Results) -> str:
    engines = results.engines()
    models = list(dict.fromkeys(race.model for race in results.races))
    threads = list(dict.fromkeys(race.threads for race in results.races))
    ours = {entry.engine for race in results.races for entry in race.entries if entry.is_ours}
    palettes = {True: cycle(_OUR_COLOURS), False: cycle(_PEER_COLOURS)}
    colours = {engine: next(palettes[engine in ours]) for engine in engines}
    row_height = len(engines) * _BAR_PITCH + _GAP

    title = "Latency in ms, and speed over the fastest peer. Each model has its own scale."
    shapes = [
        _text(_GAP, 24, title, bold=True),
        _text(_GAP, 42, results.warning() or results.machine),
    ]
    legend_end = _GAP
    for engine, colour in colours.items():
        shapes += [_bar(legend_end, 54, 12, colour), _text(legend_end + 17, 64, engine)]
        legend_end += 35 + 7 * len(engine)
    for column, count in enumerate(threads):
        heading = f"{count} thread{'s' * (count > 1)}"
        shapes.append(_text(_LABEL_WIDTH + column * _COLUMN_WIDTH, _TOP - 8, heading, bold=True))
    for row, model in enumerate(models):
        top = _TOP + row * row_height
        shapes.append(_text(_GAP, top + 10, model if len(model) < 28 else f"{model[:26]}…"))
        races = [race for race in results.races if race.model == model]
        slowest = max((e.median_ms for race in races for e in race.finishers()), default=1)
        for race in races:
            left = _LABEL_WIDTH + threads.index(race.threads) * _COLUMN_WIDTH
            shapes += _bars(race, left, top, _LONGEST_BAR / slowest, colours)

    width = max(_LABEL_WIDTH + len(threads) * _COLUMN_WIDTH, legend_end)
    height = _TOP + len(models) * row_height
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" font-family="sans-serif" font-size="12" fill="#1f2328" role="img">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bars(
    race: Race, left: int, top: int, pixels_per_ms: float, colours: Mapping[str, str]
) -> Iterator[str]:
    for entry in race.entries:
        y = top + list(colours).index(entry.engine) * _BAR_PITCH
        if entry.problem:
            yield _text(left, y + 10, f"{entry.engine}: no valid result")
            continue
        length = entry.median_ms * pixels_per_ms
        speedup = race.speedups.get(entry.engine)
        label = f"{entry.median_ms:.1f}" + (f" ({speedup.median:.2f}×)" if speedup else "")
        yield _bar(left, y, length, colours[entry.engine])
        yield _text(left + length + 5, y + 10, label, bold=entry.is_ours)


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="12" fill="{colour}"/>'


def _text(x: float, y: float, text: str, bold: bool = False) -> str:
    weight = ' font-weight="bold"' * bold
    return f'<text x="{x:.0f}" y="{y}"{weight}>{escape(text)}</text>'
