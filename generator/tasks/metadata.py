"""What an exporter wrote into the model's file about its task, labels and pictures."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx import ModelProto
from pydantic import BaseModel, PositiveInt, ValidationError, field_validator

from edgeinfer.core.decoding import Decoding
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import Progress
from edgeinfer.generator.frontend.inputs import fits, input_types, is_open
from edgeinfer.generator.frontend.protos import declared_sizes
from edgeinfer.generator.graph import Shape, format_shape
from edgeinfer.generator.ops.quantisation import Encoding

YOLO_PREPROCESSING = Preprocessing(resize="letterbox", filter="plain-bilinear")

# Python's parser takes hundreds of bytes for each character.
_LONGEST_VALUE = 1 << 21


@dataclass(frozen=True)
class Metadata:
    """What the file does not say is empty."""

    # The exporter's own word, which may be for a task that we do not decode.
    task: str | None = None
    labels: tuple[str, ...] = ()
    preprocessing: Preprocessing | None = None
    decoding: Decoding | None = None
    # Keypoints, and the values of each.
    keypoint_shape: tuple[int, Literal[2, 3]] | None = None
    # It was trained on levels from 0 to 1.
    takes_fractions: bool = False
    is_tflite: bool = False
    # Of inputs and outputs, by name, in a format that states them apart from its operators.
    encodings: Mapping[str, Encoding] = field(default_factory=dict)
    # Why the exporter's record was passed by.
    problem: str | None = None


class _Arguments(BaseModel):
    nms: bool | None = None


class _Record(BaseModel):
    """Ultralytics' record. YOLOv5's own exporter writes only the stride and the names."""

    names: dict[int, str] = {}
    task: str | None = None
    head: str | None = None
    imgsz: tuple[PositiveInt, PositiveInt] | None = None
    channels: PositiveInt = 3
    kpt_shape: tuple[PositiveInt, Literal[2, 3]] | None = None
    end2end: bool = False
    args: _Arguments = _Arguments()

    @field_validator("names", mode="before")
    @classmethod
    def _as_text(cls, names: Any) -> Any:
        """YAML makes numbers of names such as 0 to 9, and Python's notation allows surrogates."""
        names = dict(enumerate(names)) if isinstance(names, list) else names
        if not isinstance(names, dict):
            return names
        return {key: str(name).encode(errors="replace").decode() for key, name in names.items()}

    @field_validator("names")
    @classmethod
    def _numbered_from_zero(cls, names: dict[int, str]) -> dict[int, str]:
        if sorted(names) != list(range(len(names))):
            raise ValueError("the classes are not numbered from 0")
        return dict(sorted(names.items()))

    @field_validator("imgsz", mode="before")
    @classmethod
    def _one_side_for_both(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size


def onnx_metadata(model: ModelProto) -> Metadata:
    return from_ultralytics(_properties(model)) or Metadata()


def from_ultralytics(properties: Mapping[str, Any]) -> Metadata | None:
    """None if the record is not theirs."""
    if not _is_ultralytics(properties):
        return None
    try:
        record = _Record.model_validate(properties)
    except ValidationError as error:
        return Metadata(problem=f"its {str(error.errors()[0]['loc'][0])!r} cannot be read")
    labels = tuple(record.names.values())
    if record.task is None:
        return Metadata(
            None, labels, YOLO_PREPROCESSING, Decoding(layout="yolov5"), takes_fractions=True
        )
    preprocessing, decoding = YOLO_PREPROCESSING, None
    if record.task == "classify":
        preprocessing = Preprocessing(resize="crop")
    elif record.head == "RTDETRDecoder":
        preprocessing = Preprocessing(filter="plain-bilinear")
        decoding = Decoding(layout="end-to-end", box_format="cxcywh", normalised=True)
    elif record.end2end or record.args.nms:
        decoding = Decoding(layout="end-to-end")
    if record.channels == 1:
        preprocessing = preprocessing.model_copy(update={"colour": "grey"})
    return Metadata(
        record.task, labels, preprocessing, decoding, record.kpt_shape, takes_fractions=True
    )


def exported_shapes(model: ModelProto, progress: Progress) -> dict[str, Shape]:
    """The size that a model with open sizes was exported for."""
    inputs, properties = input_types(model.graph), _properties(model)
    if len(inputs) != 1 or not _is_ultralytics(properties):
        return {}
    ((name, declared),) = inputs.items()
    sizes = declared_sizes(declared)
    with suppress(ValidationError):
        record = _Record.model_validate(properties)
        shape = (1, record.channels, *(record.imgsz or ()))
        if sizes and is_open(sizes[1:]) and fits(shape, sizes):
            progress.note(
                f"input {name!r} is built as {format_shape(shape)}, the size in the model's "
                "metadata; --shape changes that"
            )
            return {name: shape}
    return {}


def _is_ultralytics(properties: Mapping[str, Any]) -> bool:
    return "names" in properties and (
        properties.get("author") == "Ultralytics"
        or {"task", "imgsz"} <= properties.keys()
        or ("stride" in properties and "task" not in properties)
    )


def _properties(model: ModelProto) -> dict[str, Any]:
    """ONNX keeps each value as text, in Python's notation unless it is a string."""
    known = {"author", "stride", *_Record.model_fields}
    found = {entry.key: entry.value for entry in model.metadata_props if entry.key in known}
    for key, text in found.items():
        if isinstance(text, str) and len(text) <= _LONGEST_VALUE:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                found[key] = ast.literal_eval(text)
    # It may hold a path, or another object that has no literal.
    if not isinstance(found.get("args", {}), dict):
        del found["args"]
    return found
