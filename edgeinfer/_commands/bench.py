"""edgeinfer bench"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeinfer._commands import _measuring
from edgeinfer._commands._common_flags import (
    Seconds,
    json_option,
)
from edgeinfer._commands._option_flags import shape_flag
from edgeinfer._console import TerminalProgress, print_table, print_text
from edgeinfer.core.errors import UsageError
from edgeinfer.core.figures import figure, size_text

if TYPE_CHECKING:
    from edgeinfer.deploy.benchmark import BenchmarkResult


@click.command("bench")
@_measuring.bundle_argument
@click.option(
    "--threads", metavar="N", type=click.IntRange(min=1), help="[default: 1, 2, 4... every core]"
)
@click.option(
    "--runs",
    metavar="N",
    type=click.IntRange(min=1),
    help="Timed runs for each thread count.  [default: about 3 s of them]",
)
@click.option(
    "--warmup",
    metavar="N",
    type=click.IntRange(min=0),
    help="Untimed runs before them.  [default: a tenth as many]",
)
@click.option(
    "--duration",
    metavar="SECONDS",
    type=Seconds(),
    help="Then soak for this long, watching temperature and throttling.",
)
@shape_flag("NAME=1x128", "The shape to time, of an input with a range.  [default: the largest]")
@click.option("--layers", is_flag=True, help="Time each layer, inside the whole network.")
@click.option(
    "--baseline",
    metavar="REPORT.json",
    type=click.Path(path_type=Path),
    help="Exit with 1 if slower than that report by more than the noise.",
)
@_measuring.device_option
@_measuring.report_option
@json_option
def command(
    bundle: Path,
    threads: int | None,
    runs: int | None,
    warmup: int | None,
    duration: float | None,
    shapes: dict[str, str],
    layers: bool,
    baseline: Path | None,
    device: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Time a bundle, and say when not to believe the times.

    With --report, parity is checked too, since a report starts with the verdict.
    """
    from edgeinfer._measure import bench_bundle
    from edgeinfer._settings import find_settings
    from edgeinfer.deploy.report import compare_with_baseline, read_report, require_writable

    progress = TerminalProgress()
    if report:
        require_writable(report)
    earlier = read_report(baseline) if baseline else None
    entry = bench_bundle(
        bundle,
        find_settings(),
        threads=threads,
        runs=runs,
        warmup=warmup,
        duration=duration,
        shapes=shapes,
        layers=layers,
        parity=report is not None,
        device=device,
        progress=progress,
    )
    assert entry.benchmark is not None
    if not as_json:
        _measuring.print_heading(entry)
        _print_benchmark(entry.benchmark)
        if entry.parity and entry.parity.passed:
            print_text(entry.parity.summary, colour="green")
        if entry.price:
            print_text(entry.price.summary)
    try:
        entry.baseline = compare_with_baseline(entry, earlier) if earlier else None
    except UsageError:
        _measuring.conclude(entry, report, as_json, progress)  # A long soak is worth keeping.
        raise
    if entry.baseline and not entry.baseline.regressed and not as_json:
        print_text(entry.baseline.summary, colour="green")
    _measuring.conclude(entry, report, as_json, progress)


def _print_benchmark(result: BenchmarkResult) -> None:
    from edgeinfer.core.sizes import sizes_text
    from edgeinfer.deploy.benchmark.wording import telemetry_rows

    for flag in result.flags:
        print_text(flag.text, colour="yellow")
    if result.sizes:
        print_text(f"At {sizes_text(result.sizes)}.")
    print_text()
    headers = ("threads", "runs", "median ms", "p90 ms", "p99 ms", "min ms", "")
    timings = [(timing, "emulated" if result.emulated else "") for timing in result.sweep]
    timings += [(result, f"soak of {result.soak_seconds:g} s")] if result.soak_seconds else []
    rows = []
    for timing, remark in timings:
        ms = timing.latency_ms
        figures = map(figure, (ms.median, ms.p90, ms.p99, ms.min))
        rows.append((timing.threads, timing.runs, *figures, remark))
    print_table(headers, rows, right=headers[:-1])
    energy = f", {figure(result.energy_mj)} mJ an inference" if result.energy_mj else ""
    print_text(
        f"\nLoad {figure(result.load_ms)} ms, first result at {figure(result.first_result_ms)} ms, "
        f"peak memory {size_text(result.peak_memory_bytes)}{energy}."
    )
    if conditions := telemetry_rows(result.telemetry):
        print_text()
        print_table(("", "before", "during", "after"), conditions)
    elif not result.emulated:
        print_text("No clock or temperature sensor was found, so throttling would go unseen.")
    if result.layers:
        _print_layers(result)


def _print_layers(result: BenchmarkResult) -> None:
    total = sum(layer.ms for layer in result.layers)
    headers = ("#", "layer", "operator", "kernel", "ms", "share", "GFLOP/s", "bytes", "roofline ms")
    rows = [
        (
            index,
            layer.name,
            layer.operator,
            layer.kernel,
            f"{layer.ms:.4f}",
            f"{layer.ms / (total or 1):.1%}",
            f"{layer.gflops:.1f}",
            size_text(layer.bytes),
            f"{layer.roofline_ms:.4f}",
        )
        for index, layer in enumerate(result.layers)
    ]
    print_text(f"\nLayers, with threads = {result.threads}: {figure(total)} ms in all.")
    print_table(headers, rows, right=("#", *headers[4:]))
