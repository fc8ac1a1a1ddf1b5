"""The models to time. Each becomes a folder with the ONNX file and input that all engines get."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper
from PIL import Image

from benchmarks import networks
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.checking.reference.samples import sample_inputs
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.core.tensor_file import write_tensors
from edgeinfer.generator.frontend.builtin import builtin_model
from edgeinfer.generator.frontend.builtin.hub import fetch
from edgeinfer.generator.frontend.builtin.network import Description
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.networks import RandomWeights, describe

# From scikit-image. An int8 model is calibrated on the first ones, and timed on the last.
_CALIBRATION_PHOTOS = ("astronaut", "coffee", "rocket", "hubble_deep_field", "retina", "camera")
_TIMED_PHOTO = "chelsea"


@dataclass(frozen=True)
class Subject:
    model: ModelProto
    # Default: seeded noise.
    inputs: dict[str, NDArray[Any]] | None = None


def _builtin(name: str, *shape: int) -> Subject:
    return Subject(builtin_model(name, shapes={"input": shape} if shape else None).model)


def _quantised(name: str) -> Subject:
    """On a photo: noise would leave the calibrated ranges, where right engines drift far apart."""
    photos, builtin = importlib.import_module("skimage.data"), builtin_model(name)
    (info,), graph = _inputs(builtin.model), import_model(builtin.model)

    def feeds(photo: str) -> dict[str, NDArray[Any]]:
        assert builtin.preprocessing is not None
        image = Image.fromarray(getattr(photos, photo)())
        return {info.name: preprocess(image, builtin.preprocessing, info)}

    samples = map(feeds, _CALIBRATION_PHOTOS)
    model = quantise_model(builtin.model, graph.inputs, graph.outputs, samples)
    return Subject(model, feeds(_TIMED_PHOTO))


def _described(description: Description, side: int) -> Subject:
    return Subject(describe("benchmark", description, (1, 3, side, side), RandomWeights()))


def _minilm() -> Subject:
    model = load_model(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", SILENT))
    return Subject(_pinned(model, {value.name: (1, 128) for value in model.graph.input}))


MODELS: dict[str, Callable[[], Subject]] = {
    "resnet50": partial(_builtin, "resnet50"),
    "resnet18": partial(_builtin, "resnet18"),
    "mobilenetv2": partial(_builtin, "mobilenetv2"),
    "resnet50-int8": partial(_quantised, "resnet50"),
    "mobilenetv2-int8": partial(_quantised, "mobilenetv2"),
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
    is_quantised: bool = False

    @property
    def model_path(self) -> Path:
        return self.folder / "model.onnx"


def find_model(written: str) -> tuple[str, Callable[[], Subject]]:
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
    return name, lambda: Subject(_pinned(load_model(path), shapes))


def prepare(name: str, make: Callable[[], Subject], work: Path, progress: Progress) -> Case:
    with progress.step(f"Preparing {name}"):
        subject = make()
        model = subject.model
        inputs = subject.inputs or sample_inputs(model, _inputs(model))
        outputs = [value.name for value in model.graph.output]
        values = Oracle(model).evaluate(inputs, outputs)
        expected = {output: values[output] for output in outputs}
        is_quantised = any(node.op_type.endswith("QuantizeLinear") for node in model.graph.node)
        case = Case(name, work / name, inputs, expected, is_quantised)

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
