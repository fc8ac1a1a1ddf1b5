"""Data movement costs no pass over memory, or one."""

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, text_model, with_feeds
from tests.support.compiled import plan_model

WEIGHTS = {
    "w": np.random.default_rng(1).normal(size=(8, 8, 1, 1)),
    "w4": np.random.default_rng(2).normal(size=(4, 4, 1, 1)),
    "w12": np.random.default_rng(3).normal(size=(8, 12, 1, 1)),
    "groups": [1, 2, 4, 5, 7],
    "whole": [1, 8, 5, 7],
    "flat": [1, 35, 8],
}
# Each body goes from a to b, both NCHW; the input and the output are NHWC, as tf2onnx writes them.
BODIES = {
    "transposes cancel": (0, "b = Conv(a, w)"),
    "concat": (0, "c = Conv(a, w) d = Sigmoid(c) b = Concat<axis=1>(c, d)"),
    "nested concat": (
        0,
        "c = Conv(a, w) d = Neg(c) e = Concat<axis=1>(c, d) f = Abs(e) b = Concat<axis=1>(f, e)",
    ),
    "split then concat": (
        0,
        "c = Conv(a, w) p, q = Split<axis=1, num_outputs=2>(c) m = Conv(q, w4) "
        "j = Concat<axis=1>(p, q, m) b = Conv(j, w12)",
    ),
    "the same part twice": (1, "c = Conv(a, w) b = Concat<axis=1>(c, c)"),
    "channel shuffle": (
        1,
        "c = Conv(a, w) r = Reshape(c, groups) t = Transpose<perm=[0,2,1,3,4]>(r) "
        "s = Reshape(t, whole) b = Conv(s, w)",
    ),
    "squeeze and excitation": (0, "c = Conv(a, w) g = GlobalAveragePool(c) b = Mul(c, g)"),
    "head": (
        0,
        "c = Conv(a, w) t = Transpose<perm=[0,2,3,1]>(c) r = Reshape(t, flat) u = Sigmoid(r) "
        "v = Transpose<perm=[0,2,1]>(u) b = Reshape(v, whole)",
    ),
}


def model(label):
    body = f"a = Transpose<perm=[0,3,1,2]>(x) {BODIES[label][1]} y = Transpose<perm=[0,2,3,1]>(b)"
    return text_model("float[1,5,7,8] x", body, **WEIGHTS)


def copies(label, **options):
    return sum(call.kernel == "copy" for call in plan_model(model(label), **options).calls)


@pytest.mark.parametrize("label", BODIES)
def test_the_number_of_copies(label):
    assert copies(label) == BODIES[label][0]


def test_placement_can_be_switched_off():
    assert copies("split then concat", disabled=frozenset({"concat_in_place"})) >= 3


def test_the_values_stay():
    assert_all_match_onnxruntime({label: with_feeds(model(label)) for label in BODIES})
