"""The benchmark's arithmetic and verdicts, on a board that reports what each test tells it to."""

import json
import re
import threading
from itertools import pairwise
from pathlib import Path

import pytest

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.deploy.benchmark import benchmark, monitor
from edgeinfer.deploy.benchmark.flags import find_flags
from edgeinfer.deploy.benchmark.measure import layer_timings, thread_counts
from edgeinfer.deploy.benchmark.paired import Side
from edgeinfer.deploy.benchmark.result import Latency, Telemetry, Timing
from edgeinfer.deploy.benchmark.runs import Runs
from edgeinfer.deploy.benchmark.telemetry import Reading
from edgeinfer.deploy.device import ScriptResult
from edgeinfer.deploy.staging import Staged
from edgeinfer.generator.emit.kernel_files import kernel_text
from tests.support.reports import MANIFEST

SENSORS = "nproc\t4\nh/in1_label\tVDD_IN\nh/in1_input\t5000\nh/curr1_input\t2000\n"


class Board:
    """Takes 40, 20 and 25 ms on 1, 2 and 4 threads, and draws 10 W."""

    name = "board"

    def __init__(self, emulator=(), **answer):
        self.emulator, self.answer = emulator, answer
        self.sampled = threading.Semaphore(0)

    def run(self, script, timeout):
        if "bin/runner" not in script:
            self.sampled.release()
            return ScriptResult(0, SENSORS, "")
        words = script.split()
        options = dict(pairwise(words))
        threads, runs = int(options["--threads"]), int(options.get("--runs", 5000))
        if "--duration" in options:
            while self.sampled.acquire(blocking=False):
                pass
            assert self.sampled.acquire(timeout=30) and self.sampled.acquire(timeout=30)
        answer = {
            "threads": threads,
            "samples_ms": [{1: 40, 2: 20, 4: 25}[threads]] * runs,
            "load_ms": 3,
            "first_result_ms": 50,
            "peak_memory_bytes": 1000,
            "layers_ms": [16, 4] if "--layers" in words else [],
        }
        return ScriptResult(0, json.dumps(answer | self.answer), "")


def bench(board, **options):
    return benchmark(Staged(board, MANIFEST, Path(), "/root", "/work"), **options)


def test_the_sweep_finds_the_fastest_thread_count():
    result = bench(Board())
    assert [(each.threads, each.runs) for each in result.sweep] == [(1, 75), (2, 150), (4, 120)]
    assert (result.threads, result.latency_ms.median, result.warmup) == (2, 20, 15)
    assert result.flags == []


@pytest.mark.parametrize(
    ("limit", "tried", "median"), [(25, [4], 25), (24, [2, 4], 20), (19, [1, 2, 4], 20)]
)
def test_a_sweep_for_a_limit_ends_as_soon_as_it_is_met(limit, tried, median):
    result = bench(Board(), runs=5, fast_enough_ms=limit)
    assert [each.threads for each in result.sweep] == tried
    assert result.latency_ms.median == median


def test_layers_against_the_roofline():
    arithmetic, memory = bench(Board(), threads=2, layers=True).layers
    assert (arithmetic.gflops, arithmetic.roofline_ms) == (15, 10)
    assert (memory.bytes, memory.roofline_ms) == (8_000_000, 2)


@pytest.mark.parametrize(
    ("precision", "features", "ms"),
    [
        ("int8", ("asimddp",), 5),
        ("int8", (), 10),
        ("fp16", ("asimdhp",), 10),
        ("fp16", (), 20),
        ("fp32", ("asimddp", "asimdhp"), 20),
    ],
)
def test_the_roofline_follows_a_layers_precision(precision, features, ms):
    manifest = MANIFEST.model_copy(deep=True)
    manifest.layers[0].precision, manifest.target.cpu_features = precision, features
    assert layer_timings(manifest, [1, 1], threads=1)[0].roofline_ms == ms


def test_a_soak_gives_energy_and_keeps_its_report_small(monkeypatch):
    monkeypatch.setattr(monitor, "_SETTLING_SECONDS", 0.05)
    result = bench(Board(), threads=2, duration=100)
    assert (result.runs, result.energy_mj) == (5000, 200)
    assert len(result.samples_ms) <= 2000


def test_a_soak_of_too_many_runs_is_refused_before_it_starts():
    with pytest.raises(UsageError, match="200000 s"):
        bench(Board(), threads=2, duration=1e6)


def test_an_emulated_run_is_flagged_and_shows_no_sensors():
    result = bench(Board(emulator=("qemu",)))
    assert [flag.kind for flag in result.flags] == ["emulated"]
    assert result.telemetry.before.power_w is None and len(result.sweep) == 1


@pytest.mark.parametrize(
    "answer", [{"samples_ms": []}, {"samples_ms": [float("nan")]}, {"layers_ms": [1]}]
)
def test_nonsense_from_the_device_is_refused(answer):
    with pytest.raises(DeviceError, match=next(iter(answer))):
        bench(Board(**answer), threads=1, layers=True)


def test_thread_counts():
    assert [thread_counts(n) for n in (1, 2, 6, 8)] == [[1], [1, 2], [1, 2, 4, 6], [1, 2, 4, 8]]


def test_a_sweep_asks_for_no_more_threads_than_the_runner_takes():
    most = re.search(r"EDGEINFER_MAX_THREADS (\d+)", kernel_text("ei/runtime/edgeinfer_types.h"))
    assert thread_counts(1000)[-1] == int(most[1])


def test_percentiles():
    latency = Latency.of(range(101, 0, -1))
    assert latency == Latency(median=51, p90=91, p99=100, min=1, max=101, spread=50)


def clocks(*megahertz):
    return [{"clock_mhz": each} for each in megahertz]


SAVING = {"governor": "powersave", "max_clock_mhz": 1500}
SINCE_BOOT = {"throttling_since_boot": ["under-voltage"]}


@pytest.mark.parametrize(
    ("before", "during", "after", "kinds"),
    [
        ({}, [], {}, []),
        ({}, [{"throttling": ["under-voltage"]}], {}, ["throttled"]),
        ({}, [], SINCE_BOOT, ["throttled"]),
        (SINCE_BOOT, [], SINCE_BOOT, []),
        ({"overcurrent_events": 3}, [], {"overcurrent_events": 4}, ["throttled"]),
        ({"overcurrent_events": 3}, [], {"overcurrent_events": 3}, []),
        ({}, clocks(1500, 1500, 1000, 750), {}, ["throttled"]),
        ({"clock_mhz": 600}, clocks(600, 600, 1500, 1500), {"clock_mhz": 600}, []),
        (SAVING, clocks(600, 600), {}, ["governor"]),
        (SAVING, clocks(1500, 1500), {}, []),
    ],
)
def test_flags_from_telemetry(before, during, after, kinds):
    telemetry = Telemetry(before=before, during=during, after=after)
    assert [flag.kind for flag in find_flags(Timing.of(1, 0, [10] * 20), telemetry, False)] == kinds


@pytest.mark.parametrize(
    ("samples", "noisy"),
    [([10, 10.2] * 10, False), ([10, 12] * 10, True), ([10] * 16 + [20] * 4, True), ([10], True)],
)
def test_noise(samples, noisy):
    quiet = Telemetry(before=Reading(), during=[], after=Reading())
    assert [f.kind for f in find_flags(Timing.of(1, 0, samples), quiet, False)] == ["noisy"] * noisy


def test_a_gain_has_to_be_steady_and_worth_having():
    def side(*medians):
        return Side([Runs.model_construct(samples_ms=[ms]) for ms in medians])

    usual = side(10, 10, 10, 10)
    assert side(9, 9, 9, 11).beats(usual)
    assert not side(9.95, 9.95, 9.95, 9.95).beats(usual)
    assert not side(5, 5, 11, 11).beats(usual)
