"""Compares sets of boxes: with another model's, and with the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeinfer.checking.accuracy_loss.result import BoxAgreement, MeanAveragePrecision
from edgeinfer.core.predictions import Thresholds
from edgeinfer.generator.graph import Array

_SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class Boxes:
    """Those of one picture, best first."""

    # Nx4: x1, y1, x2, y2.
    corners: Array
    classes: Array
    scores: Array

    def above(self, confidence: float) -> "Boxes":
        kept = self.scores > confidence
        return Boxes(self.corners[kept], self.classes[kept], self.scores[kept])


def overlaps(first: Array, second: Array) -> Array:
    """The intersection over union of each pair."""
    low, high = np.maximum(first[:, None], second), np.minimum(first[:, None], second)
    shared = (high[..., 2:] - low[..., :2]).clip(0).prod(axis=2)
    areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (first, second)]
    union = areas[0][:, None] + areas[1] - shared
    # A box that was clipped to nothing still equals itself.
    ratios: Array = (low == high).all(axis=2).astype(np.float64)
    np.divide(shared, union, out=ratios, where=union > 0)
    return ratios


def box_agreement(device: Sequence[Boxes], float_model: Sequence[Boxes]) -> BoxAgreement:
    """Of the boxes that a user sees by default. Each has at most one partner."""
    confidence, ours, theirs = Thresholds().confidence, 0, 0
    matches: list[float] = []
    for pair in zip(device, float_model, strict=True):
        actual, expected = (each.above(confidence) for each in pair)
        ours, theirs = ours + len(actual.scores), theirs + len(expected.scores)
        ious = overlaps(actual.corners, expected.corners)
        ious *= actual.classes[:, None] == expected.classes
        while ious.max(initial=0) >= _SAME_OBJECT_IOU:
            row, column = np.unravel_index(ious.argmax(), ious.shape)
            matches.append(float(ious[row, column]))
            ious[row] = ious[:, column] = 0
    return BoxAgreement(
        device=ours,
        float_model=theirs,
        matched=len(matches),
        mean_iou=float(np.mean(matches)) if matches else None,
    )


def mean_average_precision(found: Sequence[Boxes], truth: Sequence[Boxes]) -> MeanAveragePrecision:
    """By COCO's rules. There must be a true box."""
    from faster_coco_eval import COCO, COCOeval_faster

    if not (detections := _annotations(found)):
        return MeanAveragePrecision(map50_95=0, map50=0)
    classes = sorted({int(index) for each in truth for index in each.classes})
    labelled = COCO(
        {
            "images": [{"id": number} for number in range(len(truth))],
            "categories": [{"id": index} for index in classes],
            "annotations": _annotations(truth),
        }
    )
    evaluation = COCOeval_faster(labelled, labelled.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return MeanAveragePrecision(map50_95=evaluation.stats[0], map50=evaluation.stats[1])


def _annotations(pictures: Sequence[Boxes]) -> list[dict[str, Any]]:
    rows = (
        (number, *row)
        for number, each in enumerate(pictures)
        for row in zip(each.corners.tolist(), each.classes, each.scores, strict=True)
    )
    return [
        {
            "id": serial,
            "image_id": number,
            "category_id": int(index),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
            "score": float(score),
            "iscrowd": 0,
        }
        for serial, (number, (x1, y1, x2, y2), index, score) in enumerate(rows, 1)
    ]
