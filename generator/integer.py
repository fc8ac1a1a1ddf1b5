"""What the passes that make integer nodes and the planner that lowers them share.

An integer node reads 8-bit tensors. Its attributes `encodings` (one for each input) and `result`
say what their values mean; a product whose `result` is None writes floats. `limits` is a clip to
apply before rounding, or None.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.generator.graph import BYTES, DType, Node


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


def encoding_of(node: Node | None, op: str) -> Encoding | None:
    """If `node` is this `op`, Quantize or Dequantize, on data, with one constant scale."""
    if node is None or node.op != op or node.input(0).value is not None:
        return None
    scale, zero_point = node.input(1), node.input(2)
    if any(tensor.value is None or tensor.size != 1 for tensor in (scale, zero_point)):
        return None
    if zero_point.dtype not in BYTES:
        return None
    return Encoding(zero_point.dtype, np.float32(scale.data.item()), int(zero_point.data.item()))
