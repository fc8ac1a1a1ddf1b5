"""Run, verify and bench a bundle, for the commands and for the Python API."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from edgeinfer._devices import open_device
from edgeinfer._parity_request import accuracy_loss_request, parity_arguments
from edgeinfer._settings import Settings
from edgeinfer.checking.accuracy_loss import measure_accuracy_loss
from edgeinfer.checking.parity import run_parity
from edgeinfer.checking.parity.picture import draw_parity
from edgeinfer.core.arrays import require_inputs
from edgeinfer.core.binding.inputs import conform_all
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.benchmark import benchmark
from edgeinfer.deploy.report import BuildInfo, DeviceReport
from edgeinfer.deploy.staging import Staged, staged
from edgeinfer.generator.graph import Array


def run_bundle(
    bundle: Path,
    inputs: Mapping[str, ArrayLike],
    settings: Settings,
    *,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> dict[str, Array]:
    """Every output under its ONNX name."""
    _require_at_least(1, threads=threads)
    manifest = read_manifest(bundle)
    arrays = conform_all(inputs, manifest.inputs)
    require_inputs(manifest.inputs, arrays)
    with (
        ready_bundle(bundle, device, settings, progress) as ready,
        progress.step(f"Running {manifest.model} ({manifest.precision}) on {ready.device.name}"),
    ):
        return ready.infer(arrays, threads=threads).outputs


def verify_bundle(
    bundle: Path,
    settings: Settings,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    layers: bool = False,
    dump: Path | None = None,
    data: Path | None = None,
    float_model: Path | None = None,
    device: str | None = None,
    progress: Progress = SILENT,
) -> DeviceReport:
    """The results are in `parity` and `price`. What is not given comes from the settings."""
    manifest = read_manifest(bundle)
    inputs, limits = parity_arguments(manifest, settings, inputs)
    request = accuracy_loss_request(manifest, settings, data, float_model)
    with ready_bundle(bundle, device, settings, progress) as ready:
        entry = _entry(ready)
        run = run_parity(
            ready, inputs=inputs, limits=limits, layers=layers or None, dump=dump, progress=progress
        )
        entry.parity, entry.pictures = run.result, draw_parity(ready, run)
        entry.price = measure_accuracy_loss(ready, run, request, progress)
    return entry


def bench_bundle(
    bundle: Path,
    settings: Settings,
    *,
    threads: int | None = None,
    runs: int | None = None,
    warmup: int | None = None,
    duration: float | None = None,
    layers: bool = False,
    parity: bool = False,
    shapes: Mapping[str, Sequence[int] | str] | None = None,
    device: str | None = None,
    progress: Progress = SILENT,
) -> DeviceReport:
    """The result is in `benchmark`. `parity` adds that check, which a full report needs."""
    _require_at_least(1, threads=threads, runs=runs)
    _require_at_least(0, warmup=warmup, duration=duration)
    manifest = read_manifest(bundle)
    inputs, limits = parity_arguments(manifest, settings) if parity else ({}, None)
    request = accuracy_loss_request(manifest, settings) if parity else None
    with ready_bundle(bundle, device, settings, progress) as ready:
        entry = _entry(ready)
        entry.benchmark = benchmark(
            replace(ready, timed_shapes=tuple(map(_shape_flag, (shapes or {}).items()))),
            threads=threads,
            runs=runs,
            warmup=warmup,
            duration=duration,
            layers=layers,
            progress=progress,
        )
        if request is not None:
            run = run_parity(
                ready, inputs=inputs, limits=limits, layers=layers or None, progress=progress
            )
            entry.parity, entry.pictures = run.result, draw_parity(ready, run)
            entry.price = measure_accuracy_loss(ready, run, request, progress)
    return entry


@contextmanager
def ready_bundle(
    bundle: Path, device: str | None, settings: Settings, progress: Progress
) -> Iterator[Staged]:
    with (
        open_device(device, read_manifest(bundle), settings, progress) as opened,
        staged(opened, bundle, progress) as ready,
    ):
        yield ready


def _shape_flag(choice: tuple[str, Sequence[int] | str]) -> str:
    name, shape = choice
    text = shape if isinstance(shape, str) else "x".join(map(str, shape))
    return f"{name}={text.replace('×', 'x').replace(' ', '')}"


def _entry(ready: Staged) -> DeviceReport:
    return DeviceReport(
        name=ready.device.name,
        model=ready.manifest.model,
        emulated=ready.emulated,
        build=BuildInfo.of(ready.manifest),
    )


def _require_at_least(least: int, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not least <= number < float("inf"):
            raise UsageError(f"{name} is {number}. Give a number from {least} up.")
