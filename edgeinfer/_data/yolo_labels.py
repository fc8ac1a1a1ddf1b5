"""Reads a data set's true boxes, from text files in YOLO's format."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeinfer._settings.fields import absolute
from edgeinfer.core.arrays import Array
from edgeinfer.core.errors import UsageError

# As Ultralytics allows, for labels that were rounded.
_SLACK = 0.01


def read_objects(files: Sequence[Path], classes: int, *, is_pose: bool) -> dict[Path, Array]:
    """For each file that has labels, rows of class, x1, y1, x2, y2, as shares of the picture.

    `classes` is 0 if their number is unknown.
    """
    found = ((file, next(filter(Path.is_file, _places(file)), None)) for file in files)
    return {file: _read(path, classes, is_pose) for file, path in found if path}


def _places(picture: Path) -> list[Path]:
    """Under labels/ in place of the last images/, or else beside the picture."""
    beside = absolute(picture).with_suffix(".txt")
    images = next((folder for folder in beside.parents if folder.name == "images"), None)
    return [images.with_name("labels") / beside.relative_to(images), beside] if images else [beside]


def _read(path: Path, classes: int, is_pose: bool) -> Array:
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise UsageError(f"Cannot read the labels in {path}: {error.strerror}.") from error
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += [_row(line, classes, is_pose)] if line.strip() else []
        except ValueError as error:
            raise UsageError(
                f"{path}, line {number}: {error}. A line is a class's index, then a box's centre "
                "and size or an outline's points, as shares of the picture from 0 to 1."
            ) from error
    return np.array(rows).reshape(-1, 5)


def _row(line: str, classes: int, is_pose: bool) -> list[float]:
    index, *numbers = map(float, line.split())
    values = np.array(numbers[:4] if is_pose else numbers)
    if not index.is_integer() or not 0 <= index < (classes or 2**31):
        raise ValueError(f"the model has no class {index:g}")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"it has {len(numbers) + 1} numbers")
    if not ((values >= -_SLACK) & (values <= 1 + _SLACK)).all():
        raise ValueError("it reaches outside the picture")
    points = values.reshape(-1, 2)
    if len(points) == 2:
        points = points[0] + np.outer([-0.5, 0.5], points[1])
    return [index, *points.min(axis=0), *points.max(axis=0)]
