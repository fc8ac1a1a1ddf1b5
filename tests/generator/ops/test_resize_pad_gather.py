"""The operators that look their input up by position."""

import itertools

import numpy as np
import pytest

from edgeinfer.generator.ops.sampling import ROUNDINGS
from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.compiled import plan_model
from tests.support.operator_cases import TARGETS, case, labelled, refusal

TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")


def resize(shape, settings, scales, **options):
    return case(shape, f'y = Resize<{settings}>(x, "", s)', s=np.float32(scales), **options)


def resizes():
    for index, transform in enumerate((*TRANSFORMS, "half_pixel_symmetric")):
        common = f'coordinate_transformation_mode="{transform}"'
        for rounding in ROUNDINGS:
            settings = f'{common}, nearest_mode="{rounding}"'
            yield resize((1, 19, 5, 10), settings, [1, 1, 2.6, 0.7], last=index % 2)
        for mode, last in itertools.product(("linear", "cubic"), (False, True)):
            yield resize((2, 19, 5, 7), f'{common}, mode="{mode}"', [1, 1, 1.7, 0.6], last=last)
    yield resize((1, 2, 12, 9), 'mode="linear", antialias=1', [1, 1, 0.3, 0.5])
    yield resize((1, 2, 4, 5), 'mode="cubic", exclude_outside=1', [1, 1, 2, 2])
    yield resize((1, 2, 3, 4, 5), 'mode="linear"', [1, 1, 2, 1.5, 0.5], last=True)
    yield resize((1, 5, 3, 4), 'mode="linear"', [1, 1, 2, 1])
    yield resize((1, 5, 3, 4), 'mode="linear"', [1, 1, 1, 2])
    yield resize((1, 5, 3, 4), 'mode="nearest"', [1, 1, 2, 3], dtype="uint8")
    yield case((1, 20, 1, 1), 'y = Resize<mode="linear">(x, "", "", s)', s=[1, 20, 3, 4])
    for mode in ("nearest", "linear"):
        body = f'y = Resize<mode="{mode}">(x, s)'
        yield case((1, 2, 7, 5), body, s=[1, 1, 0.6, 2.5], opset=10)
        body = f'y = Upsample<mode="{mode}", scales=[1.0,1.0,2.0,1.5]>(x)'
        yield case((1, 2, 3, 4), body, opset=7)
    body = """y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0>(x, roi, "", s)"""
    yield case((1, 2, 5, 6), body, roi=[0, 0, -0.2, 0.3, 1, 1, 0.8, 1.4], s=[1, 2, 4, 7])


def pads():
    for mode, last in itertools.product(("constant", "reflect", "edge", "wrap"), (False, True)):
        body = f'y = Pad<mode="{mode}">(x, p)'
        yield case((2, 19, 4, 5), body, p=[0, 0, 1, 3, 0, 0, 2, 0], last=last)
    yield case((2, 3, 6), 'y = Pad<mode="reflect">(x, p)', p=[0, 1, -2, 0, 0, 2])
    yield case((2, 3), "y = Pad<pads=[1,-1,0,2], value=1.5>(x)", opset=9)
    yield case((2, 3), "y = Pad(x, p, v, a)", p=[1, 2], a=[-2], more="int64 v", dtype="int64")


def gathers():
    for axis, last in itertools.product(range(3), (False, True)):
        body = f"y = Gather<axis={axis}>(x, i)"
        yield case((3, 4, 5), body, more="int32[2,2] i", feeds={"i": [[2, -3], [0, 1]]}, last=last)
        body = f"y = GatherElements<axis={axis}>(x, i)"
        yield case((3, 4, 5), body, i=np.arange(24).reshape(2, 3, 4) % 5 - 2, last=last)
    for indices in (-1, [4, 2, 0], [1, 1], [[0, 1], [2, 3]], [0, 1, 3]):
        yield case((3, 5, 2), "y = Gather<axis=1>(x, i)", i=indices)
    yield case((4,), "y = Gather(x, i)", more="int64 i", feeds={"i": 3}, dtype="bool")


@pytest.mark.parametrize("target", TARGETS)
def test_agree_with_onnxruntime(target):
    assert_all_match_onnxruntime(labelled([*resizes(), *pads(), *gathers()]), target)


def test_by_hand():
    linear = 'mode="linear", coordinate_transformation_mode="asymmetric"'
    crop = 'mode="linear", coordinate_transformation_mode="tf_crop_and_resize"'
    ramp = {"x": [0, 8, 16]}
    wild = {"x": [5, 6, 7], "i": [2, 3, -3, -4, 2**62, -(2**63)]}
    scaled, cropped, floats, integers = run_together(
        [
            resize((3,), linear, [1.6], feeds=ramp),
            case((3,), f'y = Resize<{crop}>(x, r, "", s)', r=[0.5, 1], s=[3], feeds=ramp),
            case((3,), "y = Gather(x, i)", more="int64[6] i", feeds=wild),
            case((3,), "y = GatherElements(x, i)", more="int64[6] i", feeds=wild, dtype="int32"),
        ]
    )
    # The ratio of the sizes, 4/3, would give 0, 6, 12, 16.
    np.testing.assert_allclose(scaled["y"], [0, 5, 10, 15], rtol=1e-6)
    # ONNX Runtime ignores the region on an axis that keeps its size; the specification does not.
    assert cropped["y"].tolist() == [8, 12, 16]
    np.testing.assert_array_equal(floats["y"], [7, np.nan, 5, np.nan, np.nan, np.nan])
    assert integers["y"].tolist() == [7, 0, 5, 0, 0, 0]


def test_evenly_spaced_constant_indices_are_a_view():
    model, _ = case((3, 9), "g = Gather<axis=1>(x, i) y = Relu(g)", i=[7, 4, 1])
    assert [call.operator for call in plan_model(model).calls] == ["Relu"]


@pytest.mark.parametrize(
    ("body", "weights", "message"),
    [
        ("y = Gather(x, i)", {"i": [0, 2]}, "expected indices from -2 to 1, got 2"),
        ("y = GatherElements(x, i)", {"i": [[0] * 4]}, "indices that fit within 2x3"),
        ("y = Pad(x, p)", {"p": [1, 1]}, "expected 4 values in pads, got 2"),
        ("y = Pad(x, p)", {"p": [0, 0, 0, 10**10]}, "source positions, over the limit"),
        ('y = Resize(x, "", s)', {"s": [1.0, 0.0]}, "expected 2 positive scales"),
        ('y = Resize(x, "", s)', {"s": [1.0, 1e8]}, "source positions, over the limit"),
        ('y = Resize<mode="area">(x, "", s)', {"s": [1.0, 2.0]}, "got 'area'"),
        ("y = Resize(x)", {}, "either scales or sizes, got neither"),
    ],
)
def test_refusals(body, weights, message):
    assert message in refusal((2, 3), body, **weights)
