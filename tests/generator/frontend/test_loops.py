"""Loops are unrolled, as tf2onnx writes them for Keras's recurrent layers."""

import pytest

from tests.support.batched import assert_all_match_onnxruntime
from tests.support.operator_cases import case, labelled, normal, refusal

_WEIGHTS = {"w": normal(4, 4), "h": normal(4), "yes": True, "no": False, "two": 2, "endless": 2**62}


def recurrence(count, condition, again="Identity(go)"):
    return f"""last, all = Loop({count}, {condition}, h) <body = step (int64 i, bool go, float[4] a)
        => (bool again, float[4] b, float[4] c) {{
            row = Gather(x, i) mixed = MatMul(a, w) sum = Add(row, mixed)
            b = Tanh(sum) c = Neg(a) total = ReduceSum<keepdims=0>(b) again = {again}
        }}>"""


def test_agree_with_onnxruntime():
    bodies = [
        recurrence("two", "yes"),
        recurrence("two", '""'),
        recurrence("endless", "yes", "Less(i, two)"),
        recurrence('""', "yes", "Less(i, two)"),
    ]
    cases = [case((5, 4), body, "last all", **_WEIGHTS) for body in bodies]
    assert_all_match_onnxruntime(labelled(cases))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (recurrence("two", "yes", "IsNaN(total)"), "constant condition"),
        (recurrence("two", '""', "Identity(no)"), "no condition is given"),
        (recurrence("two", "no"), "its output 'all'"),
        ("n = ArgMax(x) " + recurrence("n", "yes"), "constant trip count"),
        ("all = Loop(endless, yes, x) <body = b (i, go, a) => (go, a) {}>", "1,000 trips"),
        ("all = Loop(two, yes, x) <body = b (i, go) => (go) {}>", "carries 1 values"),
    ],
)
def test_refusals(body, words):
    assert words in refusal((5, 4), body, "all", **_WEIGHTS)
