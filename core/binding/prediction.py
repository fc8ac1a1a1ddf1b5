"""What `predict` is asked, and what it answers."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from edgeinfer.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from edgeinfer.core.binding.frames import Frame

_MOST_DETECTIONS = 1_000_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """N answers, best first, in pixels of the whole frame. What the task lacks is None."""

    # N x 4: x1, y1, x2, y2.
    boxes: NDArray[np.float32] | None
    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    # A class that has no name is given as its number.
    labels: list[str]
    # N x height x width.
    masks: NDArray[np.bool_] | None = None
    # N x K x 3: x, y, score.
    keypoints: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.scores)


@dataclass
class Question:
    """The arguments of `predict`, checked."""

    frame: Frame
    region: tuple[int, int, int, int]
    confidence: float
    iou: float
    max_detections: int


def read_question(
    frame: Frame, region: Any, confidence: float, iou: float, max_detections: int
) -> Question:
    return Question(
        frame,
        _clipped(region, frame.width, frame.height),
        _share("confidence", confidence),
        _share("iou", iou),
        whole_number("max_detections", max_detections, 0, _MOST_DETECTIONS),
    )


def labels_of(classes: Sequence[int], labels: Sequence[str]) -> list[str]:
    return [labels[index] if index < len(labels) else str(index) for index in classes]


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if not (hasattr(value, "__index__") and least <= operator.index(value) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return operator.index(value)


def _share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def _clipped(region: Any, width: int, height: int) -> tuple[int, int, int, int]:
    """The whole pixels that it touches, so that a detector's box serves as it is."""
    if region is None:
        return 0, 0, width, height
    try:
        x1, y1, x2, y2 = (float(value) for value in region)
        left, top = max(0, math.floor(x1)), max(0, math.floor(y1))
        right, bottom = min(width, math.ceil(x2)), min(height, math.ceil(y2))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"A region is four numbers, x1, y1, x2, y2, and not {region!r}.") from None
    if left >= right or top >= bottom:
        raise InputError(
            f"The region ({x1:g}, {y1:g}, {x2:g}, {y2:g}) has no pixel of the {width} x {height} "
            "frame. Give its corners, x1, y1, x2, y2, in pixels."
        )
    return left, top, right, bottom
