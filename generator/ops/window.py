"""Sliding windows, and the pools. Tensors have a batch axis, channels, and then spatial axes."""

from dataclasses import dataclass

from edgeinfer.generator.graph import BYTES, FLOAT, INT64, Node, Operation, Shape
from edgeinfer.generator.ops.activation import Activation
from edgeinfer.generator.ops.quantisation import Encoding
from edgeinfer.generator.ops.rules import expect, expect_floats, expect_result, expect_results

SPATIAL_AXES = 3


@dataclass(frozen=True)
class Window:
    """A sliding window, one entry per spatial axis. `pads` is the padding before each axis.

    The padding after an axis follows from the output's shape, which settles ceil_mode too.
    """

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]

    def widened(self, rank: int) -> "Window":
        """The same window over `rank` axes, the added ones first and of length one."""
        ones = (1,) * (rank - len(self.kernel))
        pads = (0,) * len(ones) + self.pads
        return Window(ones + self.kernel, ones + self.strides, ones + self.dilations, pads)

    def result_shape(self, node: Node, channels: int | None = None) -> Shape:
        """What the node's result must be. Its spatial sizes are its own to say."""
        x, y = node.input(0).shape, node.outputs[0].shape
        ranks = {*map(len, (self.kernel, self.strides, self.dilations, self.pads, x[2:], y[2:]))}
        expect(len(ranks) == 1, "a window with an entry for each spatial axis")
        return (x[0], x[1] if channels is None else channels, *y[2:])


class ImageOperation(Operation):
    """Reads and writes images, whose axes are NCHW."""


@dataclass(frozen=True)
class MaxPool2d(ImageOperation):
    """On floats or on 8-bit values."""

    window: Window

    def check(self, node: Node) -> None:
        x = node.input(0)
        expect(len(x.shape) == 4 and x.dtype in (FLOAT, *BYTES), "a float32 or 8-bit image")
        expect_result(node, self.window.result_shape(node))


@dataclass(frozen=True)
class MaxPoolNd(Operation):
    """A second result has the index of each maximum."""

    window: Window
    column_major: bool

    def check(self, node: Node) -> None:
        shape = self.window.result_shape(node)
        expect_results(node, [(shape, node.input(0).dtype), (shape, INT64)][: len(node.outputs)])


@dataclass(frozen=True)
class SumPool(Operation):
    """The mean of each window, or with a `power` above 0 its Lp norm."""

    window: Window
    pads_after: Shape
    count_pads: bool
    power: int = 0

    def check(self, node: Node) -> None:
        expect_floats(node)
        expect_result(node, self.window.result_shape(node))


@dataclass(frozen=True)
class IntegerAveragePool(Operation):
    window: Window
    # None if padding does not count towards the mean.
    counted_pads_after: Shape | None
    input: Encoding
    result: Encoding
    # A clip, applied before rounding.
    activation: Activation | None = None

    def check(self, node: Node) -> None:
        expect(node.input(0).dtype == self.input.dtype, "an input as encoded")
        expect_result(node, self.window.result_shape(node), self.result.dtype)
