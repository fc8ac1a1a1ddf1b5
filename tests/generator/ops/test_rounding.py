"""Results that float32 could get wrong by more than a rounding."""

import itertools

import numpy as np
import pytest

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.onnx_runtime import open_session
from edgeinfer.generator.ops.sampling import ROUNDINGS, Method, Sampling
from tests.support.batched import run_together, text_model
from tests.support.compiled import plan_model
from tests.support.operator_cases import TARGETS_WITH_ARM, case, declare

SIZES = [*itertools.product(range(1, 31), (2, 9, 19, 26, 28, 33)), (320, 416), (96, 112)]
POWERS = {"x": [2, 1, -1, -1, -3, 3, 0], "p": [-1, -3, -3, -2, -1, 2, -1]}
POWERS_BY_HAND = [0, 1, -1, 1, 0, 9, 2**63 - 1]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transform", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
def test_nearest_picks_the_pixels_that_onnx_runtime_does(transform, rounding):
    how = f'coordinate_transformation_mode="{transform}", nearest_mode="{rounding}"'
    session = open_session(text_model("float[n] x, int64[1] s", f'y = Resize<{how}>(x, "", "", s)'))
    for size, count in SIZES:
        (right,) = session.run(None, {"x": np.arange(size, dtype="f"), "s": np.array([count])})
        sampling = Sampling(Method("nearest", transform, rounding), size, count, count / size)
        assert sampling.nearest().tolist() == right.tolist(), (size, count)


def test_a_tie_that_float32_still_moves_is_pointed_out():
    def warnings(size, count):
        model, _ = case((size,), 'y = Resize(x, "", "", s)', s=[count])
        return import_model(model).warnings

    assert not warnings(20, 26)
    assert "half way between two pixels" in warnings(320, 416)[0]


def test_constant_integer_powers():
    graph = import_model(text_model("float unused", "y = Pow(x, p)", **POWERS))
    assert graph.nodes[-1].input(0).data.tolist() == POWERS_BY_HAND


def scaled(weights, scale, x):
    weights = np.reshape(weights, (1, 2, 1, 1))
    feeds = {"x": np.reshape(x, (1, 2, 1, 1))}
    return case((1, 2, 1, 1), "c = Conv(x, w) y = Mul(c, s)", w=weights, s=scale, feeds=feeds)


def test_a_weight_that_has_decayed_does_not_stop_a_scale_from_being_folded():
    model, _ = scaled([1, 2e-38], 0.1, [1, 1])
    assert [call.operator for call in plan_model(model).calls] == ["Conv+Mul"]


@pytest.mark.parametrize("target", TARGETS_WITH_ARM)
def test_by_hand(target):
    # Added one by one to the first, every later term would be lost.
    terms = np.full((1, 1500), 2.0**-25)
    terms[0, 0] = 1
    ones = np.ones((1500, 20))
    attention = "s = MatMul(x, k) p = Softmax(s) y = MatMul(p, v)"
    tie, powers, lost, half_lost, product, attended = (
        result["y"].ravel()
        for result in run_together(
            [
                case((20,), 'y = Resize(x, "", "", s)', s=[26], feeds={"x": range(20)}),
                case((7,), "y = Pow(x, p)", more="int64[7] p", dtype="int64", feeds=POWERS),
                scaled([1e-25, 0], 1e-25, [1e30, 1]),
                scaled([1e-30, 1], 1e-10, [1e30, 1]),
                case(
                    (1, 1500),
                    "y = MatMul(x, v)",
                    more=declare("v", ones.shape),
                    feeds={"x": terms, "v": ones},
                ),
                case(
                    (1, 1),
                    attention,
                    more=f"{declare('k', terms.shape)}, {declare('v', ones.shape)}",
                    feeds={"x": [[1]], "k": np.log(terms), "v": ones},
                ),
            ],
            target,
        )
    )
    # Outputs 6 and 19 lie at 4.5 and 14.5.
    assert tie[[6, 19]].tolist() == [4, 14]
    assert powers.tolist() == POWERS_BY_HAND
    np.testing.assert_allclose([*lost, *half_lost], [1e-20, 2e-10], rtol=1e-6)
    np.testing.assert_allclose(product, terms.sum(), rtol=5e-6)
    np.testing.assert_allclose(attended, 1, rtol=5e-6)
