"""The commands as functions. Each imports what it needs, so that `import edgeinfer` is quick."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from edgeinfer.core.progress import Advance, Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from edgeinfer._settings import Settings
    from edgeinfer.deploy.report import DeviceReport

StrPath = str | os.PathLike[str]

_log = logging.getLogger("edgeinfer")


class Options(TypedDict, total=False):
    """`BuildOptions`, as callers may write them."""

    shapes: Mapping[str, Sequence[int | str] | str]
    values: Mapping[str, ArrayLike | StrPath]
    bounds: Mapping[str, int]
    state: Mapping[str, str]
    cut_at: Sequence[str]
    precision: Literal["fp32", "fp16", "fp16-fast", "int8"]
    calibration: StrPath | None
    calibration_method: Literal["min-max", "percentile", "mse"]
    bias_correction: bool
    min_output_snr_db: float | None
    keep_float: Sequence[str]
    weights: StrPath | None
    random_weights: bool
    seed: int
    input_layout: Literal["onnx", "nhwc"]
    preprocessing: Mapping[str, object] | None
    task: Literal["classify", "detect", "segment", "pose"] | None
    decoding: Mapping[str, object] | None
    labels: StrPath | None
    shared: bool
    python: bool
    debug: bool
    accumulate: Literal["plain", "kahan"]
    disable: Sequence[str]
    tuning: StrPath | None
    compiler: StrPath | None
    sysroot: StrPath | None
    toolchain_file: StrPath | None


@dataclass(frozen=True)
class Result:
    """One model on one device. A figure that was not measured is None."""

    device: str
    model: str
    emulated: bool
    # What went wrong, in words.
    failures: tuple[str, ...]
    max_abs_error: float | None
    median_ms: float | None
    p99_ms: float | None
    # All else: this model's entry under "devices" in report.json.
    details: Mapping[str, Any] = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures


def build(
    model: StrPath,
    target: StrPath = "native",
    *,
    bundle: StrPath | None = None,
    force: bool = False,
    settings: StrPath | None = None,
    **options: Unpack[Options],
) -> Path:
    """Compile a model for a target, unless its bundle is up to date. Returns the bundle's path."""
    from edgeinfer._bundle.build import build_bundle

    return build_bundle(
        os.fspath(model),
        os.fspath(target),
        _settings(settings),
        bundle=_path(bundle),
        overrides=options,
        force=force,
        progress=_LoggedProgress(),
    )


def verify(
    bundle: StrPath,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    layers: bool = False,
    dump: StrPath | None = None,
    data: StrPath | None = None,
    float_model: StrPath | None = None,
    device: str | None = None,
    settings: StrPath | None = None,
) -> Result:
    """Compare a bundle's outputs with the reference's. A mismatch is in the result, not raised."""
    from edgeinfer._measure import verify_bundle

    entry = verify_bundle(
        Path(bundle),
        _settings(settings),
        inputs=inputs,
        layers=layers,
        dump=_path(dump),
        data=_path(data),
        float_model=_path(float_model),
        device=device,
        progress=_LoggedProgress(),
    )
    return _result(entry)


def bench(
    bundle: StrPath,
    *,
    threads: int | None = None,
    runs: int | None = None,
    layers: bool = False,
    shapes: Mapping[str, Sequence[int] | str] | None = None,
    device: str | None = None,
    settings: StrPath | None = None,
) -> Result:
    """Time a bundle. Without `threads`, the figures are those of the fastest thread count."""
    from edgeinfer._measure import bench_bundle

    entry = bench_bundle(
        Path(bundle),
        _settings(settings),
        threads=threads,
        runs=runs,
        shapes=shapes,
        layers=layers,
        device=device,
        progress=_LoggedProgress(),
    )
    return _result(entry)


# Not `deploy`, which is the name of a subpackage.
def deploy_to(
    *devices: str,
    model: str | None = None,
    bundle: StrPath | None = None,
    emulate: bool = False,
    report: StrPath | None = None,
    canary: int = 0,
    bench: bool = True,
    layers: bool | None = None,
    allow_new_structure: bool = False,
    settings: StrPath | None = None,
) -> list[Result]:
    """As `edgeinfer deploy`. One device's failure is in its result, and does not stop the rest."""
    from edgeinfer._deploy import deploy_devices

    deployment = deploy_devices(
        devices,
        _settings(settings),
        model=model,
        bundle=_path(bundle),
        emulate=emulate,
        report=_path(report),
        canary=canary,
        bench=bench,
        layers=layers,
        allow_new_structure=allow_new_structure,
        progress=_LoggedProgress(),
    )
    return [_result(entry) for entry in deployment.report.devices]


class _LoggedProgress(Progress):
    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        _log.info("%s", title)
        yield lambda count: None

    def note(self, text: str) -> None:
        _log.info("%s", text)

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)


def _result(entry: DeviceReport) -> Result:
    parity, latency = entry.parity, entry.latency_ms
    return Result(
        device=entry.name,
        model=entry.model,
        emulated=entry.emulated,
        failures=tuple(entry.failures),
        max_abs_error=parity.max_abs_error if parity else None,
        median_ms=latency.median if latency else None,
        p99_ms=latency.p99 if latency else None,
        details=entry.model_dump(mode="json"),
    )


def _settings(path: StrPath | None) -> Settings:
    from edgeinfer._settings import find_settings, read_settings

    return find_settings() if path is None else read_settings(Path(path))


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
