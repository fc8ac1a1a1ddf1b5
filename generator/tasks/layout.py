"""Finds the places in a model's outputs that a `decoding` table names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeinfer.core.decoding import BoxFormat, Decoding, TaskName
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import PictureShape
from edgeinfer.core.suggestions import suggest
from edgeinfer.generator.tasks.tensors import Port

_SLICE = re.compile(r"(.*)\[\s*(-?\d{1,9})?\s*(:)?\s*(-?\d{1,9})?\s*\]", re.DOTALL)
_FLOATS = ("float32", "float16")
_INTEGERS = ("uint8", "int8", "int32", "int64")


@dataclass(frozen=True)
class Field:
    """This and `Layout` mirror kernels/ei/vision/layout.h."""

    values: int
    output: int
    element: str
    offset: int
    candidate_step: int
    value_step: int
    scale: float = 1
    zero_point: float = 0


@dataclass(frozen=True)
class Layout:
    candidates: int
    fields: dict[str, Field]
    box_format: BoxFormat = "cxcywh"
    x_scale: float = 1
    y_scale: float = 1
    # Each one's stride, columns and cells.
    grids: tuple[tuple[int, int, int], ...] = ()
    sigmoid: bool = False
    probabilities: bool = False
    suppress: bool = True
    mask_width: int = 0
    mask_height: int = 0
    keypoint_values: int = 3

    @property
    def keypoint_count(self) -> int:
        keypoints = self.fields.get("keypoints")
        return keypoints.values // self.keypoint_values if keypoints else 0


def lengths_of(port: Port, batch: int) -> list[int]:
    """The axes of the first picture's part of an output, but for those of length 1."""
    shape = port.info.shape
    own = shape[1:] if batch > 1 and shape[:1] == (batch,) else shape
    return [length for length in own if length != 1]


def grids_of(strides: Sequence[int], picture: PictureShape) -> tuple[tuple[int, int, int], ...]:
    sizes = ((s, math.ceil(picture.width / s), math.ceil(picture.height / s)) for s in strides)
    return tuple((stride, columns, columns * rows) for stride, columns, rows in sizes)


def prototypes_are_last(port: Port, picture: PictureShape, *, if_unsure: bool) -> bool:
    """Whether they are NxHxWxC. They have the proportions of the input."""
    _, first, second, third = port.info.shape

    def misfit(height: int, width: int) -> float:
        return abs(math.log(height * picture.width / (width * picture.height)))

    last, leading = misfit(first, second), misfit(second, third)
    return if_unsure if last == leading else last < leading


def classifier_layout(decoding: Decoding, outputs: Sequence[Port], batch: int) -> Layout:
    if extra := decoding.model_dump(exclude_none=True).keys() - {"scores"}:
        raise UsageError(f"A classifier's decoding takes only scores. Remove {min(extra)}.")
    if decoding.scores is None and len(outputs) != 1:
        raise UsageError(
            f"A classifier has one output, and this model has {', '.join(map(str, outputs))}. "
            "Name the right one with --decoding scores=NAME."
        )
    places = _Places(outputs, batch, candidates=1, fields_first=False)
    scores = places.field("scores", decoding.scores or outputs[0].info.name)
    if scores.values < 2:
        raise UsageError(f"{outputs[scores.output]} has one score, and a classifier has several.")
    # A quantised softmax no longer adds up to 1, but its encoding holds nothing outside 0 to 1.
    lowest = {"uint8": 0, "int8": -128}.get(scores.element)
    is_share = scores.zero_point == lowest and scores.scale * 255 < 1.001
    return Layout(1, {"scores": scores}, probabilities=is_share)


def detector_layout(
    task: TaskName,
    decoding: Decoding,
    outputs: Sequence[Port],
    picture: PictureShape,
    *,
    channels_last: bool,
) -> Layout:
    """`channels_last` says how the model's format usually stores images."""
    own = {"segment": ["coefficients", "prototypes"], "pose": ["keypoints"]}.get(task, [])
    needed = ["boxes", "objectness" if decoding.objectness else "scores", *own]
    if missing := [key for key in needed if getattr(decoding, key) is None]:
        raise UsageError(
            f"The task {task} needs to know where the {missing[0]} are, and the model's outputs "
            f"are {', '.join(map(str, outputs))}. Set {missing[0]} in the decoding table, or "
            "choose another task."
        )
    places = _Places.around_boxes(decoding, outputs, picture.batch)
    keys = {"boxes", "objectness", "scores", "classes", *own} - {"prototypes"}
    fields = {k: places.field(k, text) for k in sorted(keys) if (text := getattr(decoding, k))}
    if decoding.count:
        fields["count"] = replace(places, candidates=1).field("count", decoding.count)
    layout = Layout(
        places.candidates,
        fields,
        box_format=decoding.box_format or "cxcywh",
        x_scale=picture.width if decoding.normalised else 1,
        y_scale=picture.height if decoding.normalised else 1,
        grids=grids_of(decoding.strides or (), picture),
        sigmoid=bool(decoding.sigmoid),
        suppress=decoding.suppress is not False,
        keypoint_values=decoding.keypoint_values or 3,
    )
    if task == "segment":
        assert decoding.prototypes
        layout = _with_prototypes(layout, places, decoding.prototypes, picture, channels_last)
    _check_sizes(layout, decoding)
    return layout


def check_follows_picture(layout: Layout, picture: TensorInfo, outputs: Sequence[Port]) -> None:
    """From frame to frame, only the number of candidates and the prototypes' sides may change."""
    for port in outputs:
        names = set(re.findall(r"[A-Za-z]\w*", " ".join(port.info.sizes or ())))
        if names - {"min", "max", *(picture.sizes or ())}:
            raise UsageError(
                f"A task needs outputs whose shapes follow from the picture's, and that of {port} "
                "comes from data. Read that output yourself, or use --cut-at before it."
            )
    counts = set()
    for key, field in layout.fields.items():
        info = outputs[field.output].info
        axes = zip(info.sizes or (), info.shape, strict=False)
        varying = tuple((size, most) for size, most in axes if not size.isdigit())
        if key == "prototypes":
            sides = (layout.mask_height, layout.mask_width)
            is_right = all(most in sides for _, most in varying)
        else:
            counts |= set() if key == "count" else {varying}
            is_right = len(counts) <= 1 and [most for _, most in varying] in (
                [],
                [layout.candidates],
            )
        if not is_right:
            raise UsageError(
                f"The {key} cannot be in {outputs[field.output]}: its shape varies, and not with "
                "the number of candidates."
            )


@dataclass(frozen=True)
class _Places:
    outputs: Sequence[Port]
    batch: int
    candidates: int
    fields_first: bool

    @staticmethod
    def around_boxes(decoding: Decoding, outputs: Sequence[Port], batch: int) -> "_Places":
        """The output with the boxes tells how many candidates there are."""
        assert decoding.boxes
        number, part = _find("boxes", decoding.boxes, outputs)
        lengths = lengths_of(outputs[number], batch)
        if len(lengths) == 1:
            return _Places(outputs, batch, 1, fields_first=False)
        if len(lengths) != 2 or 0 in lengths:
            raise UsageError(
                f"The boxes cannot be in {outputs[number]}: it needs one axis of candidates and "
                "one of each candidate's numbers."
            )
        fields_first = decoding.fields_first
        if fields_first is None:
            fields_first = lengths[1] != 4 if part == slice(None) else lengths[0] < lengths[1]
        return _Places(outputs, batch, lengths[fields_first], fields_first)

    def field(self, key: str, text: str) -> Field:
        number, part = _find(key, text, self.outputs)
        port, count = self.outputs[number], self.candidates
        lengths = lengths_of(port, self.batch)
        width = math.prod(lengths) // count
        axes = [[n for n in order if n != 1] for order in ((count, width), (width, count))]
        # Keypoints may have an axis of their own.
        by_candidate = lengths == axes[0] or (key == "keypoints" and lengths[:1] == [count])
        if not (by_candidate or lengths == axes[1]):
            rows = f"numbers for each of the {count} candidates" if count > 1 else "one row"
            raise UsageError(f"The {key} cannot be in {port}: it does not hold {rows}.")
        fields_first = self.fields_first if axes[0] == axes[1] else not by_candidate
        chosen = range(width)[part]
        if not chosen or max(abs(part.start or 0), abs(part.stop or 0)) > width:
            raise UsageError(f"{key} is {text!r}, but {port} has {width} numbers to choose from.")
        steps = (1, count) if fields_first else (width, 1)
        return self.typed(key, Field(len(chosen), number, "", chosen.start * steps[1], *steps))

    def typed(self, key: str, field: Field) -> Field:
        port = self.outputs[field.output]
        field = replace(field, element=port.info.dtype)
        if port.encoding and port.encoding.scale > 0:
            scale, zero_point = float(port.encoding.scale), port.encoding.zero_point
            return replace(field, scale=scale, zero_point=zero_point)
        may_be_whole = key in ("boxes", "classes", "count", "keypoints")
        if field.element not in _FLOATS + _INTEGERS * may_be_whole:
            raise UsageError(
                f"The {key} cannot be in {port}: they must be float32, float16, or 8-bit integers "
                "with one scale."
            )
        return field


def _find(key: str, text: str, outputs: Sequence[Port]) -> tuple[int, slice]:
    """The output's number, and which of each candidate's numbers are meant."""
    names = [port.info.name for port in outputs]
    name, part = text, slice(None)
    if text not in names and (match := _SLICE.fullmatch(text)):
        name = match[1]
        start, stop = (None if word is None else int(word) for word in (match[2], match[4]))
        part = slice(start, stop if match[3] or start is None else start + 1 or None)
    if name not in names:
        raise UsageError(
            f"{key} is {text!r}, and the model has no output {name!r}. "
            + suggest(name, names, "Outputs")
        )
    return names.index(name), part


def _with_prototypes(
    layout: Layout, places: _Places, text: str, picture: PictureShape, channels_last: bool
) -> Layout:
    number, part = _find("prototypes", text, places.outputs)
    port, count = places.outputs[number], layout.fields["coefficients"].values
    shape = port.info.shape
    if len(shape) != 4 or 0 in shape or count not in (shape[1], shape[3]) or part != slice(None):
        raise UsageError(
            f"The prototypes cannot be {text!r} of {port}: they are a whole output, with one image "
            f"for each of the {count} coefficients."
        )
    is_last = shape[3] == count
    if shape[1] == shape[3]:
        is_last = prototypes_are_last(port, picture, if_unsure=channels_last)
    height, width = shape[1:3] if is_last else shape[2:]
    steps = (count, 1) if is_last else (1, height * width)
    field = places.typed("prototypes", Field(count, number, "", 0, *steps))
    fields = layout.fields | {"prototypes": field}
    return replace(layout, fields=fields, mask_width=width, mask_height=height)


def _check_sizes(layout: Layout, decoding: Decoding) -> None:
    wanted = {"boxes": 4, "objectness": 1, "classes": 1, "count": 1}
    wanted |= {"scores": 1} if decoding.classes else {}
    for key, field in layout.fields.items():
        step = layout.keypoint_values if key == "keypoints" else 1
        if field.values != wanted.get(key, field.values) or field.values % step:
            need = wanted.get(key) or f"a multiple of keypoint_values, which is {step}"
            raise UsageError(
                f"{key} is {getattr(decoding, key)!r}, which has {field.values} numbers for each "
                f'candidate, and must have {need}. Choose some of them, as in "NAME[0:4]".'
            )
    cells = sum(cells for _, _, cells in layout.grids)
    if layout.grids and cells != layout.candidates:
        raise UsageError(
            f"The strides {list(decoding.strides or ())} make grids of {cells} cells, and the "
            f"model has {layout.candidates} candidates. Set the strides of its heads."
        )
    if layout.grids and (layout.box_format != "cxcywh" or decoding.normalised):
        raise UsageError('strides are for boxes in cells: "cxcywh", and not normalised.')
