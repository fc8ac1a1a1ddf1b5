"""Reads what parity and accuracy loss are measured with, so that a mistake shows early."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from numpy.typing import ArrayLike

from edgeinfer._data.folders import ARRAY_SUFFIXES, sample_files
from edgeinfer._data.inputs import read_inputs
from edgeinfer._data.samples import read_samples
from edgeinfer._data.yolo_labels import read_objects
from edgeinfer._settings import Settings
from edgeinfer.checking.accuracy_loss import AccuracyLossRequest, DataSet
from edgeinfer.checking.accuracy_loss.float_model import FloatModel
from edgeinfer.checking.parity import Limits
from edgeinfer.checking.reference.pictures import load_picture
from edgeinfer.core.classes import class_count
from edgeinfer.core.decoding import DETECTING
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator.frontend.formats import load_any_model

# If none of this many files can be read, the fault is the folder's and not a file's.
_FILES_TRIED = 5


def parity_arguments(
    manifest: Manifest, settings: Settings, inputs: Mapping[str, ArrayLike] | None = None
) -> tuple[Mapping[str, ArrayLike], Limits]:
    """The inputs for parity, which unless given are those in the settings, and its limits."""
    parity = settings.parity_of(manifest.model)
    return (
        inputs or read_inputs(parity.inputs, manifest, settings.root),
        Limits(**parity.model_dump(include=set(Limits.model_fields), exclude_none=True)),
    )


def accuracy_loss_request(
    manifest: Manifest,
    settings: Settings,
    data: Path | None = None,
    float_model: Path | None = None,
) -> AccuracyLossRequest:
    """What is not given is taken from the model's parity settings."""
    parity = settings.parity_of(manifest.model)
    data, float_model = data or parity.data, float_model or parity.float_model
    original = None
    if float_model:
        original = FloatModel(float_model.name, load_any_model(float_model), manifest)
    return AccuracyLossRequest(
        _data_set(data, manifest) if data else None,
        (original.name, original.source) if original else None,
    )


def _data_set(folder: Path, manifest: Manifest) -> DataSet:
    files = sample_files(folder)
    read = partial(read_samples, inputs=manifest.inputs, preprocessing=manifest.preprocessing)
    for path in files[1:_FILES_TRIED]:
        with suppress(UsageError):
            next(read(path))
            break
    else:
        next(read(files[0]))
    if manifest.task in DETECTING:
        return _with_boxes(DataSet(folder, files, read), manifest)
    subfolders = {f: f.relative_to(folder).parts[0] for f in files if f.parent != folder}
    count = class_count(manifest)
    if not subfolders or not count:
        return DataSet(folder, files, read)
    meanings = {name: _classes_named(name, manifest.labels, count) for name in subfolders.values()}
    rule = f"by its index, from 0 to {count - 1}" + (", or its label" if manifest.labels else "")
    if not any(meanings.values()):
        note = f"No subfolder of {folder} names a class ({rule}), so accuracy is not measured."
        return DataSet(folder, files, read, notes=[note])
    for name, classes in meanings.items():
        if len(classes) > 1:
            raise UsageError(f"{folder / name} is the label of classes {classes}. Use an index.")
        if not classes:
            guess = did_you_mean(name, manifest.labels)
            raise UsageError(f"{folder / name} names no class.{guess} Name each class {rule}.")
    return DataSet(folder, files, read, {f: meanings[name][0] for f, name in subfolders.items()})


def _with_boxes(data: DataSet, manifest: Manifest) -> DataSet:
    assert manifest.preprocessing
    shape = manifest.preprocessing.picture_shape(manifest.inputs[0])

    def size(path: Path) -> tuple[int, int]:
        is_array = path.suffix.lower() in ARRAY_SUFFIXES
        return (shape.width, shape.height) if is_array else load_picture(path).size

    objects = read_objects(data.files, len(manifest.labels), is_pose=manifest.task == "pose")
    notes = []
    if not any(map(len, objects.values())):
        notes.append(f"{data.folder} has no boxes labelled in YOLO's format, so no mAP.")
    elif missing := len(data.files) - len(objects):
        notes.append(f"{missing} of {len(data.files)} files have no labels, and count as empty.")
    return replace(data, picture_size=size, objects=objects, notes=notes)


def _classes_named(name: str, labels: Sequence[str], count: int) -> list[int]:
    """A label comes before an index, since labels may be numbers."""

    def plain(text: str) -> str:
        return text.casefold().replace("_", " ")

    exact = [index for index, label in enumerate(labels[:count]) if label == name]
    near = [index for index, label in enumerate(labels[:count]) if plain(label) == plain(name)]
    by_index = [int(name)] if name.isdecimal() and int(name) < count else []
    return exact or near or by_index
