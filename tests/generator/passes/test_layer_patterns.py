"""Layer norm, attention and padding are found where they are, and nowhere else."""

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime
from tests.support.compiled import plan_model
from tests.support.operator_cases import TARGETS, case, normal


def layer_norm(axis=2, variance_axis=None, square="Pow(d, two)", outputs="y", scale=(21,)):
    body = f"""
        m = ReduceMean<axes=[{axis}]>(x) d = Sub(x, m) q = {square}
        v = ReduceMean<axes=[{variance_axis or axis}]>(q) e = Add(v, epsilon) r = Sqrt(e)
        n = Div(d, r) g = Mul(s, n) y = Add(g, s)"""
    return case((2, 5, 21), body, outputs, opset=13, two=2.0, epsilon=0.01, s=normal(*scale))


def attention(
    middle="s = Div(p, three) z = Add(s, mask)", axis=-1, outputs="y", mask=(2, 1, 1, 37)
):
    body = f"""
        k = Transpose<perm=[0,1,3,2]>(keys) p = MatMul(x, k) {middle} w = Softmax<axis={axis}>(z)
        a = MatMul(w, values) y = Transpose<perm=[0,2,1,3]>(a)"""
    hidden = (
        np.where(normal(*mask) > 0.5, -np.inf, normal(*mask)) if mask[-1] > 1 else normal(*mask)
    )
    more = "float[2,1,37,10] keys, float[2,3,37,18] values"
    return case((2, 3, 101, 10), body, outputs, more=more, three=3.0, mask=hidden)


def guarded_attention(fill=0.0, outputs="y"):
    body = """k = Transpose<perm=[0,2,1]>(x) p = MatMul(x, k) z = Add(p, mask) w = Softmax(z)
        bad = IsNaN(w) safe = Where(bad, fill, w) y = MatMul(safe, x)"""
    # The first row sees nothing.
    mask = np.triu(np.full((19, 19), -np.inf))
    return case((2, 19, 6), body, outputs, mask=mask, fill=fill)


def grouped_attention(rows, keys, mask=(2, 1), depth=20, outputs="y"):
    """As PyTorch exports it: six heads on two of keys, and the scale shared out."""
    body = """
        k1 = Unsqueeze(keys, two) k2 = Expand(k1, groups) k3 = Reshape(k2, heads)
        v1 = Unsqueeze(values, two) v2 = Expand(v1, groups) v = Reshape(v2, heads)
        k4 = Transpose<perm=[0,1,3,2]>(k3) k = Mul(k4, half) q = Mul(half, x)
        p = MatMul(q, k) z = Add(p, mask) w = Softmax(z) a = MatMul(w, v)
        y = Transpose<perm=[0,2,1,3]>(a)"""
    hidden = 4 * normal(*mask, rows, keys)
    # Whole blocks of keys are hidden from a row, before and after those that it sees.
    hidden[0, ..., : keys * 2 // 3] = hidden[1, ..., keys // 3 + 1 :] = -np.inf
    shapes = {"groups": [2, 2, 3, keys, depth], "heads": [2, 6, keys, depth]}
    more = f"float[2,2,{keys},{depth}] keys, float[2,2,{keys},{depth}] values"
    return case(
        (2, 6, rows, depth), body, outputs, more=more, two=[2], half=0.5, mask=hidden, **shapes
    )


def folded_heads():
    """As Whisper has it: the heads join the batch, and leave it for the mask."""
    body = """
        q = Reshape(x, joined) k = Transpose<perm=[0,2,1]>(q) p = MatMul(q, k)
        apart = Reshape(p, by_head) z = Add(apart, mask) s = Reshape(z, square) w = Softmax(s)
        shown = Reshape(w, by_head) again = Reshape(shown, square) y = MatMul(again, q)"""
    shapes = {"joined": [6, 11, 8], "by_head": [2, 3, 11, 11], "square": [6, 11, 11]}
    return case((2, 3, 11, 8), body, "y shown", mask=normal(2, 1, 11, 11), **shapes)


def padded(layer="Conv<pads=[1,0,0,1]>(z, w)", mode="constant", pads=(2, 1, 0, 3), value=0.0):
    body = f'z = Pad<mode="{mode}">(x, p, v) y = {layer}'
    p = [0, 0, *pads[:2], 0, 0, *pads[2:]]
    return case((1, 3, 6, 7), body, p=p, v=value, w=normal(4, 3, 3, 3))


POOL = "AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1{}>(z)"
# The kernel to look for, whether it should be there, and the case.
CASES = {
    "guarded attention": ("attention", True, guarded_attention()),
    "a guard that fills with ones": ("attention", False, guarded_attention(fill=1.0)),
    "a guard that is an output": ("attention", False, guarded_attention(outputs="y bad")),
    "layer norm": ("layer norm", True, layer_norm()),
    "over channels": ("layer norm", True, layer_norm(1, square="Mul(d, d)", scale=(5, 1))),
    "scale along another axis": ("layer norm", True, layer_norm(scale=(5, 1))),
    "parts that are outputs": ("layer norm", True, layer_norm(outputs="y d n")),
    "variance along another axis": ("layer norm", False, layer_norm(variance_axis=1)),
    "not the centred square": ("layer norm", False, layer_norm(square="Mul(x, x)")),
    "attention": ("attention", True, attention()),
    "a mask for each row": ("attention", True, attention("z = Add(mask, p)", mask=(101, 37))),
    "no mask": ("attention", True, attention("z = Mul(three, p)")),
    "a decoding step": ("attention", True, grouped_attention(1, 530, depth=70)),
    "a first decoding step": ("attention", True, grouped_attention(2, 1)),
    "a step that gives its weights": ("attention", True, grouped_attention(1, 300, outputs="y w")),
    "grouped heads": ("attention", True, grouped_attention(7, 530)),
    "a mask for each head": ("attention", True, grouped_attention(190, 21, mask=(2, 6))),
    "folded heads": ("attention", True, folded_heads()),
    "one mask value for a row": ("attention", False, attention(mask=(101, 1))),
    "weights that are an output": ("attention", True, attention(outputs="y w")),
    "scores that are an output": ("attention", False, attention(outputs="y z")),
    "guarded weights that are an output": ("attention", True, guarded_attention(outputs="y safe")),
    "softmax down the columns": ("attention", False, attention("z = Mul(three, p)", axis=2)),
    "zeros": ("pad: constant", False, padded()),
    "ones": ("pad: constant", True, padded(value=1.0)),
    "a crop": ("pad: constant", True, padded(pads=(-1, 1, 0, 0))),
    "a mirror": ("pad: reflect", True, padded(mode="reflect")),
    "average pool": ("pad: constant", False, padded(POOL.format(""))),
    "a pool's uncounted pads": ("pad: constant", True, padded(POOL.format(", pads=[1,1,1,1]"))),
    "max pool": ("pad: constant", True, padded("MaxPool<kernel_shape=[2,2]>(z)")),
}


@pytest.mark.parametrize("label", CASES)
def test_the_kernel_is_used_where_it_fits(label):
    kernel, expected, (model, _) = CASES[label]
    assert (kernel in [call.kernel for call in plan_model(model).calls]) == expected


@pytest.mark.parametrize(
    "label", ["layer norm", "attention", "a decoding step", "a mask for each head", "folded heads"]
)
def test_the_whole_pattern_is_one_layer(label):
    kernel, _, (model, _) = CASES[label]
    assert [call.kernel for call in plan_model(model).calls] == [kernel]


@pytest.mark.parametrize("target", TARGETS)
def test_agree_with_onnxruntime(target):
    assert_all_match_onnxruntime({label: entry[2] for label, entry in CASES.items()}, target)
