"""The schema of report.json."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, computed_field

from edgeinfer.checking.accuracy_loss.result import AccuracyLoss
from edgeinfer.checking.parity.picture import DrawnAnswers
from edgeinfer.checking.parity.result import ParityResult
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import Versioned, refuse_newer
from edgeinfer.core.manifest import Manifest, TargetInfo, TensorInfo
from edgeinfer.deploy.benchmark.result import BenchmarkResult, Latency

FORMAT_VERSION = 1


class BuildInfo(BaseModel):
    """What was built from what."""

    edgeinfer_version: str
    source: str
    random_weights: bool
    target: TargetInfo
    precision: str
    options: dict[str, Any]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    structure_hash: str
    # SHA-256 by path within the bundle.
    files: dict[str, str]
    weight_bytes: int
    arena_bytes: int
    state_bytes: int = 0
    # Each layer's name, and the arena bytes in use while it runs.
    arena_by_layer: list[tuple[str, int]]

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        models = ("model.onnx", "model.tflite", "float.onnx")
        shown = (*(f"reference/{name}" for name in models), "weights.bin", "bin/runner")
        return cls.model_validate(
            dict(manifest)
            | {
                "files": {path: manifest.files[path] for path in shown if path in manifest.files},
                "weight_bytes": sum(weight.length for weight in manifest.weights),
                "arena_by_layer": [(each.name, each.live_arena_bytes) for each in manifest.layers],
            }
        )


class Comparison(BaseModel):
    """The median against a baseline report's, at the same thread count."""

    threads: int
    baseline_ms: float
    current_ms: float
    # Fractions of the baseline: how much slower this run is, and how much noise could explain.
    change: float
    noise: float
    regressed: bool

    @property
    def summary(self) -> str:
        return (
            f"{'Slower than' if self.regressed else 'No slower than'} the baseline: "
            f"{self.current_ms:.4g} ms against {self.baseline_ms:.4g} ms with threads = "
            f"{self.threads} ({self.change:+.1%}; noise allows {self.noise:.1%})."
        )


class DeviceReport(BaseModel):
    """One model on one device. A step that was not reached or not asked for is None."""

    name: str
    model: str
    # The application that the model was released with. Its models share one outcome.
    application: str | None = None
    emulated: bool = False
    # Why the work stopped.
    error: str | None = None
    # What a deploy did, in a few words, and the release that it made.
    outcome: str | None = None
    release: str | None = None
    parity: ParityResult | None = None
    # For the page alone.
    pictures: list[DrawnAnswers] = Field(default_factory=list, exclude=True)
    # The accuracy loss, under its released name. It is no part of the verdict.
    price: AccuracyLoss | None = None
    benchmark: BenchmarkResult | None = None
    baseline: Comparison | None = None
    build: BuildInfo | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latency_ms(self) -> Latency | None:
        return self.benchmark.latency_ms if self.benchmark else None

    @property
    def place(self) -> str:
        """What was released, and where."""
        return f"{self.application or self.model} on {self.name}"

    @property
    def is_skipped(self) -> bool:
        return self.outcome == "skipped"

    @property
    def failures(self) -> list[str]:
        found = [self.parity.summary] if self.parity and not self.parity.passed else []
        found += [self.baseline.summary] if self.baseline and self.baseline.regressed else []
        if self.error:
            found = [self.error, *(text for text in found if text not in self.error)]
        return found


class Report(BaseModel):
    format_version: int = FORMAT_VERSION
    edgeinfer_version: str = Field(default_factory=lambda: version("edgeinfer"))
    # By this machine's clock, since a board's is often wrong.
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    devices: list[DeviceReport]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not any(device.failures for device in self.devices)


def read_report(path: Path) -> Report:
    """`path` is a report.json, or the folder that holds one."""
    path = path / "report.json" if path.is_dir() else path
    try:
        text = path.read_text(encoding="utf-8-sig")
        refuse_newer(Versioned.model_validate_json(text).format_version, FORMAT_VERSION, path)
        return Report.model_validate_json(text)
    except OSError as error:
        raise UsageError(f"Cannot read the report {path}: {error.strerror}.") from error
    except (ValidationError, UnicodeDecodeError) as error:
        raise UsageError(
            f"{path} is not an edgeinfer report. `edgeinfer bench BUNDLE --report DIR` writes one."
        ) from error
