"""No value that training can move is compiled in: it changes weights.bin and nothing else."""

import numpy as np
import pytest

from edgeinfer.generator.emit import emit_bundle
from tests.support.batched import assert_all_match_onnxruntime, text_model, with_feeds
from tests.support.compiled import IDENTITY, plan_model
from tests.support.operator_cases import normal

PICTURE, ROWS = "float[1,8,6,6] x", "float[2,5,8] x"
HEADS = "float[2,5,8] x, float[2,8,5] k"
ATTEND = "c = Softmax(b) y = MatMul(c, x)"
SWISH = "b = Mul(a, t) c = Sigmoid(b) y = Mul(a, c)"
INTEGERS = "q = QuantizeLinear(x, one) d = DequantizeLinear(q, one) f = DequantizeLinear(w8, t)"
CONSTANTS = {
    "w": normal(8, 8, 1, 1),
    "w8": np.int8(normal(8, 8, 1, 1) * 30),
    "m": normal(8, 8),
    "zero": 0.0,
    "one": 1.0,
    "pads": [0, 0, 1, 1] * 2,
    "last": [-1],
}

# The inputs, a body with the trained scalar `t`, and how many layers it is fused into.
CASES = {
    "temperature": (HEADS, f"a = MatMul(x, k) b = Mul(a, t) {ATTEND}", 1),
    "dividing temperature": (HEADS, f"a = MatMul(x, k) b = Div(a, t) {ATTEND}", 1),
    "scalars of a formula": (ROWS, "a = Abs(x) b = Pow(a, t) c = Max(b, t) y = Div(t, c)", 1),
    "PRelu": (ROWS, "y = PRelu(x, t)", 1),
    "swish": (ROWS, f"a = Neg(x) {SWISH}", 1),
    "two clips": (ROWS, "a = Clip(x, zero, t) b = Sub(x, a) y = Clip(b, t, one)", 1),
    "swish of a dense layer": (ROWS, f"a = MatMul(x, m) {SWISH}", 1),
    "clip of a convolution": (PICTURE, "a = Conv(x, w) y = Clip(a, zero, t)", 3),
    "clip of an int8 convolution": (
        PICTURE,
        f"{INTEGERS} a = Conv(d, f) y = Clip(a, zero, t)",
        None,
    ),
    "scale of a shared matrix": (ROWS, "a = MatMul(x, m) b = Mul(a, t) y = MatMul(b, m)", 2),
    "pad value": (PICTURE, "a = Pad(x, pads, t) y = Conv(a, w)", None),
    "epsilon": (
        ROWS,
        "m1 = ReduceMean(x, last) d = Sub(x, m1) s = Mul(d, d) v = ReduceMean(s, last) "
        "p = Add(v, t) r = Sqrt(p) y = Div(d, r)",
        1,
    ),
}


def model(label, value):
    inputs, body, _ = CASES[label]
    words = set(body.replace("(", " ").replace(")", " ").replace(",", " ").split())
    constants = {name: each for name, each in CONSTANTS.items() if name in words}
    return text_model(inputs, body, t=value, **constants)


@pytest.mark.parametrize("label", CASES)
def test_only_the_weights_change(label, tmp_path):
    def files(value):
        program = plan_model(model(label, value), "pi-cm4")
        assert CASES[label][2] in (None, len(program.calls))
        folder = tmp_path / str(value)
        emit_bundle(program, folder, IDENTITY)
        paths = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    # Scales and slopes are often 1 before training.
    first, *others = map(files, (0.90, 0.91, 1.0))
    for other in others:
        assert [name for name in first | other if first[name] != other[name]] == ["weights.bin"]


def test_the_stored_values_reach_their_kernels():
    assert_all_match_onnxruntime({label: with_feeds(model(label, 0.9)) for label in CASES})
