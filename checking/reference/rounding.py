"""Changes the size of a rounding, which show how far a model amplifies them."""

import numpy as np
from onnx import NodeProto

from edgeinfer.checking.reference.structure import RESHAPES
from edgeinfer.generator.graph import Array

# As a share of the value: about what a short sum in float32 is off by.
ROUNDING = 2.0**-21

# They move or pick values, so what was equal before them is equal after them in any engine.
_EXACT = RESHAPES | {
    *("Transpose", "Slice", "Split", "Expand", "Tile", "Concat", "Pad", "Where", "TopK"),
    *("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Trilu"),
    *("Max", "Min", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Relu", "Clip"),
    *("Abs", "Neg", "DepthToSpace", "SpaceToDepth", "Resize", "Upsample", "If", "Loop"),
}


class Rounder:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def nudged(self, values: Array) -> Array:
        """A value with bits to spare, such as a count, has not been rounded, and stays."""
        if values.dtype != np.float32:
            return values
        shares = (self._random.random(values.shape, np.float32) * 2 - 1) * np.float32(ROUNDING)
        is_rounded = (values.view(np.uint32) & 0xFF) != 0
        with np.errstate(all="ignore"):
            return np.where(is_rounded, values + values * shares, values)

    def result_of(self, node: NodeProto, values: Array) -> Array:
        return values if node.op_type in _EXACT else self.nudged(values)
