"""Doubles, integers of every width, and interpolation of integers."""

import numpy as np
import pytest

from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.operator_cases import case, labelled, normal

TARGETS = ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)]
RANDOM = np.random.default_rng(0)


def resized(shape, sizes, settings="", dtype="uint8"):
    levels = RANDOM.integers(0, 256, shape)
    # Sums of equal levels lie on either side of a whole number.
    levels[RANDOM.random(shape) < 0.6] = 255
    body = f'y = Resize<mode={settings or repr("linear")}>(x, "", "", s)'.replace("'", '"')
    return case(shape, body, dtype=dtype, feeds={"x": levels}, s=sizes)


def cases():
    yield case((2, 9), "f = Cast<to=1>(x) m = Mul(f, g) y = Cast<to=5>(m)", dtype="int16", g=0.5)
    body = "t = Transpose(x) c = Concat<axis=0>(t, t) y = Add(c, c) z = Cast<to=13>(c)"
    yield case((19, 21), body, "y z", dtype="uint16")
    yield case((3, 5), "d = Cast<to=11>(x) s = Softmax(d) t = Transpose(s) y = MatMul(d, t)")
    yield resized((1, 3, 8, 8), [1, 3, 4, 4])
    yield resized((1, 3, 20, 20), [1, 3, 13, 27])
    yield resized((1, 2, 20, 9), [1, 2, 13, 9], dtype="int32")
    yield resized((2, 20, 20, 3), [2, 13, 27, 3], dtype="int8")
    yield resized((1, 20, 20, 3), [1, 20, 27, 3])
    yield resized((1, 1, 6, 6, 6), [1, 1, 4, 7, 9])
    yield resized((1, 3, 90, 70), [1, 3, 37, 81], "'linear', antialias=1")
    yield resized((90, 70, 3), [37, 33, 3], "'linear', antialias=1")
    yield resized((1, 90, 70, 3), [1, 37, 33, 3], "'cubic', antialias=1")


@pytest.mark.parametrize("target", TARGETS)
def test_results_match_onnxruntime(target):
    assert_all_match_onnxruntime(labelled(cases()), target)


@pytest.mark.parametrize("target", TARGETS)
def test_doubles_and_long_integers_keep_their_digits(target):
    tenth = "t = Constant<value = double {0.1}>() d = Cast<to=11>(x) y = Greater(d, t)"
    body = """a = Abs(x) r = Sqrt(a) e = Exp(x) m = Max(r, e) q = Mod<fmod=1>(m, a) n = Neg(q)
              y = ReduceSum(n, one) z = ReduceMax(n, one) k = Floor(x) w = Cast<to=7>(k)"""
    x = normal(3, 5).astype(np.float64) + 1e-11
    x[0, 0] = -(2**53) + 1
    huge = np.uint64([[2**64 - 1, 5], [3, 2**63]])
    above, doubles, long = run_together(
        [
            case((2,), tenth, feeds={"x": [0.1, 0.09999999]}),
            case(x.shape, body, "y z w", dtype="double", feeds={"x": x}, one=[1]),
            case((2, 2), "y = ReduceMax(x, one)", dtype="uint64", feeds={"x": huge}, one=[1]),
        ],
        target,
    )
    assert above["y"].tolist() == [True, False]
    rest = -np.fmod(np.maximum(np.sqrt(abs(x)), np.exp(x)), abs(x))
    np.testing.assert_allclose(doubles["y"], rest.sum(1, keepdims=True), rtol=1e-12)
    np.testing.assert_allclose(doubles["z"], rest.max(1, keepdims=True), rtol=1e-12)
    assert np.array_equal(doubles["w"], np.floor(x).astype(np.int64))
    assert long["y"].tolist() == [[2**64 - 1], [2**63]]


def test_a_layer_on_doubles_says_that_it_is_float32():
    model, _ = case((3, 5), "y = Softmax(x)", dtype="double")
    assert import_model(model).warnings == ["Softmax on doubles is computed in float32."]
