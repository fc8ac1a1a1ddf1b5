"""Resampling: which input positions each output position reads, and with what weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgeinfer.generator.graph import FLOAT, INT64, Array, Node, Operation
from edgeinfer.generator.ops.rules import expect, expect_floats, expect_result, with_lengths

Interpolation = Literal["nearest", "linear", "cubic"]
TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
# The members of Transform in sample_positions.h.
VARYING_TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# ONNX Runtime takes a coordinate this near to half way as a tie.
_NEAR_TIE = 1e-6


@dataclass(frozen=True)
class Method:
    mode: Interpolation
    transform: str = "asymmetric"
    rounding: str = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False


@dataclass(frozen=True)
class Sampling:
    """One axis. `scale` is the model's own, which need not be the ratio of the sizes.

    Where the sizes vary, the positions are found at run time, and a scale of 0 is their ratio.
    """

    method: Method
    size: int
    count: int
    scale: float
    roi: tuple[float, float] = (0.0, 1.0)

    def coordinates(self, real: type[np.floating] = np.float64) -> Array:
        x: Array = np.arange(self.count).astype(real)
        scale = real(self.scale)
        last, steps = self.size - 1, max(self.count - 1, 1)
        start, end = map(real, self.roi)
        found: Array = (x + 0.5) / scale - 0.5
        match self.method.transform:
            case "asymmetric":
                found = x / scale
            case "align_corners":
                found = x * last / steps
            case "tf_half_pixel_for_nn":
                found = (x + 0.5) / scale
            case "pytorch_half_pixel" if self.count == 1:
                found = x
            case "half_pixel_symmetric":
                offset = real(self.size / 2) * (1 - self.count / (scale * self.size))
                found = (offset + (x.astype(np.float64) + 0.5) / scale - 0.5).astype(real)
            case "tf_crop_and_resize" if self.count == 1:
                found = x + 0.5 * (start + end) * last
            case "tf_crop_and_resize":
                found = start * last + x * (end - start) * last / steps
        return found

    def outside(self) -> Array:
        """Which output positions take the extrapolation value."""
        x = self.coordinates(np.float32)
        return ((x < 0) | (x > self.size - 1)) & (self.method.transform == "tf_crop_and_resize")

    def is_identity(self) -> bool:
        if self.method.mode == "nearest":
            return np.array_equal(self.nearest(), np.arange(self.size))
        return self._filter_scale() == 1 and np.array_equal(
            self.coordinates(), np.arange(self.size)
        )

    def nearest(self, real: type[np.floating] = np.float32) -> Array:
        """In float32, as the engines that models are trained and checked on: it decides ties."""
        x = self.coordinates(real).astype(np.float64)
        rounded = {
            "round_prefer_floor": np.ceil(x - 0.5 - _NEAR_TIE),
            "round_prefer_ceil": np.floor(x + 0.5 + _NEAR_TIE),
            "floor": np.floor(x),
            "ceil": np.ceil(x),
        }[self.method.rounding]
        return np.where(self.outside(), -1, rounded.clip(0, self.size - 1)).astype(np.int32)

    def _filter_scale(self) -> float:
        return max(1 / self.scale, 1) if self.method.antialias and self.scale else 1

    @property
    def taps(self) -> int:
        radius = {"nearest": 0, "linear": 1, "cubic": 2}[self.method.mode]
        return max(2 * math.ceil(radius * self._filter_scale()), 1)

    def weighted(self) -> tuple[Array, Array]:
        """Positions and weights, each with a row of taps for every output position."""
        x = self.coordinates()[:, None]
        positions = np.floor(x) + np.arange(self.taps) + 1 - self.taps // 2
        distance = np.abs(positions - x) / self._filter_scale()
        if self.method.mode == "linear":
            weights = np.maximum(1 - distance, 0)
        else:
            a = self.method.cubic_a
            near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
            far = a * (((distance - 5) * distance + 8) * distance - 4)
            weights = np.select([distance <= 1, distance < 2], [near, far])
        if self.method.exclude_outside:
            weights *= (positions >= 0) & (positions < self.size)
        total = weights.sum(axis=1, keepdims=True)
        weights /= np.where(total == 0, 1, total)
        positions = np.where(self.outside()[:, None], -1, positions.clip(0, self.size - 1))
        return positions.astype(np.int32), weights.astype(np.float32)


@dataclass(frozen=True)
class _Resize(Operation):
    # By axis.
    samplings: Mapping[int, Sampling]

    def check(self, node: Node) -> None:
        shape = node.input(0).shape
        sizes = {(axis, sampling.size) for axis, sampling in self.samplings.items()}
        expect(sizes <= set(enumerate(shape)), "samplings of the input's axes")
        counts = {axis: sampling.count for axis, sampling in self.samplings.items()}
        expect_result(node, with_lengths(shape, counts))

    def _shrinking_first(self) -> list[tuple[int, Sampling]]:
        """The order in which no partial result is larger than both ends."""
        return sorted(self.samplings.items(), key=lambda item: item[1].count > item[1].size)


def _along(values: Array, axis: int, like: Array) -> Array:
    return values.reshape(-1, *(1,) * (like.ndim - axis - 1))


@dataclass(frozen=True)
class ResizeNearest(_Resize):
    """A second input is the value for positions outside the first."""

    arity = 1, 2

    def fold(self, node: Node) -> Array:
        x = node.input(0).data
        for axis, sampling in self._shrinking_first():
            x = x.take(sampling.nearest(), axis)
            if fill := node.optional(1):
                x = np.where(_along(sampling.outside(), axis, x), fill.data, x)
        return x


@dataclass(frozen=True)
class Interpolate(_Resize):
    """Along one or two axes."""

    fill: float
    mode: Interpolation

    def check(self, node: Node) -> None:
        expect_floats(node)
        super().check(node)

    def fold(self, node: Node) -> Array:
        x = node.input(0).data
        for axis, sampling in self._shrinking_first():
            positions, weights = sampling.weighted()
            taps = zip(positions.T, weights.T, strict=True)
            total = sum(x.take(at, axis) * _along(weight, axis, x) for at, weight in taps)
            x = np.where(_along(sampling.outside(), axis, x), self.fill, total)
        return x


@dataclass(frozen=True)
class GridSample(Operation):
    mode: Interpolation
    padding: Literal["zeros", "border", "reflection"]
    align_corners: bool

    arity = 2, 2

    def check(self, node: Node) -> None:
        expect_floats(node)
        x, grid = node.input(0).shape, node.input(1).shape
        fits = len(grid) == len(x) > 2 and (grid[0], grid[-1]) == (x[0], len(x) - 2)
        expect(fits, "a grid with a coordinate for each spatial axis")
        expect_result(node, x[:2] + grid[1:-1])


@dataclass(frozen=True)
class RegionPool(Operation):
    """Pools boxes into bins. The inputs are images, boxes, and the image that each box is in."""

    # The members of RegionMode in region_pool.h.
    mode: Literal["average", "max", "max_of_pixels"]
    scale: float
    # Along each axis of a bin. 0 is one for each pixel that it spans.
    samples: int = 0
    half_pixel: bool = False

    arity = 3, 3

    def check(self, node: Node) -> None:
        x, boxes, images = node.operands
        expect(len(x.shape) == 4 and x.dtype == boxes.dtype == FLOAT, "float32 images and boxes")
        expect(boxes.shape == (*images.shape, 4) and images.dtype == INT64, "an image for each box")
        expect_result(node, (images.size, x.shape[1], *node.outputs[0].shape[2:4]))
