"""The models to time. Each becomes a folder with the ONNX file and input that all engines get."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper

from benchmarks import networks
from edgeinfer._build_options import BuildOptions
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.core.tensor_file import write_tensors
from edgeinfer.generator.frontend.builtin import builtin_model
from edgeinfer.generator.frontend.builtin.hub import fetch
from edgeinfer.generator.frontend.builtin.network import Description
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.generator.reference.oracle import Oracle
from edgeinfer.generator.reference.samples import sample_inputs
from edgeinfer.networks import RandomWeights, describe


def _builtin(name: str, *shape: int) -> ModelProto:
    return builtin_model(name, shapes={"input": shape} if shape else None).model


def _described(description: Description, side: int) -> ModelProto:
    return describe("benchmark", description, (1, 3, side, side), RandomWeights())


def _minilm() -> ModelProto:
    model = load_model(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", SILENT))
    return _pinned(model, {value.name: (1, 128) for value in model.graph.input})


MODELS: dict[str, Callable[[], ModelProto]] = {
    "resnet50": partial(_builtin, "resnet50"),
    "resnet18": partial(_builtin, "resnet18"),
    "mobilenetv2": partial(_builtin, "mobilenetv2"),
    "resnet50-160x160": partial(_builtin, "resnet50", 1, 3, 160, 160),
    "resnet50-250x190": partial(_builtin, "resnet50", 1, 3, 250, 190),
    "resnet50-batch4": partial(_builtin, "resnet50", 4, 3, 224, 224),
    "vgg-shaped": partial(_described, networks.vgg, 224),
    "resnext-shaped": partial(_described, networks.resnext, 224),
    "yolov8n-shaped": partial(_described, networks.yolo, 640),
    "minilm-128": _minilm,
}


@dataclass(frozen=True)
class Case:
    name: str
    folder: Path
    inputs: dict[str, NDArray[Any]]
    # From ONNX Runtime with its optimiser off.
    expected: dict[str, NDArray[Any]]

    @property
    def model_path(self) -> Path:
        return self.folder / "model.onnx"


def find_model(written: str) -> tuple[str, Callable[[], ModelProto]]:
    """`written` is a name from MODELS, or FILE.onnx with any number of :INPUT=1x3x224x224."""
    if written in MODELS:
        return written, MODELS[written]
    match = re.fullmatch(r"(.+\.onnx)((?::[^=]+=[0-9x]+)*)", written)
    if not match:
        raise UsageError(
            f"Unknown model {written!r}. {suggest(written, list(MODELS), 'Models')} "
            "A file is given as FILE.onnx or FILE.onnx:INPUT=1x3x224x224."
        )
    path, sizes = Path(match[1]).expanduser(), dict(re.findall(":([^=]+)=([0-9x]+)", match[2]))
    if not path.is_file():
        raise UsageError(f"The model {path} does not exist.")
    try:
        shapes = BuildOptions.model_validate({"shapes": sizes}).shapes
    except ValueError as error:
        raise UsageError(f"{match[2]}: write a shape as in 1x3x224x224.") from error
    name = "-".join([path.stem, *dict.fromkeys(sizes.values())])
    return name, lambda: _pinned(load_model(path), shapes)


def prepare(name: str, make: Callable[[], ModelProto], work: Path, progress: Progress) -> Case:
    with progress.step(f"Preparing {name}"):
        model = make()
        infos = _inputs(model)
        inputs = sample_inputs(model, infos)
        outputs = [value.name for value in model.graph.output]
        values = Oracle(model).evaluate(inputs, outputs)
        case = Case(name, work / name, inputs, {output: values[output] for output in outputs})

        case.folder.mkdir(parents=True, exist_ok=True)
        # Conversions are redone when this file is newer than they are.
        data = model.SerializeToString()
        if not case.model_path.exists() or case.model_path.read_bytes() != data:
            case.model_path.write_bytes(data)
        write_tensors(case.folder / "inputs.bin", inputs.values())
        np.savez(case.folder / "inputs.npz", *inputs.values())
        return case


def _inputs(model: ModelProto) -> list[TensorInfo]:
    return [
        TensorInfo(
            name=value.name,
            shape=tuple(size.dim_value for size in value.type.tensor_type.shape.dim),
            dtype=helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
        )
        for value in model.graph.input
    ]


def _pinned(model: ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> ModelProto:
    """With static shapes and constant weights, so that the peers may specialise as we do."""
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name in constants:
            del graph.input[index]
    model.ir_version = max(model.ir_version, 4)  # Earlier ones must list weights as inputs.

    infos = {info.name: info for info in _inputs(model)}
    for name in shapes.keys() - infos.keys():
        raise UsageError(f"There is no input {name!r}. {suggest(name, list(infos), 'Inputs')}")
    for value in graph.input:
        declared = infos[value.name].shape
        with_batch = (*(max(size, 1) for size in declared[:1]), *declared[1:])
        shape = shapes.get(value.name, with_batch)
        if any(size < 1 for size in shape):
            raise UsageError(
                f"Input {value.name!r} has open sizes. Give them after the file's name, as in "
                f"FILE.onnx:{value.name}={'x'.join(str(max(n, 0) or 320) for n in shape)}"
            )
        value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape))
    return model
