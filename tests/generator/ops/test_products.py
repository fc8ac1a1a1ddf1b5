"""Gemm, MatMul and the recurrent layers."""

import itertools

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime
from tests.support.operator_cases import TARGETS, case, declare, labelled, normal, refusal


def products():
    pairs = [
        ((2, 1, 9, 13), (3, 13, 37)),
        ((100, 600), (600, 150)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((5,), (5,)),
        ((4, 6), (1, 1, 6, 3)),
    ]
    for left, right in pairs:
        yield case(left, "y = MatMul(x, b)", more=declare("b", right))
        yield case(left, "y = MatMul(x, b)", b=normal(*right))
    yield case((2, 7, 5), "y = MatMul(a, x)", a=normal(3, 7), last=True)
    yield case((2, 38, 11), "t = Transpose<perm=[0,2,1]>(x) y = MatMul(x, t)")
    for flipped, c in itertools.product((0, 1), ((), (5,), (3, 1), (3, 5))):
        body = f"y = Gemm<transA={flipped}, transB={flipped}, alpha=0.5, beta=-2.0>(x, b, c)"
        left, right = ((4, 3), (5, 4)) if flipped else ((3, 4), (4, 5))
        yield case(left, body, b=normal(*right), c=normal(*c))
    yield case((3, 4), "y = Gemm<alpha=3.0, transB=1>(x, x, c)", more="float[3] c")


def recurrent(kind, direction, settings="", rest="", outputs="y, h", **options):
    hidden, count = 19, 1 + (direction == "bidirectional")
    width = hidden * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    weights = {
        "w": normal(count, width, 6) / 3,
        "r": normal(count, width, hidden) / 4,
        "b": normal(count, 2 * width),
        "h0": normal(count, 3, hidden),
        "p": normal(count, 3 * hidden),
    }
    body = f'{outputs} = {kind}<hidden_size={hidden}, direction="{direction}"{settings}>'
    body += f"(x, w, r{rest})"
    wanted = outputs.replace(",", "").replace('""', "")
    return case((5, 3, 6), body, wanted, **weights, **options)


def sequences():
    lengths = {"more": "int32[3] n", "feeds": {"n": [5, 2, 0]}}
    for direction in ("forward", "reverse", "bidirectional"):
        yield recurrent("LSTM", direction, "", ", b, n, h0, h0, p", "y, h, c", **lengths)
        for linear in (0, 1):
            settings = f", linear_before_reset={linear}"
            yield recurrent("GRU", direction, settings, ", b, n, h0", **lengths)
    yield recurrent("RNN", "bidirectional", "", ", b")
    yield recurrent("LSTM", "forward", ", input_forget=1", ', "", "", h0', '"", h')
    yield recurrent("LSTM", "forward", ", clip=0.4", ", b", "y")
    yield recurrent("GRU", "forward", ", clip=0.4", ", b", "y")
    settings = """, activations=["HardSigmoid", "LeakyRelu", "Softsign"],
        activation_alpha=[0.3, 0.1], activation_beta=[0.4]"""
    yield recurrent("LSTM", "forward", settings)


@pytest.mark.parametrize("target", TARGETS)
def test_agree_with_onnxruntime(target):
    assert_all_match_onnxruntime(labelled([*products(), *sequences()]), target)


@pytest.mark.parametrize(
    ("body", "b", "message"),
    [
        ("y = MatMul(x, b)", normal(5, 2), "expected 5 columns on the left, got 4"),
        ("y = MatMul(x, b)", normal(3, 4, 2), "batch axes that broadcast"),
        ("y = MatMul(x, b)", np.full((4, 2), np.inf), "8 NaN or Inf values in 'b'"),
        ("y = Gemm(x, b)", normal(4, 2), "expected a matrix"),
        ("y = LSTM(x, b, b)", normal(1, 4, 4), "expected W 'b' of shape 1x16x4, got 1x4x4"),
        ('y = RNN<activations=["Affine"]>(x, b, b)', normal(1, 4, 4), "got 'Affine'"),
    ],
)
def test_refusals(body, b, message):
    assert message in refusal((2, 3, 4), body, b=b)
