"""What the user gives to measure an accuracy loss with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.graph import Array


@dataclass(frozen=True)
class DataSet:
    folder: Path
    files: Sequence[Path]
    # The samples in a file, each with every input of the model. May raise a UsageError.
    read: Callable[[Path], Iterable[Mapping[str, Array]]]
    # The true class of each file that has one.
    classes: Mapping[Path, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    # For a detector: the width and height of a file's picture.
    picture_size: Callable[[Path], tuple[int, int]] | None = None
    # The true boxes of each file that has labels: rows of class, x1, y1, x2, y2, from 0 to 1.
    objects: Mapping[Path, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class AccuracyLossRequest:
    data: DataSet | None = None
    # Its name and contents, in place of the one in the bundle.
    float_model: tuple[str, Model] | None = None
