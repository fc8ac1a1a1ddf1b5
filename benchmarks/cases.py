"""Makes of a model a folder with the file and the input that all engines get."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import tflite_files
from benchmarks.models import Subject, input_infos
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.samples import sample_inputs
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import write_tensors


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    inputs: dict[str, NDArray[Any]]
    # From ONNX Runtime with its optimiser off, or from LiteRT with no delegate.
    expected: dict[str, NDArray[Any]]
    is_quantised: bool = False
    # Whether engines compute the float model in half precision.
    is_half: bool = False
    is_tflite: bool = False
    # The float model that a quantised one was made from.
    original: "Case | None" = None
    is_quantised_throughout: bool = False
    # Of a quantised TFLite file: the outputs of LiteRT's XNNPACK delegate.
    delegated: dict[str, NDArray[Any]] | None = None
    # Of a model that amplifies rounding: its outputs in float64.
    precise: dict[str, NDArray[Any]] | None = None

    @property
    def model_path(self) -> Path:
        return self.folder / ("model.tflite" if self.is_tflite else "model.onnx")

    @property
    def precision(self) -> str:
        return "int8" if self.is_quantised else "fp16" if self.is_half else "fp32"

    @property
    def label(self) -> str:
        return f"{self.name} fp16" if self.is_half else self.name


def prepare(name: str, make: Callable[[], Subject], work: Path, progress: Progress) -> Case:
    with progress.step(f"Preparing {name}"):
        return _prepare(name, make(), work / name)


def in_precisions(case: Case, precisions: Iterable[str]) -> list[Case]:
    if case.is_quantised:
        return [case]
    return [replace(case, is_half=each == "fp16-fast") for each in dict.fromkeys(precisions)]


def _prepare(name: str, subject: Subject, folder: Path) -> Case:
    model = subject.model
    if isinstance(model, Path):
        inputs, expected, is_quantised = tflite_files.evaluate(model)
        delegated = tflite_files.evaluate(model, with_delegate=True)[1] if is_quantised else None
        case = Case(
            name, folder, inputs, expected, is_quantised, is_tflite=True, delegated=delegated
        )
        data = model.read_bytes()
    else:
        inputs = subject.inputs or sample_inputs(model, input_infos(model))
        outputs = [value.name for value in model.graph.output]
        values = Oracle(model).evaluate(inputs, outputs)
        expected = {output: values[output] for output in outputs}
        is_quantised = any(node.op_type.endswith("QuantizeLinear") for node in model.graph.node)
        original = None
        if subject.original is not None:
            original = _prepare(name, Subject(subject.original, inputs), folder / "float")
        case = Case(
            name,
            folder,
            inputs,
            expected,
            is_quantised,
            original=original,
            is_quantised_throughout=subject.is_quantised_throughout,
        )
        data = model.SerializeToString()

    folder.mkdir(parents=True, exist_ok=True)
    # Conversions are redone when this file is newer than they are.
    if not case.model_path.exists() or case.model_path.read_bytes() != data:
        case.model_path.write_bytes(data)
    write_tensors(folder / "inputs.bin", inputs.values())
    np.savez(folder / "inputs.npz", *inputs.values())
    return case
