"""Each layout, from the model's metadata or settings to the compiled decoder's answers."""

import numpy as np
import pytest
import skimage.transform

from edgeinfer.core.predictions import Thresholds
from tests.support.detectors import (
    corners,
    kept_candidates,
    model_giving,
    staged_detector,
    with_metadata,
)

# The input is 96x64. A letterbox halves this picture, and leaves bars of 8 above and below it.
SIZE = (192, 96)
CELLS = 12 * 8 + 6 * 4 + 3 * 2
LIMITS = Thresholds(confidence=0.6, iou=0.3)


def names(count):
    return {n: f"kind {n}" for n in range(count)}


def candidates(count, classes):
    """Centres and sizes, and scores."""
    random = np.random.default_rng(count)
    boxes = random.uniform((0, 0, 4, 4), (96, 64, 50, 50), (count, 4))
    scores = random.random((count, classes)) ** (classes / 2)
    return np.float32(boxes), np.float32(scores)


def in_picture(points, bars=8):
    """From x, y pairs in the input."""
    pairs = points.reshape(len(points), -1, 2)
    return ((pairs - (0, bars)) * 2).clip(0, SIZE).reshape(points.shape)


def decoded(model, outputs, limits=LIMITS, **stated):
    with staged_detector(model, **stated) as ready:
        return ready.decode_many([outputs], [SIZE], limits, masks=True)[0]


def assert_suppressed(found, boxes, scores, bars=8):
    kept = kept_candidates(boxes, scores, LIMITS.confidence, LIMITS.iou)
    assert 3 < len(kept) < (scores.max(1) > LIMITS.confidence).sum()
    assert found.classes.tolist() == scores.argmax(1)[kept].tolist()
    np.testing.assert_allclose(found.scores, scores.max(1)[kept], rtol=1e-5)
    np.testing.assert_allclose(found.boxes, in_picture(boxes[kept], bars), atol=1e-3)
    return kept


@pytest.mark.parametrize("target", ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)])
def test_yolov8_with_masks(target):
    boxes, scores = candidates(700, 5)
    random = np.random.default_rng(0)
    weights, prototypes = random.normal(size=(700, 6)), random.normal(size=(6, 16, 24))
    outputs = {
        "rows": np.float32([np.hstack([boxes, scores, weights]).T]),
        "prototypes": np.float32([prototypes]),
    }
    model = model_giving({name: value.shape for name, value in outputs.items()})
    found = decoded(with_metadata(model, task="segment", names=names(5)), outputs, target=target)

    kept = assert_suppressed(found, corners(boxes), scores)
    assert found.labels[0] == f"kind {found.classes[0]}"
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    for n, (left, top, right, bottom) in enumerate(found.boxes):
        sums = np.tensordot(weights[kept[n]], prototypes, 1)
        sums = skimage.transform.resize(sums, (128, 192), order=1, mode="edge")[16:-16]
        inside = (x >= left) & (x < right) & (y >= top) & (y < bottom)
        is_clear = np.abs(sums) > 1e-4
        np.testing.assert_array_equal(found.mask(n)[is_clear], ((sums > 0) & inside)[is_clear])


def test_quantised_normalised_boxes_with_keypoints():
    boxes, scores = candidates(CELLS, 2)
    points = np.random.default_rng(0).random((CELLS, 5 * 3))
    rows = np.rint(np.hstack([boxes / (96, 64, 96, 64), scores, points]) * 250)
    model = model_giving({"rows": ((1, 21, CELLS), "int8", 1 / 250, -125)})
    with_metadata(model, task="pose", names=names(2), kpt_shape=[5, 3])
    found = decoded(model, {"rows": np.int8([rows.T - 125])}, decoding={"normalised": True})

    real = np.float32(rows) * np.float32(1 / 250)
    kept = assert_suppressed(found, corners(real[:, :4] * (96, 64, 96, 64)), real[:, 4:6])
    points = real[kept, 6:].reshape(-1, 5, 3)
    expected = np.dstack([in_picture(points[..., :2] * (96, 64)), points[..., 2]])
    np.testing.assert_allclose(found.keypoints, expected, atol=1e-3)


def test_yolov5_in_halves_is_told_by_its_shape():
    boxes, scores = candidates(3 * CELLS, 19)
    objectness = np.random.default_rng(0).uniform(0.5, 1, (len(boxes), 1))
    rows = np.float16(np.hstack([boxes, objectness, scores]))
    model = model_giving({"rows": ((1, *rows.shape), "float16")})
    found = decoded(model, {"rows": rows[np.newaxis]}, task="detect")
    real = np.float32(rows)
    assert_suppressed(found, corners(real), real[:, 5:] * real[:, 4:5])
    assert found.labels == tuple(map(str, found.classes))


def test_yolox_has_cells_and_a_letterbox_in_the_corner():
    boxes, scores = candidates(CELLS, 3)
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(96 // s)]
    cell, stride = np.array(cells)[:, :2], np.array(cells)[:, 2:]
    stored = [boxes[:, :2] / stride - cell, np.log(boxes[:, 2:] / stride), stride * 0 + 1, scores]
    rows = np.float32([np.hstack(stored)])
    found = decoded(
        model_giving({"rows": rows.shape}), {"rows": rows}, decoding={"layout": "yolox"}
    )
    assert_suppressed(found, corners(boxes), scores, bars=0)


def test_final_boxes_are_sorted_and_never_suppressed_and_nonsense_is_dropped():
    rows = np.zeros((1, 10, 6), np.float32)
    rows[0, :7] = [
        (10, 18, 30, 38, 0.5, 1),
        (10, 18, 30, 38, 0.75, 1),
        (-5, 0, 200, 200, 0.25, 7),
        (np.nan, 0, 1, 1, 0.9, 0),
        (0, 0, 1, 1, np.nan, 0),
        (0, 0, 1, 1, 0.9, -1),
        (0, 0, 1, 1, 0.9, 1e30),
    ]
    model = model_giving({"rows": rows.shape})
    with staged_detector(
        with_metadata(model, task="detect", names=names(2), end2end=True)
    ) as ready:
        every, above, best = (
            ready.decode_many([{"rows": rows}], [SIZE], limits)[0]
            for limits in (Thresholds(0), Thresholds(0.5), Thresholds(0, max_detections=1))
        )
    assert every.boxes.tolist() == [[20, 20, 60, 60], [20, 20, 60, 60], [0, 0, 192, 96]]
    assert every.scores.tolist() == [0.75, 0.5, 0.25]
    assert every.labels == ("kind 1", "kind 1", "7")
    assert above.scores.tolist() == best.scores.tolist() == [0.75]


def test_an_ssd_has_four_outputs_and_says_how_many_rows_count():
    outputs = {
        "a": np.float32([[0.9, 0.8, 0.7]]),
        "b": np.float32([[(0.25, 0.5, 0.75, 1), (0, 0, 0.5, 0.125), (0, 0, 1, 1)]]),
        "c": np.int32([2]),
        "d": np.int64([[17, 0, 3]]),
    }
    model = model_giving({name: (value.shape, value.dtype) for name, value in outputs.items()})
    found = decoded(model, outputs, task="detect", preprocessing={})
    assert found.boxes.tolist() == [[96, 24, 192, 72], [0, 0, 24, 48]]
    assert found.classes.tolist() == [17, 0]


def test_a_declared_layout_with_logits_and_a_background_class():
    boxes, scores = candidates(90, 3)
    logits = np.hstack([np.full((90, 1), 9), np.log(scores / (1 - scores))])
    outputs = {"logits[0]": np.float32([logits.T]), "where": boxes[np.newaxis]}
    decoding = {"boxes": "where", "scores": "logits[0][1:]", "box_format": "xywh", "sigmoid": True}
    model = model_giving({name: value.shape for name, value in outputs.items()})
    found = decoded(model, outputs, decoding=decoding, preprocessing={"resize": "letterbox"})
    assert_suppressed(found, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), scores)


def test_a_quantised_softmax_is_not_applied_twice():
    model = model_giving({"shares": ((1, 4), "uint8", 1 / 256, 0)})
    found = decoded(
        model, {"shares": np.uint8([[16, 192, 0, 32]])}, task="classify", preprocessing={}
    )
    assert found.classes.tolist() == [1, 3, 0, 2]
    assert found.scores.tolist() == [0.75, 0.125, 0.0625, 0]
    assert found.boxes is None
