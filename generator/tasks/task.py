"""Settles a model's task and preprocessing from the settings, its metadata and its shapes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast, get_args

from edgeinfer.core.decoding import Decoding, TaskName
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import Progress
from edgeinfer.generator.graph import Graph
from edgeinfer.generator.tasks.families import USUAL_PREPROCESSING, Detector
from edgeinfer.generator.tasks.layout import (
    Layout,
    check_follows_picture,
    classifier_layout,
    detector_layout,
)
from edgeinfer.generator.tasks.levels import in_real_values, in_stored_values, takes_bytes
from edgeinfer.generator.tasks.metadata import Metadata
from edgeinfer.generator.tasks.sides import with_multiple
from edgeinfer.generator.tasks.tensors import Port, ports


@dataclass(frozen=True)
class Task:
    name: TaskName
    layout: Layout


@dataclass(frozen=True)
class Stated:
    """What the user said, which goes before the metadata."""

    task: TaskName | None = None
    decoding: Decoding | None = None
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()


def settle_task(
    graph: Graph, stated: Stated, metadata: Metadata, progress: Progress
) -> tuple[Preprocessing | None, Task | None]:
    """What the user asked for must work. What only the metadata asks for is left out if it can't,
    since the model may have been cut or edited after its export."""
    inputs, outputs = ports(graph, metadata.encodings)
    if metadata.problem:
        progress.warn(f"Some of the model's metadata is ignored: {metadata.problem}.")
    preprocessing, task = stated.preprocessing, None
    name = _task_name(stated, metadata, outputs, progress)
    try:
        if preprocessing is None and metadata.preprocessing and len(inputs) == 1:
            metadata.preprocessing.picture_shape(inputs[0].info)
            preprocessing = metadata.preprocessing
        if name:
            preprocessing, task = _named(
                name, inputs, outputs, preprocessing, stated, metadata, progress
            )
    except UsageError as error:
        if stated.task or stated.decoding:
            raise
        progress.warn(
            f"The model's metadata does not fit it, so the bundle gives tensors only. {error}"
        )
    if preprocessing is None or not inputs:
        return preprocessing, None
    preprocessing = with_multiple(preprocessing, graph)
    batch = preprocessing.picture_shape(inputs[0].info).batch
    # Quantised scores tie a library to their scale, which a float input's user did not ask for.
    is_free = takes_bytes(inputs[0]) or not any(port.encoding for port in outputs)
    if not (name or metadata.task) and len(inputs) == 1 and is_free:
        with suppress(UsageError):
            _require_fixed(outputs)
            task = Task("classify", classifier_layout(Decoding(), outputs, batch))
    if metadata.takes_fractions:
        preprocessing = in_real_values(preprocessing, inputs[0])
    return in_stored_values(preprocessing, inputs[0], progress), task


def _require_fixed(ends: Sequence[Port]) -> None:
    for port in ends:
        if port.info.sizes:
            raise UsageError(
                f"A classifier needs a fixed shape, and that of {port.info.name!r} varies."
            )


def _task_name(
    stated: Stated, metadata: Metadata, outputs: Sequence[Port], progress: Progress
) -> TaskName | None:
    if stated.task:
        return stated.task
    if metadata.task in get_args(TaskName):
        return cast(TaskName, metadata.task)
    if decoding := stated.decoding:
        return "segment" if decoding.prototypes else "pose" if decoding.keypoints else "detect"
    if metadata.task:
        progress.note(
            f"edgeinfer does not decode the task {metadata.task!r}, so the bundle gives tensors."
        )
    elif metadata.decoding:
        return "segment" if any(len(port.info.shape) == 4 for port in outputs) else "detect"
    return None


def _named(
    name: TaskName,
    inputs: Sequence[Port],
    outputs: Sequence[Port],
    preprocessing: Preprocessing | None,
    stated: Stated,
    metadata: Metadata,
    progress: Progress,
) -> tuple[Preprocessing, Task]:
    if len(inputs) != 1:
        raise UsageError(
            f"The task {name} is for a model that takes one picture, and this one takes "
            f"{', '.join(map(str, inputs)) or 'nothing'}."
        )
    info = inputs[0].info
    if info.sizes and not info.sizes[0].isdigit():
        raise UsageError(f"A task needs a fixed batch, and that of {info.name!r} varies.")
    # A layout is that of the largest shapes.
    largest = info.model_copy(update={"least_shape": None, "sizes": None})
    picture = (preprocessing or Preprocessing()).picture_shape(largest)
    if name == "classify":
        _require_fixed(outputs)
        decoding = stated.decoding or Decoding()
        layout = classifier_layout(decoding, outputs, picture.batch)
    else:
        detector = Detector(name, outputs, picture, metadata, len(metadata.labels or stated.labels))
        decoding = _decoding(detector, stated.decoding or Decoding(), progress)
        layout = detector_layout(
            name, decoding, outputs, picture, channels_last=detector.is_channels_last
        )
        check_follows_picture(layout, info, outputs)
    return preprocessing or _usual(decoding, inputs[0], progress), Task(name, layout)


def _decoding(detector: Detector, stated: Decoding, progress: Progress) -> Decoding:
    if stated.boxes and not stated.layout:
        return stated
    known = detector.metadata.decoding or Decoding()
    if stated.layout not in (None, known.layout):
        known = Decoding()
    layout = stated.layout or known.layout
    if layout is None:
        layout = detector.guess()
        if not detector.metadata.task:
            progress.note(f"The outputs have the {layout} layout's shape; --decoding changes that.")
    return detector.decoding(layout).overridden_by(known).overridden_by(stated)


def _usual(decoding: Decoding, port: Port, progress: Progress) -> Preprocessing:
    usual = USUAL_PREPROCESSING.get(decoding.layout)
    if usual:
        usual = in_real_values(usual, port)
    elif takes_bytes(port):
        usual = Preprocessing(filter="plain-bilinear")
    if usual is None:
        raise UsageError(
            f"Nothing says how a picture becomes the input {port}. Add a preprocessing table to "
            "edgeinfer.toml, or --preprocessing, with the values that the model was trained with."
        )
    keys = " ".join(f"{k}={v}" for k, v in usual.model_dump(exclude_unset=True).items())
    progress.note(f"The preprocessing is the usual one ({keys}); --preprocessing changes that.")
    return usual
