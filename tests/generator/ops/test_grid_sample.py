"""GridSample and AffineGrid against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.operator_cases import case, declare, labelled, normal, refusal


def warp(shape, grid, attributes='mode="linear"', **options):
    feeds = {"g": grid} | options.pop("feeds", {})
    body, given = f"y = GridSample<{attributes}>(x, g)", declare("g", np.shape(grid))
    return case(shape, body, more=given, feeds=feeds, **options)


def warps():
    # Eighths fall on pixels and halfway between them; the rest go several mirrors out.
    grid = normal(2, 6, 5, 2) * 2
    grid[0] = np.round(grid[0] * 4) / 8
    paddings = ("zeros", "border", "reflection")
    for mode, padding, align in product(("nearest", "linear", "cubic"), paddings, (0, 1)):
        attributes = f'mode="{mode}", padding_mode="{padding}", align_corners={align}'
        yield warp((2, 19, 5, 4), grid, attributes, last=bool(align))
    yield warp((2, 1, 1, 3), grid, 'mode="bicubic", padding_mode="reflection"', opset=16)
    yield warp((1, 3, 4, 5, 6), normal(1, 2, 3, 4, 3))
    yield case((2, 3, 4, 4), "y = GridSample(x, g)", opset=16, g=grid)
    yield case((1, 2, 3), "y = AffineGrid(x, size)", size=[1, 3, 4, 5])
    yield case((2, 3, 4), "y = AffineGrid<align_corners=1>(x, size)", size=[2, 1, 3, 4, 5])


@pytest.mark.parametrize("target", ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)])
def test_agrees_with_onnxruntime(target):
    assert_all_match_onnxruntime(labelled(warps()), target)


def test_wild_positions_read_only_the_picture():
    grid = [[[[np.inf, 0], [0, -1e30], [np.nan, 0], [9, np.nan]]]]
    ones = {"x": np.ones((1, 1, 3, 3))}
    modes = [f'padding_mode="{padding}"' for padding in ("zeros", "border", "reflection")]
    results = run_together([warp((1, 1, 3, 3), grid, mode, feeds=ones) for mode in modes])
    for result, outside in zip(results, (0, 1, 1), strict=True):
        np.testing.assert_array_equal(result["y"].ravel(), [outside, outside, np.nan, np.nan])


def test_refuses_a_grid_of_another_shape():
    message = refusal((1, 2, 3, 3), "y = GridSample(x, g)", g=normal(1, 3, 3, 3))
    assert "the last of 2, got 1x3x3x3" in message
