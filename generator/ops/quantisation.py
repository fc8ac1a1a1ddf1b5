"""Conversions between floats and integers, and the elementwise operations on 8-bit tensors."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from edgeinfer.generator.graph import (
    BYTES,
    FLOAT,
    INT32,
    Array,
    DType,
    Node,
    Operation,
    Quantised,
    Shape,
    is_a,
)
from edgeinfer.generator.ops.activation import Activation
from edgeinfer.generator.ops.elementwise import Elementwise
from edgeinfer.generator.ops.rules import expect, expect_axes, expect_broadcast, expect_result

NIBBLES = {np.dtype(ml_dtypes.uint4): BYTES[0], np.dtype(ml_dtypes.int4): BYTES[1]}


@dataclass(frozen=True)
class Encoding:
    """real = (value - zero_point) * scale, for a whole tensor."""

    dtype: DType
    scale: np.float32
    zero_point: int

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def unsigned_zero(self) -> int:
        return self.zero_point + 128 * self.is_signed


class _Conversion(Elementwise):
    """The inputs are the values, the scale and the zero point."""

    arity = 3, 3

    def is_vectorised(self, node: Node) -> bool:
        return True  # Integers are converted as they are loaded and stored.

    def _check(self, node: Node, source: DType, result: DType) -> None:
        x, scale, zero_point = node.operands
        expect((x.dtype, scale.dtype) == (source, FLOAT), f"{source} values and float32 scales")
        expect_result(node, expect_broadcast(x.shape, scale.shape, zero_point.shape), result)


@dataclass(frozen=True)
class Quantize(_Conversion):
    def check(self, node: Node) -> None:
        self._check(node, FLOAT, node.input(2).dtype)

    def fold(self, node: Node) -> Array:
        x, scale, zero_point = (tensor.data for tensor in node.operands)
        dtype = node.output.dtype
        wide = np.iinfo(NIBBLES.get(dtype, dtype))
        shift = 4 if dtype in NIBBLES else 0
        steps = np.rint(x / scale) + zero_point.astype(FLOAT)
        return np.asarray(np.fmin(np.fmax(steps, wide.min >> shift), wide.max >> shift), INT32)


@dataclass(frozen=True)
class Dequantize(_Conversion):
    def check(self, node: Node) -> None:
        self._check(node, node.input(2).dtype, FLOAT)

    def fold(self, node: Node) -> Array:
        x, scale, zero_point = (tensor.data for tensor in node.operands)
        return np.asarray((x.astype(FLOAT) - zero_point.astype(FLOAT)) * scale)


@dataclass(frozen=True)
class DynamicQuantize(Operation):
    """Gives bytes that span the input's own range, their scale and their zero point."""

    def check(self, node: Node) -> None:
        expect(len(node.outputs) == 3, "three results")
        x, (steps, scale, zero_point) = node.input(0), node.outputs
        expect(x.dtype == scale.dtype == FLOAT, "float32 values and a float32 scale")
        expect(steps.dtype == zero_point.dtype in BYTES, "bytes of one type")
        expect(steps.shape == x.shape, "a result of the input's shape")
        expect(scale.shape == zero_point.shape == (), "one scale and one zero point")


@dataclass(frozen=True)
class IntegerAdd(Operation):
    left: Encoding
    right: Encoding
    result: Encoding
    # A clip, applied before rounding.
    activation: Activation | None = None

    arity = 2, 2

    def check(self, node: Node) -> None:
        a, b = node.operands
        expect((a.dtype, b.dtype) == (self.left.dtype, self.right.dtype), "inputs as encoded")
        expect(a.shape == b.shape, "inputs of one shape")
        expect_result(node, a.shape, self.result.dtype)


@dataclass(frozen=True)
class IntegerGate(Operation):
    """Multiplies the first input by the second, which has a value for each index along `axis`."""

    axis: int
    input: Encoding
    gate: Encoding
    result: Encoding
    # A clip, applied before rounding.
    activation: Activation | None = None

    arity = 2, 2

    def check(self, node: Node) -> None:
        x, gate = node.operands
        expect((x.dtype, gate.dtype) == (self.input.dtype, self.gate.dtype), "inputs as encoded")
        expect(gate_axis(x.shape, gate.shape) == self.axis, "a gate along the axis")
        expect_result(node, x.shape, self.result.dtype)


def gate_axis(shape: Shape, gate: Shape) -> int | None:
    """The one axis along which `gate` varies, if it is repeated along the others of `shape`."""
    long = [axis for axis, length in enumerate(gate) if length != 1]
    if len(gate) != len(shape) or len(long) != 1 or gate == shape:
        return None
    return long[0] if gate[long[0]] == shape[long[0]] else None


@dataclass(frozen=True)
class IntegerSoftmax(Operation):
    axis: int
    input: Encoding
    result: Encoding

    def check(self, node: Node) -> None:
        expect(node.input(0).dtype == self.input.dtype, "an input as encoded")
        expect_axes(node, [self.axis])
        expect_result(node, node.input(0).shape, self.result.dtype)


@dataclass(frozen=True, eq=False)
class IntegerTable(Operation):
    """The result's bits for each of the 256 bit patterns of the input."""

    table: Array

    def check(self, node: Node) -> None:
        x, y = node.input(0), node.outputs[0]
        expect(x.dtype in BYTES and y.dtype in BYTES, "8-bit tensors")
        expect(self.table.nbytes == 256, "a table of 256 bytes")
        expect_result(node, x.shape, y.dtype)


def encoding_of(node: Node | None, kind: type[Quantize | Dequantize]) -> Encoding | None:
    """If `node` is of this kind, on data, with one constant scale."""
    if not is_a(node, kind) or node.input(0).value is not None:
        return None
    scale, zero_point = node.input(1), node.input(2)
    if any(tensor.value is None or tensor.size != 1 for tensor in (scale, zero_point)):
        return None
    if zero_point.dtype not in BYTES:
        return None
    return Encoding(zero_point.dtype, np.float32(scale.data.item()), int(zero_point.data.item()))


def integers_behind(node: Node) -> Quantised | None:
    """Of a constant Dequantize, if they are bytes or a bias that a kernel could compute with."""
    x, scale, zero_point = (tensor.data for tensor in node.operands)
    dtype = NIBBLES.get(x.dtype, x.dtype)
    if dtype not in (*BYTES, INT32) or sum(length > 1 for length in scale.shape) > 1:
        return None
    return Quantised(
        x.astype(dtype, copy=False),
        np.broadcast_to(scale, x.shape),
        np.broadcast_to(zero_point.astype(dtype, copy=False), x.shape),
    )
