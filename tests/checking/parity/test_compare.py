import numpy as np
import pytest

from edgeinfer.checking.parity.compare import compare, top_class_problem

INF, NAN = np.inf, np.nan


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("actual", "expected", "passes"),
    [
        (floats(10, 0.00099), floats(10, 0), True),
        (floats(10, 0.00101), floats(10, 0), False),
        (floats(-10, 0.00099), floats(-10, 0), True),
        (floats(0.9e-6), floats(0), True),
        (floats(1.1e-6), floats(0), False),
        (floats(1, INF, -INF, NAN), floats(1, INF, -INF, NAN), True),
        (floats(1.01, INF), floats(1, INF), False),
        (floats(1, INF), floats(1, -INF), False),
        (floats(1, 3e38), floats(1, INF), False),
        (floats(1, NAN), floats(1, 0), False),
        (floats(1, 0), floats(1, NAN), False),
        (floats(3e38), floats(-3e38), False),
        (floats(), floats(), True),
        (np.float32(2), np.float32(2), True),
        (np.float32(2), np.float32(3), False),
        (floats(1, 1), floats(1), False),
        (np.array([2**60 + 1]), np.array([2**60]), False),
        (np.array([10**6, 7]), np.array([10**6, 7]), True),
        (np.array([True, False]), np.array([True, True]), False),
    ],
)
def test_the_rule(actual, expected, passes):
    result = compare("y", np.asarray(actual), np.asarray(expected))
    assert result.passed == passes
    assert bool(result.problem) != passes
    assert "null" not in result.model_dump_json(exclude_none=True)


def test_figures():
    result = compare("y", floats(4, 3), floats(3, 4))
    assert (result.max_abs_error, result.mean_abs_error, result.relative_error) == (1, 1, 0.25)
    assert result.cosine == pytest.approx(24 / 25)
    assert result.budget_used == pytest.approx(1 / 4.01e-4)


def test_a_tolerance_replaces_the_default():
    assert compare("y", floats(10, 0.09), floats(10, 0), 1e-2).passed
    assert not compare("y", floats(10, 0.11), floats(10, 0), 1e-2).passed


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_scores_beside_boxes_are_judged_at_their_own_scale(axes):
    expected = np.random.default_rng(0).uniform(size=(1, 84, 100)).astype(np.float32)
    expected[:, :4] *= 640
    box, score = expected.copy(), expected.copy()
    box[0, 2, 7] += 0.01
    score[0, 50, 7] += 0.01
    assert compare("y", box.transpose(axes), expected.transpose(axes)).passed
    assert not compare("y", score.transpose(axes), expected.transpose(axes)).passed


def test_concatenated_parts_are_judged_apart_even_when_flat():
    expected = np.concatenate([np.linspace(0, 8, 20), np.linspace(0, 1e-2, 20)], dtype=np.float32)
    actual = expected + np.float32(1e-4)
    assert compare("y", actual, expected).passed
    assert not compare("y", actual, expected, parts=np.repeat([0, 1], 20)).passed


def test_small_values_among_large_ones_are_not_a_part():
    random = np.random.default_rng(0)
    logits = (random.normal(size=(1, 1000)) * 100).astype(np.float32)
    features = np.maximum(random.normal(size=(1, 8, 9, 9)) * 500, 0).astype(np.float32)
    features[0, 3] = 0
    features[0, 3, 4, 4] = 0.5
    for expected in (logits, features):
        assert compare("y", expected + np.float32(0.002), expected).passed


def test_the_top_class_matches_unless_tied():
    assert top_class_problem(floats(1, 1.00003, 0), floats(1.00003, 1, 0)).endswith("has 0")
    assert not top_class_problem(floats(1, 1.000001, 0), floats(1.000001, 1, 0))
    assert top_class_problem(floats([2, 1], [2, 1]), floats([2, 1], [1, 2]))
