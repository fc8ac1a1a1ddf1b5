"""Convolutions off the fast path, transposed convolutions, and pools."""

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.compiled import plan_model
from tests.support.operator_cases import TARGETS, case, declare, labelled, normal, refusal

TRANSPOSED = [
    ((1, 6, 5, 7), (6, 5, 2, 2), "strides=[2,2]"),
    ((2, 6, 5, 4), (6, 3, 3, 3), "strides=[2,2], pads=[1,1,1,1], output_padding=[1,1], group=2"),
    ((1, 4, 5, 4), (4, 1, 4, 4), "strides=[2,3], pads=[1,0,2,1], group=4"),
    ((1, 3, 6, 5), (3, 4, 3, 2), "strides=[1,2], dilations=[2,3]"),
    ((1, 3, 9, 5), (3, 4, 2, 1), "strides=[3,2], pads=[7,0,0,0]"),
    ((1, 3, 4, 5), (3, 2, 3, 3), 'strides=[2,2], auto_pad="SAME_UPPER"'),
    ((1, 3, 4, 5), (3, 2, 3, 3), 'strides=[2,2], auto_pad="SAME_LOWER"'),
    ((1, 3, 4, 5), (3, 2, 3, 3), "strides=[2,2], output_shape=[8,10]"),
    ((1, 19, 11), (19, 9, 8), "strides=[4], pads=[2,2]"),
    ((1, 3, 3, 4, 2), (3, 2, 2, 3, 2), "strides=[2,1,2]"),
]
POOLS = [
    ((1, 5, 17, 17), "kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1"),
    ((2, 70, 8, 9), "kernel_shape=[3,2], strides=[2,3], pads=[1,0,0,1], ceil_mode=1"),
    ((1, 3, 9, 10), "kernel_shape=[2,3], dilations=[3,2], pads=[1,1,1,1]"),
    ((1, 3, 7, 6), 'kernel_shape=[2,3], strides=[1,2], auto_pad="SAME_LOWER"'),
    ((1, 18, 13), "kernel_shape=[4], strides=[3], pads=[1,2]"),
    ((1, 2, 4, 5, 6), "kernel_shape=[2,3,2], strides=[2,1,2], pads=[0,1,1,1,0,0]"),
    ((1, 9, 3, 4), "kernel_shape=[3,4]"),
]


def convolutions():
    for shape, kernel, settings in TRANSPOSED:
        groups = int(settings.partition("group=")[2] or 1)
        body, b = f"y = ConvTranspose<{settings}>(x, w, b)", normal(kernel[1] * groups)
        yield case(shape, body, w=normal(*kernel), b=b)
        yield case(shape, body, more=declare("w", kernel), b=b)
    body = "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,2,3]>(x, w, b)"
    yield case((2, 38, 7, 6), body, more="float[22,19,3,2] w, float[22] b")
    yield case((1, 3, 5, 6, 4), "y = Conv<pads=[1,1,0,0,1,1]>(x, w)", w=normal(9, 3, 3, 2, 2))
    yield case((2, 5, 21), "y = Conv<strides=[2], dilations=[3]>(x, w)", w=normal(7, 5, 3))


def pools():
    for index, (shape, settings) in enumerate(POOLS):
        yield case(shape, f"y = MaxPool<{settings}>(x)")
        yield case(shape, f"y, i = MaxPool<{settings}, storage_order={index % 2}>(x)", "y i")
        for counted in (0, 1):
            body = f"y = AveragePool<{settings}, count_include_pad={counted}>(x)"
            yield case(shape, body, last=True, opset=22)
    shape, settings = POOLS[2]
    yield case(shape, f"y = MaxPool<{settings}>(x)", dtype="int8", last=True)
    for power in (1, 2, 3):
        yield case(shape, f"y = LpPool<{settings}, p={power}>(x)")
    yield case(shape, "y = GlobalLpPool<p=3>(x)")


@pytest.mark.parametrize("target", TARGETS)
def test_agree_with_onnxruntime(target):
    assert_all_match_onnxruntime(labelled([*convolutions(), *pools()]), target)


def test_by_hand():
    def line(values, body, **weights):
        return case((1, 1, len(values)), body, feeds={"x": [[values]]}, **weights)

    ones = np.ones((1, 1, 2))
    ceil = "y = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)"
    upper, lower, dropped = run_together(
        [
            line([1, 2, 4], 'y = Conv<auto_pad="SAME_UPPER">(x, w)', w=ones),
            line([1, 2, 4], 'y = Conv<auto_pad="SAME_LOWER">(x, w)', w=ones),
            line(list(range(-17, 0)), ceil),
        ]
    )
    assert upper["y"].ravel().tolist() == [3, 6, 4]
    assert lower["y"].ravel().tolist() == [1, 3, 6]
    assert dropped["y"].ravel().tolist() == [-17, -15, -13, -11, -9, -7, -5, -3, -1]


def test_a_transposed_convolution_with_constant_weights_takes_the_fast_path():
    model, _ = case((1, 8, 6, 6), "y = ConvTranspose<strides=[2,2]>(x, w)", w=normal(8, 4, 2, 2))
    kernels = [call.kernel for call in plan_model(model).calls]
    assert "interleave" in kernels
    assert "general convolution" not in kernels


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Conv(x, wide)", "expected 4 input channels"),
        ("y = Conv(x, w, three)", "expected bias 'three' of shape 2, got 3"),
        ("y = Conv(x, broken)", "1 NaN or Inf values in 'broken'"),
        ("y = ConvTranspose(x, wide)", "expected 2 input channels"),
        ("y = Conv<dilations=[3,1]>(x, w)", "as long as the window, 7, got 5"),
        ("y = Conv<kernel_shape=[2,2]>(x, w)", "expected kernel_shape [3, 3]"),
        ("y = Conv<strides=[0,1]>(x, w)", "expected strides from 1"),
        ('y = Conv<auto_pad="SAME">(x, w)', "got 'SAME'"),
        ('y = Conv<auto_pad="VALID", pads=[1,1,1,1]>(x, w)', "either auto_pad or pads"),
        ("y = MaxPool<kernel_shape=[2,2], pads=[2,0,0,0]>(x)", "only padding"),
    ],
)
def test_refusals(body, message):
    broken = normal(2, 3, 3, 3)
    broken[1, 2, 0, 1] = np.nan
    weights = {"w": normal(2, 3, 3, 3), "wide": normal(2, 4, 3, 3), "three": normal(3)}
    assert message in refusal((1, 3, 5, 5), body, broken=broken, **weights)


def test_a_crop_beyond_32_bits_is_refused():
    body = f"y = ConvTranspose<strides=[{2**24}], output_shape=[4]>(x, w)"
    assert "expected padding under 2**31" in refusal((1, 1, 300), body, w=normal(1, 1, 3))
