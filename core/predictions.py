"""A picture's answers, as a bundle's runner reports them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest


@dataclass(frozen=True)
class Thresholds:
    confidence: float = 0.25
    iou: float = 0.7
    max_detections: int = 300

    def __post_init__(self) -> None:
        for name, value in (("confidence", self.confidence), ("iou", self.iou)):
            if not 0 <= value <= 1:
                raise UsageError(f"{name} is {value}. Give a number from 0 to 1.")


@dataclass(frozen=True)
class Prediction:
    """Best first, in pixels of the picture. What the task does not have is None."""

    # The picture's width and height.
    size: tuple[int, int]
    scores: NDArray[np.float32]
    classes: NDArray[np.int32]
    # A class without a label goes by its number.
    labels: tuple[str, ...]
    # Nx4: x1, y1, x2, y2.
    boxes: NDArray[np.float32] | None = None
    # NxKx3: x, y, score.
    keypoints: NDArray[np.float32] | None = None
    # For each mask, the lengths of the runs outside and inside it in turn, row by row.
    mask_runs: tuple[NDArray[np.int64], ...] | None = None

    def mask(self, index: int) -> NDArray[np.bool_]:
        assert self.mask_runs is not None
        runs = self.mask_runs[index]
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(self.size[::-1])


def tally(labels: Iterable[str], manifest: Manifest) -> str:
    """As in "3 person, 1 bus"."""
    prefix = "" if manifest.labels else "of class "
    return ", ".join(f"{count} {prefix}{label}" for label, count in Counter(labels).most_common())


class _Detection(BaseModel):
    """JSON has no NaN or infinity, so the runner prints null."""

    index: Annotated[int, Field(alias="class", ge=0, lt=2**31)]
    score: float | None
    box: tuple[float, float, float, float] | None = None
    keypoints: list[tuple[float | None, float | None, float | None]] | None = None
    mask: list[NonNegativeInt] | None = None


class _Result(BaseModel):
    detections: list[_Detection]


def read_prediction(
    result: object, manifest: Manifest, size: tuple[int, int], *, masks: bool
) -> Prediction:
    """Raises ValueError if `result`, which a device printed, is not an answer for this picture."""
    found = _Result.model_validate(result).detections
    names, task, count = manifest.labels, manifest.task, len(found)
    has_masks = masks and task == "segment"
    if has_masks and any(sum(each.mask or ()) != size[0] * size[1] for each in found):
        raise ValueError("a mask is not of the picture's size")

    def floats(values: object, *shape: int) -> NDArray[np.float32]:
        return np.array(values, np.float32).reshape(count, *shape)

    return Prediction(
        size,
        scores=floats([each.score for each in found]),
        classes=np.array([each.index for each in found], np.int32),
        labels=tuple(names[d.index] if d.index < len(names) else str(d.index) for d in found),
        boxes=None if task == "classify" else floats([each.box for each in found], 4),
        keypoints=(
            floats([each.keypoints for each in found], manifest.keypoints, 3)
            if task == "pose"
            else None
        ),
        mask_runs=tuple(np.array(each.mask, np.int64) for each in found) if has_masks else None,
    )
