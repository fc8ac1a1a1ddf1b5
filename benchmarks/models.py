"""The models to race: those that have names, and users' files."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import ModelProto, helper

from benchmarks import detectors, networks, quantise
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.reference.samples import sample_inputs
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.progress import SILENT
from edgeinfer.core.suggestions import did_you_mean, suggest
from edgeinfer.generator.frontend.builtin import builtin_model
from edgeinfer.generator.frontend.builtin.hub import fetch
from edgeinfer.generator.frontend.builtin.mobilenet import mobilenetv2
from edgeinfer.generator.frontend.builtin.network import Description
from edgeinfer.generator.frontend.builtin.resnet import resnet18, resnet50
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.networks import RandomWeights, describe

_SHAPED = re.compile(r"(\w+)-shaped(?:-([0-9]{1,9}))?(-int8)?")
_SIDES = range(32, 2049, 32)
_FILE = re.compile(r"(.+\.onnx)((?::[^=@]+=[0-9x]+)*)(?:@(.+?))?(:int8)?")


@dataclass(frozen=True)
class Subject:
    # A path is that of a TFLite file.
    model: ModelProto | Path
    # Default: seeded noise.
    inputs: dict[str, NDArray[Any]] | None = None
    # What an int8 model was made from, for ncnn's own quantiser.
    original: ModelProto | None = None
    is_quantised_throughout: bool = False


def _builtin(name: str, *shape: int) -> Subject:
    return Subject(builtin_model(name, shapes={"input": shape} if shape else None).model)


def _quantised(name: str) -> Subject:
    """On a photo: noise would leave the calibrated ranges, where right engines drift far apart."""
    builtin = builtin_model(name)
    assert builtin.preprocessing is not None
    (info,), graph = input_infos(builtin.model), import_model(builtin.model)
    *samples, timed = quantise.photos(info, builtin.preprocessing)
    model = quantise_model(builtin.model, graph.inputs, graph.outputs, samples)
    return Subject(model, timed, builtin.model)


def _quantised_throughout(make: Callable[[], Subject]) -> Subject:
    """On the input that is timed. Seeded weights, and a file's unknown input, suit no photo."""
    original = make().model
    assert isinstance(original, ModelProto)
    inputs = sample_inputs(original, input_infos(original))
    return Subject(
        quantise.every_tensor(original, inputs), inputs, original, is_quantised_throughout=True
    )


def _described(description: Description, side: int) -> Subject:
    model = describe("benchmark", description, (1, 3, side, side), RandomWeights())
    return Subject(networks.with_hard_swish(model))


def _minilm() -> Subject:
    model = load_model(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", SILENT))
    return Subject(_pinned(model, {value.name: (1, 128) for value in model.graph.input}))


_NAMED: dict[str, Callable[[], Subject]] = {
    "resnet50": partial(_builtin, "resnet50"),
    "resnet18": partial(_builtin, "resnet18"),
    "mobilenetv2": partial(_builtin, "mobilenetv2"),
    "resnet50-int8": partial(_quantised, "resnet50"),
    "mobilenetv2-int8": partial(_quantised, "mobilenetv2"),
    "resnet50-160x160": partial(_builtin, "resnet50", 1, 3, 160, 160),
    "resnet50-250x190": partial(_builtin, "resnet50", 1, 3, 250, 190),
    "resnet50-batch4": partial(_builtin, "resnet50", 4, 3, 224, 224),
    "minilm-128": _minilm,
}

# With the side of the picture that each takes unless its name gives another.
_FAMILIES: dict[str, tuple[Description, int]] = {
    "resnet18": (resnet18, 224),
    "resnet50": (resnet50, 224),
    "resnext": (networks.resnext, 224),
    "vgg": (networks.vgg, 224),
    "mobilenetv1": (networks.mobilenetv1, 224),
    "mobilenetv2": (mobilenetv2, 224),
    "mobilenetv3": (networks.mobilenetv3, 224),
    "efficientnet": (networks.efficientnet, 224),
    "yolov8n": (detectors.yolov8, 640),
    "yolo26n": (detectors.yolo26, 640),
}

_BOARD = [
    f"{name}{ending}"
    for name in ("yolo26n-shaped-320", "yolo26n-shaped-640", "mobilenetv2-shaped")
    for ending in ("", "-int8")
]
_GROUPS = {
    "board": _BOARD,
    "all": [*_NAMED, "vgg-shaped", "resnext-shaped", "yolov8n-shaped", *_BOARD[:4]],
}

MODEL_HELP = f"""Named models: {", ".join(_NAMED)}.

FAMILY-shaped, FAMILY-shaped-320 and FAMILY-shaped-320-int8 have seeded weights, and take a picture
of any side that 32 divides. Families: {", ".join(_FAMILIES)}.

`board` is YOLO26n and MobileNetV2, in float and in int8. `all` is the named models and seven more.

A file is FILE.tflite or FILE.onnx. After the latter may come, in this order: :INPUT=1x3x320x320 for
each input with open sizes, @TENSOR to end the model there, and :int8 to quantise it."""


def expand_groups(written: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for each in written for name in _GROUPS.get(each, [each])))


def find_models(written: Iterable[str]) -> dict[str, Callable[[], Subject]]:
    distinct = expand_groups(written)
    makers = dict(map(find_model, distinct))
    if len(makers) < len(distinct):
        raise UsageError("Two of the models have the same name. Rename a file.")
    return makers


def find_model(written: str) -> tuple[str, Callable[[], Subject]]:
    """`written` is as MODEL_HELP has it."""
    if written in _NAMED:
        return written, _NAMED[written]
    if (shaped := _SHAPED.fullmatch(written)) and shaped[1] in _FAMILIES:
        description, usual = _FAMILIES[shaped[1]]
        side = int(shaped[2] or usual)
        if side not in _SIDES:
            raise UsageError(f"{written}: the side must be a multiple of 32, up to {_SIDES[-1]}.")
        floats = partial(_described, description, side)
        return written, partial(_quantised_throughout, floats) if shaped[3] else floats
    if written.endswith(".tflite"):
        tflite = _existing(written)
        return tflite.name, partial(Subject, tflite)
    match = _FILE.fullmatch(written)
    if not match:
        names = [*_NAMED, *_GROUPS, *(f"{family}-shaped" for family in _FAMILIES)]
        raise UsageError(
            f"Unknown model {written!r}. {suggest(written, names, 'Models')} "
            "A file is given as FILE.tflite, FILE.onnx or FILE.onnx:INPUT=1x3x224x224."
        )
    path, sizes = _existing(match[1]), dict(re.findall(":([^=]+)=([0-9x]+)", match[2]))
    try:
        given = BuildOptions.model_validate({"shapes": sizes}).shapes
        shapes = {name: tuple(map(int, shape)) for name, shape in given.items()}
    except ValueError as error:
        raise UsageError(f"{match[2]}: write a shape as in 1x3x224x224.") from error
    name = "-".join([path.stem, *dict.fromkeys(sizes.values())]) + "-cut" * bool(match[3])

    def make() -> Subject:
        model = _pinned(load_model(path), shapes)
        return Subject(_cut(model, match[3]) if match[3] else model)

    return (f"{name}-int8", partial(_quantised_throughout, make)) if match[4] else (name, make)


def _existing(written: str) -> Path:
    path = Path(written).expanduser()
    if not path.is_file():
        raise UsageError(f"The model {path} does not exist.")
    return path


def _cut(model: ModelProto, last: str) -> ModelProto:
    tensors = [name for node in model.graph.node for name in node.output]
    if last not in tensors:
        raise UsageError(f"There is no tensor {last!r}.{did_you_mean(last, tensors)}")
    extractor = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model))
    return extractor.extract_model([value.name for value in model.graph.input], [last])


def input_infos(model: ModelProto) -> list[TensorInfo]:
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

    infos = {info.name: info for info in input_infos(model)}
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
