import math

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together, text_model, with_feeds
from tests.support.compiled import plan_model

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
# In float64, and the error allowed besides five parts in ten million.
FUNCTIONS = {
    "Exp": (np.exp, 1e-37),
    "Log": (np.log, 0),
    "Tanh": (np.tanh, 1e-37),
    "Erf": (erf, 1e-37),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 1e-37),
    "Softplus": (lambda x: np.logaddexp(0, x), 1e-37),
    "Elu": (lambda x: np.where(x < 0, np.expm1(x), x), 1e-37),
    "Gelu": (lambda x: x * erfc(-x / math.sqrt(2)) / 2, 2e-7),
    "Mish": (lambda x: x * np.tanh(np.logaddexp(0, x)), 1e-35),
    "Floor": (np.floor, 0),
    "Ceil": (np.ceil, 0),
    "Round": (np.rint, 0),
    "Relu": (lambda x: np.maximum(x, 0), 0),
}


@pytest.mark.parametrize("target", ["native", "portable", "pi-cm4"])
def test_functions_are_accurate_over_the_whole_range(target):
    magnitudes = np.concatenate([np.geomspace(1e-36, 3e38, 3000), np.arange(0, 110, 1 / 64)])
    x = np.float32([*magnitudes, *-magnitudes, np.inf, -np.inf, np.nan])
    body = " ".join(f"{op.lower()} = {op}(x)" for op in FUNCTIONS)
    model = text_model(f"float[{x.size}] x", body, " ".join(FUNCTIONS).lower())
    (actual,) = run_together([(model, {"x": x})], target)
    for op, (function, atol) in FUNCTIONS.items():
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_allclose(actual[op.lower()], expected, 5e-7, atol, err_msg=op)


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_integers_never_trap(target):
    least = -(2**63)
    body = "q = Div(a, b) m = Mod(a, b) f = Mod<fmod=1>(a, b) p = Mul(a, b) c = Cast<to=6>(x)"
    model = text_model("int64[4] a, int64[4] b, float[4] x", body, "q m f p c")
    feeds = {"a": [-7, 7, least, 2**53 + 1], "b": [2, 0, -1, 1], "x": [-1.9, np.nan, 1e20, -1e20]}
    (actual,) = run_together([with_feeds(model, **feeds)], target)
    assert {name: values.tolist() for name, values in actual.items()} == {
        "q": [-3, 0, least, 2**53 + 1],
        "m": [1, 0, 0, 0],
        "f": [-1, 0, 0, 0],
        "p": [-14, 0, least, 2**53 + 1],
        "c": [-1, 0, 2**31 - 1, -(2**31)],
    }


INPUTS = "float[3,5,37] x, float[5,1] z, int64[37] i, bool[3,1,37] b"
# The number of passes over memory, the nodes, and the outputs.
CHAINS = {
    "chain": (1, "p = Mul(x, z) q = Add(p, w) r = Tanh(q) y = Sub(r, p)", "y"),
    "an output on the way": (2, "p = Mul(x, z) q = Neg(p) y = Abs(q)", "y p"),
    "a broadcast result": (2, "e = Exp(z) y = Mul(x, e)", "y"),
    "mask": (1, "g = Greater(x, z) m = And(g, b) y = Where(m, x, minus)", "y"),
    "integers": (2, "s = Add(i, i) t = Abs(s) f = Cast<to=1>(t) y = Sqrt(f)", "y"),
    "self": (1, "e = Equal(i, i) y = Where(e, i, i)", "y"),
    "strided": (1, "t = Transpose<perm=[1,0,2]>(x) u = Transpose(t) y = Add(u, v)", "y"),
    "many inputs": (2, "y = Sum(x, z, w, c0, c1, c2, c3, c4, c5, c6)", "y"),
}


def chain(label):
    random = np.random.default_rng(0)
    weights = {f"c{index}": float(index) for index in range(7)}
    weights |= {"w": random.normal(size=37), "v": random.normal(size=(37, 3, 5)), "minus": -np.inf}
    return text_model(INPUTS, *CHAINS[label][1:], **weights)


@pytest.mark.parametrize("label", CHAINS)
def test_chains_are_fused_where_nothing_is_lost(label):
    calls = plan_model(chain(label)).calls
    assert sum("elementwise" in call.kernel for call in calls) == CHAINS[label][0]


def test_chains_keep_their_values():
    assert_all_match_onnxruntime({label: with_feeds(chain(label)) for label in CHAINS})


def test_the_plan_does_not_depend_on_a_weight():
    def formula(value):
        model = text_model("float[9] x", "m = Mul(x, w) y = Pow(m, w)", w=value)
        return [(call.extra, call.op.axes) for call in plan_model(model).calls]

    assert formula(1.0) == formula(2.0) == formula(2.7)
