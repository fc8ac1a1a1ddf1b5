"""How `run` prints a task's answers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from edgeinfer._console import one_line, print_json, print_table, print_text

if TYPE_CHECKING:
    from edgeinfer._answers import Answer
    from edgeinfer.core.manifest import Manifest

_FORMAT_VERSION = 1
_CORNERS = ("x1", "y1", "x2", "y2")


def print_answers_as_json(answers: Sequence[Answer], manifest: Manifest) -> None:
    print_json(
        {
            "format_version": _FORMAT_VERSION,
            "model": manifest.model,
            "task": manifest.task,
            "results": [_result(answer) for answer in answers],
        }
    )


def _result(answer: Answer) -> dict[str, Any]:
    found, detections = answer.found, []
    for n, label in enumerate(found.labels):
        detection = {} if found.boxes is None else {"box": _numbers(found.boxes[n])}
        detection |= {"score": _numbers(found.scores[n]), "class": int(found.classes[n])}
        detection |= {"label": label}
        if found.keypoints is not None:
            detection["keypoints"] = _numbers(found.keypoints[n])
        if answer.mask_areas is not None:
            detection["mask_area"] = answer.mask_areas[n]
        detections.append(detection)
    frame = {} if answer.frame is None else {"frame": answer.frame}
    size = dict(zip(("width", "height"), found.size, strict=True))
    return {"input": str(answer.path), **frame, **size, "detections": detections}


def _numbers(values: Any) -> Any:
    """With the fewest digits that give the same float32."""
    if values.ndim:
        return [_numbers(each) for each in values]
    return float(str(values)) if math.isfinite(values) else None


def print_answers(answers: Sequence[Answer], manifest: Manifest, confidence: float) -> None:
    from edgeinfer.core.predictions import tally

    is_many = len({answer.path for answer in answers}) > 1
    has_frames = any(answer.frame is not None for answer in answers)
    rows = []
    for answer in answers:
        found = answer.found
        start: dict[str, object] = {"input": answer.path} if is_many else {}
        start |= {"frame": "" if answer.frame is None else answer.frame} if has_frames else {}
        for n, label in enumerate(found.labels):
            row = start | {"class": found.classes[n], "score": f"{found.scores[n]:.3f}"}
            if found.boxes is not None:
                row |= {key: f"{v:.0f}" for key, v in zip(_CORNERS, found.boxes[n], strict=True)}
            if answer.mask_areas is not None:
                row["mask area"] = answer.mask_areas[n]
            rows.append(row | ({"label": label} if manifest.labels else {}))
    if rows:
        headers = list(rows[0])
        numbers = set(headers) - {"input", "label"}
        print_table(headers, [list(row.values()) for row in rows], right=numbers)
    if manifest.task == "classify":
        return
    unit = "frames" if has_frames else "pictures"
    place = f" in {len(answers)} {unit}" if len(answers) > 1 else ""
    if not rows:
        print_text(f"Nothing{place} scores above {confidence:g}. --confidence lowers that limit.")
        return
    listed = tally((label for answer in answers for label in answer.found.labels), manifest)
    print_text(f"\nFound{place}: {one_line(listed)}")
