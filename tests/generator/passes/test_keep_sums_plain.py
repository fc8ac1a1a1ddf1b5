"""Sums that are put to an exact test are plain sums, and the others keep their speed."""

import numpy as np
import pytest

from tests.support.batched import run_together, text_model
from tests.support.compiled import onnxruntime_outputs, plan_model
from tests.support.operator_cases import TARGETS

CONV = "Conv<pads=[1,1,1,1]>"
MASK = np.ones((1, 32, 28, 28), np.float32)
MASK[..., 6:19, 7:22] = 0


def counting(body):
    """`body` reads n, the number of ones under each window."""
    weights = {"w": np.ones((32, 32, 3, 3)), "zero": 0.0, "one": 1.0, "full": 288.0, "less": -1.0}
    return text_model("float[1,32,28,28] x", f"n = {CONV}(x, w) {body}", **weights)


def convolutions(body, **options):
    calls = plan_model(counting(body), "pi-5", **options).calls
    return [call.kernel for call in calls if "Conv" in call.op.struct]


TESTS = [
    "y = Equal(n, zero)",
    "y = GreaterOrEqual(n, full)",
    "y = Floor(n)",
    "y = Sign(n)",
    "y = Cast<to=6>(n)",
    "y = Cast<to=9>(n)",
    "y = Div(one, n)",
    "y = Pow(n, less)",
    "y = Sqrt(n)",
    "y = ThresholdedRelu<alpha=0.0>(n)",
    "m = Div(n, full) y = Equal(m, one)",
    "r = Relu(n) p = MaxPool<kernel_shape=[2,2]>(r) t = Transpose(p) y = Less(zero, t)",
    "d = Cast<to=11>(n) z = Cast<to=11>(zero) y = Greater(d, z)",
    "y = ArgMin<axis=3>(n)",
    f"c = Clip(n, zero, one) m = {CONV}(c, w) y = Equal(m, zero)",
]


@pytest.mark.parametrize("body", TESTS)
def test_a_tested_sum_is_plain(body):
    assert not any("Winograd" in kernel for kernel in convolutions(body))


@pytest.mark.parametrize(
    "body",
    [
        "y = Relu(n)",
        "y = Div(n, x)",
        f"m = {CONV}(n, w) y = ArgMax(m)",
        "s = Sigmoid(n) y = Greater(s, zero)",
        "s = Sigmoid(n) m = Mul(n, s) y = Floor(m)",
        "s = Softmax(n) y = Div(one, s)",
        "y, scale, offset = DynamicQuantizeLinear(n)",
        f"m = {CONV}(n, w) length = ReduceL2(m) y = Div(m, length)",
    ],
)
def test_any_other_keeps_winograd(body):
    assert "Winograd" in convolutions(body)[0]


def test_only_the_nearest_layer_loses_its_halves():
    first, nearest = convolutions(TESTS[-1], precision="fp16")
    assert "fp16" in first and "fp16" not in nearest


def test_an_older_tuning_cannot_bring_winograd_back():
    calls = plan_model(counting("y = Relu(n)"), "pi-5").calls
    (decision,) = (each for call in calls for each in call.decisions)
    assert "winograd" in decision.chosen["algorithm"]
    (kernel,) = convolutions(TESTS[0], tuning={decision.key: decision.chosen})
    assert "Winograd" not in kernel


@pytest.mark.parametrize("target", TARGETS)
def test_every_hole_is_found(target):
    models = [counting(TESTS[index]) for index in (0, 2, 10, 12, 13, 14)]
    # 121 times its reciprocal is less than 1.
    models.append(counting("m = AveragePool<kernel_shape=[11,11], pads=[5,5,5,5]>(x) y = Floor(m)"))
    results = run_together([(model, {"x": MASK}) for model in models], target)
    assert results[0]["y"][0, 0].sum() == 11 * 13
    for model, result in zip(models, results, strict=True):
        np.testing.assert_array_equal(result["y"], onnxruntime_outputs(model, {"x": MASK})["y"])
