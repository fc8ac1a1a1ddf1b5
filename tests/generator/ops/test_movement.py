"""Each path of the copy kernel at its edges, and the outputs that no operator computes."""

from itertools import product

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, text_model, with_feeds


def cases():
    for rows, columns in [*product((1, 2, 3, 4, 5, 9), repeat=2), (131, 70), (3, 5000), (5000, 3)]:
        model = text_model(f"float[2,{rows},{columns}] x", "y = Transpose<perm=[0,2,1]>(x)")
        yield f"transpose {rows}x{columns}", model
    for rows, columns in [(16, 16), (15, 40), (17, 33), (131, 70)]:
        model = text_model(f"int8[2,{rows},{columns}] x", "y = Transpose<perm=[0,2,1]>(x)")
        yield f"transpose bytes {rows}x{columns}", model
    for kind, step, width in product(("float", "int64", "uint8"), (1, 2, 3, -1), (7, 9, 141)):
        bounds = {"a": [1 if step > 0 else -1], "b": [999 * step], "axes": [1], "step": [step]}
        model = text_model(f"{kind}[3,{width}] x", "y = Slice(x, a, b, axes, step)", **bounds)
        yield f"slice {kind} {width} by {step}", model
    early = {"a": [-99], "b": [-999], "axes": [0], "step": [-1]}
    yield (
        "back from before the start",
        text_model("float[5] x", "y = Slice(x, a, b, axes, step)", **early),
    )
    yield "expand", text_model("float[3,1] x", "y = Expand(x, s)", s=[2, 1, 9])
    yield "nine axes", text_model("float[2,2,2,2,2,2,2,2,3] x", "y = Transpose(x)")
    old = "s = Slice<starts=[1], ends=[-1], axes=[1]>(x) y, z = Split<axis=1, split=[1,2]>(s) "
    old += "q = Squeeze<axes=[1]>(y) u = Unsqueeze<axes=[0,2]>(q) c = Clip<min=0.1>(z)"
    yield "opset 7", text_model("float[2,5] x", old, "u c", opset=7)
    passed = "y = Identity(x) a = Neg(x) b = Identity(a) c = Identity(w) s = Shape(x)"
    yield "passed through", text_model("float[2,3] x", passed, "x y a b c s w", w=np.ones(2))
    empty = "y = Concat<axis=0>(x, e) z = Neg(e) s = ReduceSum(e)"
    yield "empty", text_model("float[2,3] x, float[0,3] e", empty, "y z s")


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_against_onnxruntime(target):
    assert_all_match_onnxruntime({label: with_feeds(model) for label, model in cases()}, target)
