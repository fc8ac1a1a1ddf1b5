"""The benchmark: a sweep over thread counts, perhaps a soak, and the time of each layer."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import LayerInfo, Manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.sizes import at_sizes, value_of
from edgeinfer.deploy.benchmark.flags import find_flags
from edgeinfer.deploy.benchmark.monitor import Monitor
from edgeinfer.deploy.benchmark.result import BenchmarkResult, LayerTiming, Telemetry, Timing
from edgeinfer.deploy.benchmark.runs import MAX_THREADS, Runs, runs_that_fit, time_runs
from edgeinfer.deploy.benchmark.telemetry import Reading
from edgeinfer.deploy.staging import Staged

# By default each thread count gets about this long, within these numbers of runs.
_SECONDS_PER_COUNT = 3.0
_FEWEST_RUNS, _MOST_RUNS = 10, 1000
_READINGS_PER_SOAK = 240
# Every run's time comes back from the device, as text.
_MOST_SOAK_RUNS = 10_000_000


@dataclass(frozen=True)
class _Stage:
    timing: Timing
    runs: Runs
    readings: list[Reading]


def benchmark(
    staged: Staged,
    *,
    threads: int | None = None,
    runs: int | None = None,
    warmup: int | None = None,
    duration: float | None = None,
    layers: bool = False,
    fast_enough_ms: float | None = None,
    progress: Progress = SILENT,
) -> BenchmarkResult:
    """Without `threads`, sweeps up to the device's cores. `duration` soaks the fastest count.

    With `fast_enough_ms`, the sweep goes downwards and ends at the first median within it.
    """
    monitor = Monitor(staged.device)
    before = monitor.read()
    where = f"{staged.manifest.model} on {staged.device.name}"
    # An emulator's times mean nothing, so no more of them are taken than was asked for.
    counts = [threads] if threads else [1] if staged.emulated else thread_counts(before.cores or 1)

    def stage(count: int, seconds: float | None = None) -> _Stage:
        timed = runs or 1
        if not runs and not staged.emulated:
            timed = runs_that_fit(staged, count, _SECONDS_PER_COUNT, _FEWEST_RUNS, _MOST_RUNS)
        untimed = warmup if warmup is not None else 0 if staged.emulated else max(2, timed // 10)
        with monitor.watching(max(1.0, (seconds or 0) / _READINGS_PER_SOAK)) as readings:
            answer = time_runs(staged, count, runs=timed, warmup=untimed, duration=seconds)
        return _Stage(Timing.of(answer.threads, untimed, answer.samples_ms), answer, readings)

    sweep = []
    for count in reversed(counts) if fast_enough_ms else counts:
        with progress.step(f"Timing {where} with {count} thread{'s' * (count > 1)}"):
            sweep.append(stage(count))
        if fast_enough_ms and sweep[-1].timing.latency_ms.median <= fast_enough_ms:
            break
    main = min(sweep, key=lambda each: each.timing.latency_ms.median)
    during = [reading for each in sweep for reading in each.readings]
    if duration:
        longest = _MOST_SOAK_RUNS * main.timing.latency_ms.median / 1000
        if duration > longest:
            raise UsageError(
                f"A soak has at most {_MOST_SOAK_RUNS:,} runs, which this model makes in "
                f"{longest:.0f} s. Give a shorter --duration."
            )
        with progress.step(f"Soaking {where} for {duration:g} s"):
            main = stage(main.timing.threads, duration)
        during += main.readings
    telemetry = Telemetry(before=before, during=during, after=monitor.read())

    by_layer = []
    if layers:
        with progress.step(f"Timing the layers of {where}"):
            count = main.timing.threads
            repeats = 1 if staged.emulated else min(main.timing.runs, 30)
            answer = time_runs(
                staged, count, runs=repeats, warmup=min(main.timing.warmup, 2), layers=True
            )
            by_layer = layer_timings(staged.manifest, answer.layers_ms, count, answer.sizes)

    watts = [each.power_w for each in main.readings if each.power_w and not staged.emulated]
    return BenchmarkResult(
        **dict(main.timing),
        emulated=staged.emulated,
        flags=find_flags(main.timing, telemetry, staged.emulated),
        sweep=sorted((each.timing for each in sweep), key=lambda timing: timing.threads),
        load_ms=main.runs.load_ms,
        first_result_ms=main.runs.first_result_ms,
        # A soak's own samples would count as the model's memory.
        peak_memory_bytes=max(each.runs.peak_memory_bytes for each in sweep),
        energy_mj=statistics.median(watts) * main.timing.latency_ms.median if watts else None,
        soak_seconds=duration,
        layers=by_layer,
        sizes=main.runs.sizes,
        telemetry=telemetry,
    )


def thread_counts(cores: int) -> list[int]:
    """The powers of two below `cores`, and `cores` itself, as far as a context has threads."""
    cores = min(cores, MAX_THREADS)
    return [1 << power for power in range((cores - 1).bit_length())] + [cores]


def _speed_up(precision: str, cpu_features: tuple[str, ...]) -> int:
    """How many times as many multiplications as in fp32 one instruction makes at best."""
    if precision == "int8":
        return 4 if {"asimddp", "avx512_vnni", "avx_vnni"} & set(cpu_features) else 2
    return 2 if precision == "fp16" and "asimdhp" in cpu_features else 1


def _at_sizes(layer: LayerInfo, sizes: Mapping[str, int]) -> LayerInfo:
    """Traffic other than the weights' is taken to go with the size of the layer's tensors."""
    if layer.taken and not value_of(layer.taken, sizes):
        return layer.model_copy(update={"flops": 0, "bytes": 0})
    tensors = layer.inputs + layer.outputs
    largest = sum(info.elements for info in tensors)
    share = sum(at_sizes(info, sizes).elements for info in tensors) / (largest or 1)
    weights = min(layer.weight_bytes, layer.bytes)
    flops = value_of(layer.flops_formula, sizes) if layer.flops_formula else layer.flops
    traffic = weights + round((layer.bytes - weights) * share)
    return layer.model_copy(update={"flops": flops, "bytes": traffic})


def layer_timings(
    manifest: Manifest, layers_ms: list[float], threads: int, sizes: Mapping[str, int] | None = None
) -> list[LayerTiming]:
    layers = [_at_sizes(layer, sizes) if sizes else layer for layer in manifest.layers]
    target = manifest.target
    peak_gflops = target.peak_gflops_per_core * min(threads, target.cores)
    return [
        LayerTiming(
            name=layer.name,
            operator=layer.operator,
            kernel=layer.kernel,
            ms=ms,
            flops=layer.flops,
            gflops=layer.flops / ms / 1e6 if ms else 0,
            bytes=layer.bytes,
            roofline_ms=max(
                layer.flops / (peak_gflops * _speed_up(layer.precision, target.cpu_features)),
                layer.bytes / target.bandwidth_gb_s,
            )
            / 1e6,
        )
        for layer, ms in zip(layers, layers_ms, strict=True)
    ]
