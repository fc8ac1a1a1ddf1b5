"""What a benchmark measured, and the reasons to doubt it."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from edgeinfer.deploy.benchmark.telemetry import Reading

# A soak makes millions of samples; figures come from all of them, and this many are kept.
_KEPT_SAMPLES = 2000


class Latency(BaseModel):
    """Milliseconds."""

    median: float
    p90: float
    p99: float
    min: float
    max: float
    # The interquartile range.
    spread: float

    @classmethod
    def of(cls, samples_ms: Sequence[float]) -> Self:
        low, p25, p50, p75, p90, p99, high = np.percentile(samples_ms, [0, 25, 50, 75, 90, 99, 100])
        return cls(median=p50, p90=p90, p99=p99, min=low, max=high, spread=p75 - p25)


class Timing(BaseModel):
    """The runs at one thread count."""

    threads: int
    runs: int
    warmup: int
    latency_ms: Latency
    # In order of time, evenly thinned when there are many.
    samples_ms: list[float]

    @classmethod
    def of(cls, threads: int, warmup: int, samples_ms: list[float]) -> Self:
        return cls(
            threads=threads,
            runs=len(samples_ms),
            warmup=warmup,
            latency_ms=Latency.of(samples_ms),
            samples_ms=samples_ms[:: -(-len(samples_ms) // _KEPT_SAMPLES)],
        )


class LayerTiming(BaseModel):
    name: str
    operator: str
    kernel: str
    ms: float
    # Those of the direct algorithm, so Winograd can seem to beat the CPU's peak.
    flops: int
    gflops: float
    # DRAM traffic, as the planner models it.
    bytes: int
    # The least time that the profile's arithmetic rate and bandwidth allow.
    roofline_ms: float


class Telemetry(BaseModel):
    before: Reading
    during: list[Reading]
    after: Reading


class Flag(BaseModel):
    """A reason not to believe the times."""

    kind: Literal["emulated", "throttled", "noisy", "governor"]
    text: str


class BenchmarkResult(Timing):
    """The inherited figures are those of the fastest thread count in `sweep`, or of the soak."""

    emulated: bool
    flags: list[Flag]
    sweep: list[Timing]
    load_ms: float
    first_result_ms: float
    peak_memory_bytes: int
    # The whole board's, where it has a power sensor.
    energy_mj: float | None = None
    soak_seconds: float | None = None
    layers: list[LayerTiming] = []
    # Those that were timed, for a model whose sizes vary.
    sizes: dict[str, int] = {}
    telemetry: Telemetry
