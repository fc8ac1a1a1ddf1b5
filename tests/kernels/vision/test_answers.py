import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from edgeinfer.core.preprocessing import Preprocessing
from tests.support.vision import model_input, preprocessing_numbers

BOX = np.dtype([("corners", "<f4", 4), ("score", "<f4"), ("label", "<i4")])


def top_classes(probe, scores, capacity):
    return probe.ask("classes", [capacity], np.float32(scores)).reshape(-1, 3)


def test_top_classes_of_large_logits(probe):
    logits = np.float32(np.random.default_rng(0).normal(500, 3, 1000))
    best = np.argsort(-logits)[:5]
    shares = np.exp(logits.astype(float) - 500)
    expected = np.column_stack([best, logits[best], shares[best] / shares.sum()])
    np.testing.assert_allclose(top_classes(probe, logits, 5), expected, rtol=1e-6)


def test_probabilities_are_kept_and_ties_go_to_the_lower_index(probe):
    expected = [[1, 0.5, 0.5], [0, 0.25, 0.25], [2, 0.25, 0.25]]
    assert top_classes(probe, [0.25, 0.5, 0.25], 5).tolist() == expected


def test_nan_is_never_a_top_class(probe):
    assert top_classes(probe, [np.nan, 2, -np.inf], 3).tolist() == [[1, 2, 1], [2, -np.inf, 0]]
    assert len(top_classes(probe, [np.nan], 1)) == len(top_classes(probe, [1, 2], 0)) == 0


def reference_boxes(corners, scores, min_score, max_overlap):
    """ONNX Runtime's NonMaxSuppression on each candidate's best class, best first."""
    best_only = np.where(scores == scores.max(1, keepdims=True), scores, -1)
    feeds = {
        "boxes": corners[None],
        "scores": np.float32(best_only.T[None]),
        "limit": np.array([len(corners)]),
        "overlap": np.float32([max_overlap]),
        "score": np.float32([min_score]),
    }
    graph = helper.make_graph(
        [helper.make_node("NonMaxSuppression", list(feeds), ["kept"])],
        "nms",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ],
        [helper.make_tensor_value_info("kept", TensorProto.INT64, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    kept = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0]
    _, labels, indices = kept.T
    rows = np.column_stack([corners[indices], scores[indices, labels], labels])
    return rows[np.lexsort((indices, -rows[:, 4]))]


def candidates(count, classes):
    generator = np.random.default_rng(4)
    centres = np.float32(generator.uniform(0, 300, (count, 2)))
    sizes = np.float32(generator.uniform(30, 90, (count, 2)))
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return np.hstack([centres, sizes]), corners, generator.random((count, classes), np.float32)


@pytest.mark.parametrize(
    ("fields_first", "objectness", "as_corners", "capacity"),
    [(1, 0, 0, 3000), (0, 1, 0, 3000), (1, 1, 1, 3000), (1, 0, 0, 7)],
)
def test_found_boxes_are_onnxruntimes(probe, fields_first, objectness, as_corners, capacity):
    count = 2503  # More than two rounds, and not whole vectors.
    centred, corners, scores = candidates(count, 3 + objectness)
    table = np.hstack([corners if as_corners else centred, scores])
    numbers = [count, 3, fields_first, objectness, as_corners, 0.1, 0.45, capacity]
    actual = probe.ask("find", numbers, table.T if fields_first else table).reshape(-1, 6)
    combined = scores[:, 1:] * scores[:, :1] if objectness else scores
    expected = reference_boxes(corners, combined, 0.1, 0.45)
    assert 100 < len(expected) < count / 2
    np.testing.assert_array_equal(actual, expected[:capacity])


def test_equal_scores_are_all_considered_once(probe):
    table = np.float32([[10 * n, 0, 5, 5, 0.5] for n in range(2100)])
    actual = probe.ask("find", [2100, 1, 0, 0, 0, 0.25, 1.0, 3000], table).reshape(-1, 6)
    np.testing.assert_array_equal(actual[:, 0], table[:, 0] - 2.5)


def test_the_callers_own_boxes_are_suppressed(probe):
    _, corners, scores = candidates(300, 2)
    boxes = np.zeros(301, BOX)
    boxes[1:] = list(zip(corners, scores.max(1), scores.argmax(1), strict=True))
    boxes[0]["score"] = np.nan
    actual = probe.ask("suppress", [0.3], boxes).reshape(-1, 6)
    np.testing.assert_array_equal(actual, reference_boxes(corners, scores, 0, 0.3))


@pytest.mark.parametrize(
    ("fit", "frame", "box", "expected"),
    [
        ("stretch", (1280, 320), (10, 20, 30, 40), (20, 10, 60, 20)),
        # 640x266 at row 187.
        ("letterbox", (3775, 1571), (320, 320, 640, 453), (1887.5, 785.5, 3775, 1571)),
        ("letterbox", (3775, 1571), (-9, 0, 700, 640), (0, 0, 3775, 1571)),
        # 1280x640, from column 320.
        ("crop", (640, 320), (0, 0, 640, 100), (160, 0, 480, 50)),
    ],
)
def test_boxes_map_back_to_the_frame(probe, fit, frame, box, expected):
    numbers = [*preprocessing_numbers(Preprocessing(resize=fit), model_input(640, 640)), *frame]
    actual = probe.ask("map", numbers, np.array([(box, 0.5, 3)], BOX))
    assert actual.tolist() == [*expected, 0.5, 3]
