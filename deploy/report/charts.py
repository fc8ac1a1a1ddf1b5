"""The geometry of the report's charts, in percent of the plot, so that CSS can size them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edgeinfer.checking.accuracy_loss.result import AccuracyLoss
from edgeinfer.checking.parity.noise import db_text
from edgeinfer.checking.parity.result import ParityResult
from edgeinfer.core.figures import figure, size_text
from edgeinfer.deploy.benchmark.result import BenchmarkResult
from edgeinfer.deploy.report.schema import BuildInfo

Tone = Literal["main", "good", "warn", "bad", "guide"]

_HISTOGRAM_BINS = 40
# The error chart spans these powers of ten of the budget.
_LOWEST_POWER, _HIGHEST_POWER = -4, 1


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    height: float
    tip: str
    tone: Tone = "main"


@dataclass(frozen=True)
class Line:
    # Left and height.
    points: list[tuple[float, float]]
    tone: Tone = "main"


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    # Positions, with their labels.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    bars: list[Bar] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    wide: bool = False


@dataclass(frozen=True)
class Axis:
    """A linear axis that ends on round numbers."""

    low: float
    high: float
    step: float

    @staticmethod
    def covering(low: float, high: float) -> "Axis":
        span = high - low or abs(high) / 10 or 1
        unit = 10.0 ** math.floor(math.log10(span / 4))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= span / 4.5)
        first = math.floor(low / step)
        return Axis(first * step, max(math.ceil(high / step), first + 1) * step, step)

    def place(self, value: float) -> float:
        return 100 * (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        steps = range(round((self.high - self.low) / self.step) + 1)
        return [(self.place(v), f"{v:g}") for v in (self.low + n * self.step for n in steps)]


def _columns(
    heights: Sequence[float], tips: Sequence[str], tones: Sequence[Tone] = (), fill: float = 0.8
) -> list[Bar]:
    pitch = 100 / len(heights)
    return [
        Bar((n + (1 - fill) / 2) * pitch, fill * pitch, height, tip, tones[n] if tones else "main")
        for n, (height, tip) in enumerate(zip(heights, tips, strict=True))
    ]


def _steps(heights: Sequence[float]) -> Line:
    pitch = 100 / len(heights)
    corners = [((n + end) * pitch, height) for n, height in enumerate(heights) for end in (0, 1)]
    return Line(corners, "guide")


def _layer_ticks(count: int) -> list[tuple[float, str]]:
    step = max(1, round(Axis.covering(0, count).step))
    return [(100 * (index + 0.5) / count, str(index)) for index in range(0, count, step)]


def latency_chart(result: BenchmarkResult) -> Chart:
    latency = result.latency_ms
    # One stall would squeeze all the other runs into a single bar.
    x = Axis.covering(latency.min, min(latency.max, 2 * latency.p99 - latency.min))
    clipped = np.clip(result.samples_ms, x.low, x.high)
    counts, edges = np.histogram(clipped, _HISTOGRAM_BINS, (x.low, x.high))
    y = Axis.covering(0, max(4, counts.max()))
    tips = [f"{count} from {edge:.4g} ms" for count, edge in zip(counts, edges, strict=False)]
    marks = (latency.median, latency.p90, latency.p99)
    return Chart(
        "Latency distribution",
        "Runs by milliseconds; the dashes are the median, p90 and p99."
        + (f" The slowest took {figure(latency.max)} ms." if latency.max > x.high else ""),
        x.ticks(),
        y.ticks(),
        _columns([y.place(count) for count in counts], tips),
        [Line([(x.place(ms), 0), (x.place(ms), 100)], "guide") for ms in marks],
    )


def scaling_chart(result: BenchmarkResult) -> Chart:
    counts = [timing.threads for timing in result.sweep]
    medians = [timing.latency_ms.median for timing in result.sweep]
    y = Axis.covering(0, max(medians))
    tips = [f"{figure(ms)} ms, {medians[0] / ms:.2f}×" for ms in medians]
    return Chart(
        "Thread scaling",
        "Median milliseconds by threads; the dashes are perfect scaling.",
        [(100 * (n + 0.5) / len(counts), str(count)) for n, count in enumerate(counts)],
        y.ticks(),
        _columns([y.place(ms) for ms in medians], tips, fill=0.5),
        [_steps([y.place(medians[0] * counts[0] / count) for count in counts])],
    )


def time_chart(result: BenchmarkResult) -> Chart:
    layers = result.layers
    y = Axis.covering(0, max(max(layer.ms, layer.roofline_ms) for layer in layers))
    tips = [
        f"{layer.name} ({layer.kernel}): {figure(layer.ms)} ms, {figure(layer.gflops)} GFLOP/s"
        for layer in layers
    ]
    return Chart(
        "Time by layer",
        "Milliseconds inside the whole network. The dashes are the roofline, from the profile's "
        "arithmetic rate and bandwidth; Winograd and cached data can beat it.",
        _layer_ticks(len(layers)),
        y.ticks(),
        _columns([y.place(layer.ms) for layer in layers], tips),
        [_steps([y.place(layer.roofline_ms) for layer in layers])],
        wide=True,
    )


def error_chart(result: ParityResult) -> Chart:
    y = Axis(_LOWEST_POWER, _HIGHEST_POWER, 1)
    heights: list[float] = []
    tips: list[str] = []
    tones: list[Tone] = []
    for layer in result.layers:
        worst = layer.worst
        used = worst.budget_used if worst else 0
        # A NaN on one side alone fails with no error to measure.
        used = used if layer.passed or used > 1 else math.inf
        heights.append(min(y.place(math.log10(max(used, 10.0**_LOWEST_POWER))), 100))
        told = (
            (worst.problem or f"{used:.2%} of its budget") if worst else "checked with its readers"
        )
        tips.append(f"{layer.name}: {told}")
        tones.append("bad" if not layer.passed else "warn" if layer.jumped else "good")
    return Chart(
        "Error by layer",
        f"{'Noise' if 'fp16' in result.precision else 'Largest error'} as a share of its budget, "
        "which is dashed.",
        _layer_ticks(len(heights)),
        [(y.place(p), f"{100 * 10.0**p:g}%") for p in range(_LOWEST_POWER, _HIGHEST_POWER + 1)],
        _columns(heights, tips, tones),
        [_steps([y.place(0)])],
    )


def noise_chart(loss: AccuracyLoss, layer_count: int) -> Chart:
    """Of amplitudes, on which the costliest layers stand out as they do not in decibels."""

    def percent(ratio_db: float) -> float:
        return float(100 * 10 ** (-max(ratio_db, 0) / 20))

    largest = max(percent(min(layer.snr_db, layer.own_snr_db)) for layer in loss.layers)
    y = Axis.covering(0, largest)
    pitch = 100 / layer_count
    costliest = {layer.index for layer in loss.costliest}
    bars = [
        Bar(
            (layer.index + 0.1) * pitch,
            0.8 * pitch,
            y.place(percent(layer.own_snr_db)),
            f"{layer.name}: {db_text(layer.own_snr_db)} alone, {db_text(layer.snr_db)} in all",
            "warn" if layer.index in costliest else "main",
        )
        for layer in loss.layers
    ]
    points = [((each.index + 0.5) * pitch, y.place(percent(each.snr_db))) for each in loss.layers]
    return Chart(
        "Noise by layer",
        "Percent of the signal; 1 is 40 dB and 10 is 20 dB. Bars are what each layer adds, and the "
        "dashes all that its result carries.",
        _layer_ticks(layer_count),
        y.ticks(),
        bars,
        [Line(points, "guide")],
        wide=True,
    )


def arena_chart(build: BuildInfo) -> Chart:
    unit, factor = ("MB", 1e6) if build.arena_bytes >= 1e6 else ("kB", 1e3)
    y = Axis.covering(0, build.arena_bytes / factor)
    return Chart(
        "Arena over time",
        f"{unit} in use at each layer; the dashes are the arena's {size_text(build.arena_bytes)}.",
        _layer_ticks(len(build.arena_by_layer)),
        y.ticks(),
        _columns(
            [y.place(used / factor) for _, used in build.arena_by_layer],
            [f"{name}: {size_text(used)}" for name, used in build.arena_by_layer],
        ),
        [_steps([y.place(build.arena_bytes / factor)])],
    )


def _trace(title: str, caption: str, points: list[tuple[float, float]], tone: Tone) -> list[Chart]:
    if len(points) < 2:
        return []
    x = Axis.covering(0, points[-1][0])
    y = Axis.covering(min(value for _, value in points), max(value for _, value in points))
    line = Line([(x.place(seconds), y.place(value)) for seconds, value in points], tone)
    return [Chart(title, caption, x.ticks(), y.ticks(), lines=[line])]


def soak_charts(result: BenchmarkResult, seconds: float) -> list[Chart]:
    telemetry = result.telemetry
    readings = (telemetry.before, *telemetry.during, telemetry.after)
    degrees = [(r.seconds, r.temperature_c) for r in readings if r.temperature_c is not None]
    clocks = [(r.seconds, r.clock_mhz) for r in telemetry.during if r.clock_mhz is not None]
    groups = np.array_split(result.samples_ms, min(len(result.samples_ms), 100))
    ends = np.cumsum([group.sum() for group in groups])
    latencies = [
        (seconds * end / ends[-1], float(np.median(group)))
        for end, group in zip(ends, groups, strict=True)
    ]
    return [
        *_trace("Latency during the soak", "Median milliseconds by seconds.", latencies, "main"),
        *_trace("Temperature", "°C by seconds since the benchmark began.", degrees, "warn"),
        *_trace("Clock", "MHz by seconds since the benchmark began.", clocks, "main"),
    ]
