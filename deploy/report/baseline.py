"""Tells a slowdown from noise, against an earlier report."""

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.benchmark.result import Timing
from edgeinfer.deploy.report.schema import Comparison, DeviceReport, Report

# Two quiet runs of one binary differ by a few percent, however tight each one's samples are.
_LEAST_NOISE = 0.05


def compare_with_baseline(current: DeviceReport, baseline: Report) -> Comparison:
    """Raises where there is nothing to compare, so that a gate in CI cannot pass unchecked."""
    timed = {(each.name, each.model): each.benchmark for each in baseline.devices if each.benchmark}
    earlier = timed.get((current.name, current.model))
    if earlier is None:
        held = ", ".join(f"{model} on {name}" for name, model in timed) or "no times"
        raise UsageError(
            f"The baseline has no times for {current.model} on {current.name}; it has {held}. "
            "Record a new one with --report."
        )
    if current.benchmark is None:
        raise UsageError("--baseline needs a benchmark, and none was run.")
    if current.benchmark.emulated or earlier.emulated:
        raise UsageError("Emulated times cannot be compared. Use --baseline with a real device.")
    if current.benchmark.sizes != earlier.sizes:
        raise UsageError(
            f"The baseline was timed at other sizes: {earlier.sizes or 'fixed ones'}. Give the "
            "same --shape, or record a new one with --report."
        )
    before = {timing.threads: timing for timing in earlier.sweep}
    shared = [now for now in current.benchmark.sweep if now.threads in before]
    if not shared:
        raise UsageError(
            f"The baseline was timed at other thread counts. Add --threads {earlier.threads}."
        )
    comparisons = (_compare(before[now.threads], now) for now in shared)
    return max(comparisons, key=lambda each: each.change - each.noise)


def _compare(before: Timing, now: Timing) -> Comparison:
    old, new = before.latency_ms, now.latency_ms
    change = new.median / old.median - 1
    noise = max(_LEAST_NOISE, (old.spread + new.spread) / old.median)
    return Comparison(
        threads=now.threads,
        baseline_ms=old.median,
        current_ms=new.median,
        change=change,
        noise=noise,
        regressed=change > noise,
    )
