"""Reductions, rankings, running sums, Softmax and the normalisations."""

import itertools

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.compiled import assert_close
from tests.support.operator_cases import TARGETS, case, labelled, normal, refusal

EXACT = ("Sum", "Mean", "Max", "Min", "Prod", "SumSquare", "L1", "L2")
# Both the channels and a row take whole blocks, whole vectors and a remainder.
SHAPE = (2, 85, 3, 83)


def reductions():
    for kind, axes in itertools.product((*EXACT, "LogSumExp"), ([1], [0, 3])):
        shape = (2, 5, 3, 19) if kind == "Prod" else SHAPE
        yield case(shape, f"y = Reduce{kind}<keepdims=0>(x, a)", a=axes)
    for kind in EXACT:
        yield case((2, 3, 4), f"y = Reduce{kind}(x, a)", a=[1], dtype="int32")
    for kind, axes in [("Sum", [3]), ("Max", [0, 3]), ("L2", [-1])]:
        yield case((2, 9, 11, 3), f"y = Reduce{kind}(x, a)", a=axes)
    yield case((2, 2, 9, 11), "y = ReduceMean(x, a)", a=[1], last=True)
    yield case((3, 7), "m = Abs(x) y = ReduceLogSum(m)")
    yield case((2, 3, 4), "y = ReduceSum<axes=[-1]>(x)", opset=11)
    yield case((2, 3, 4), "y = ReduceSum(x, a)", a=[-1], opset=13)
    yield case((2, 3, 4), "y = ReduceMean<axes=[0]>(x)", opset=17)
    yield case((2, 3), "y = ReduceSumSquare<noop_with_empty_axes=1>(x)")
    for kind, last in itertools.product(("Average", "Max", "Lp"), (False, True)):
        yield case(SHAPE, f"y = Global{kind}Pool(x)", last=last)


def rankings():
    ties = {"x": np.random.default_rng(0).integers(0, 4, (3, 9, 70))}
    for axis, flag in itertools.product((1, 2), (0, 1)):
        for kind in ("Max", "Min"):
            body = f"y = Arg{kind}<axis={axis}, select_last_index={flag}, keepdims={flag}>(x)"
            yield case((3, 9, 70), body, feeds=ties)
        body = f"y, i = TopK<axis={axis}, largest={flag}>(x, k)"
        yield case((3, 9, 70), body, "y i", k=[5], feeds=ties)
        yield case((3, 9, 21), f"y = CumSum<reverse={flag}, exclusive={axis - 1}>(x, a)", a=axis)
    yield case((2, 6), "y, i = TopK<k=6>(x)", "y i", opset=9)
    yield case((2, 6), "y = CumSum(x, a)", a=1, dtype="int64")


def softmaxes():
    for kind in ("Softmax", "LogSoftmax"):
        for axis, last in itertools.product((1, 3), (False, True)):
            yield case(SHAPE, f"y = {kind}<axis={axis}>(x)", last=last)
        yield case((2, 3, 4, 5), f"y = {kind}(x)", opset=11, last=True)
        yield case((2, 3, 4, 5), f"y = {kind}<axis=2>(x)", opset=7)


def normalisations():
    affine = {"s": normal(85), "b": normal(85, 1)[:, 0]}
    for last in (False, True):
        yield case(SHAPE, "y = InstanceNormalization(x, s, b)", last=last, **affine)
        body = "y = GroupNormalization<num_groups=17, epsilon=0.1>(x, s, b)"
        yield case(SHAPE, body, last=last, opset=21, **affine)
        yield case(SHAPE, "y = LayerNormalization(x, s, s)", last=last, s=normal(83))
    body = "y, mean, inverse = LayerNormalization<axis=1>(x, s)"
    yield case((2, 3, 5), body, "y mean inverse", s=normal(3, 5))
    yield case((2, 3, 5), "y = LayerNormalization<axis=1>(x, s, s)", s=normal(5))
    for beta in (0.75, 0.6):
        yield case((1, 21, 2, 3), f"y = LRN<size=5, alpha=0.3, beta={beta}, bias=2.0>(x)")
    body = "y = BatchNormalization<epsilon=0.5>(x, s, b, b, v)"
    yield case(SHAPE, body, v=np.abs(affine["s"]), **affine)


@pytest.mark.parametrize("target", TARGETS)
def test_agree_with_onnxruntime(target):
    cases = [*reductions(), *rankings(), *softmaxes(), *normalisations()]
    assert_all_match_onnxruntime(labelled(cases), target)


def test_extreme_values():
    inf, nan = np.inf, np.nan
    masked = np.float32([[1000, -inf, 1000], [-inf, -1000, -inf]])
    offset = 1000 + normal(1, 300)
    along, across, peak, log_sum, shifted, long = run_together(
        [
            case((2, 3), "y = Softmax(x)", feeds={"x": masked}),
            case((3, 2), "y = Softmax<axis=0>(x)", feeds={"x": masked.T}),
            case((3,), "y = ReduceMax(x) i = ArgMin(x)", "y i", feeds={"x": [1, nan, 2]}),
            case((2, 2), "y = ReduceLogSumExp(x, a)", a=[1], feeds={"x": [[-inf] * 2, [900, 0]]}),
            case((1, 300), "y = LayerNormalization(x, s)", s=np.ones(300), feeds={"x": offset}),
            case((10**6, 2), "y = ReduceMean(x, a)", a=[0], feeds={"x": np.full((10**6, 2), 0.1)}),
        ]
    )
    assert along["y"].tolist() == across["y"].T.tolist() == [[0.5, 0, 0.5], [0, 1, 0]]
    assert np.isnan(peak["y"]).all() and peak["i"] == [1]
    assert log_sum["y"].ravel().tolist() == [-inf, 900]
    exact = offset.astype(np.float64)
    assert_close(shifted["y"], np.float32((exact - exact.mean()) / np.sqrt(exact.var() + 1e-5)))
    # One running float32 sum is wrong by 1%.
    assert_close(long["y"], np.float32([[0.1, 0.1]]))


def test_a_log_probability_near_zero_keeps_its_digits():
    x = np.float32([[0, -18, -18]] * 2)
    along, across = run_together(
        [
            case((2, 3), "y = LogSoftmax(x)", feeds={"x": x}),
            case((3, 2), "y = LogSoftmax<axis=0>(x)", feeds={"x": x.T}),
        ]
    )
    np.testing.assert_allclose([along["y"][0, 0], across["y"][0, 0]], -2 * np.exp(-18), rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Softmax<axis=2>(x)", "expected an axis from -2 to 1, got 2"),
        ("y, i = TopK(x, k)", "expected K from 0 to 3, got 4"),
        ("y = BatchNormalization(x, v, v, v, v)", "variance + epsilon above 0, got -1.0 in 'v'"),
        ("y = BatchNormalization<training_mode=1>(x, v, v, v, v)", "expected inference mode"),
        ("y = InstanceNormalization(x, two, v)", "scale 'two' of shape 3, got 2"),
        ("y = LayerNormalization(x, two)", "to broadcast to 2x3, got 2"),
    ],
)
def test_refusals(body, message):
    assert message in refusal((2, 3), body, k=[4], v=[1.0, -1.0, 1.0], two=[1.0, 1.0])
