"""Which precision a layer's weights and arithmetic have."""

import math
from enum import Enum

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Node, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.generator.program import Precision
from edgeinfer.profiles import Profile

# These turn NaN into zero, and would hide an overflow.
_MASKING_ACTIVATIONS = ("thresholded_relu", "shrink")


class Format(Enum):
    """From the most exact to the least. A value starts the layer's entry in the layer table."""

    FLOAT = ""
    HALF_WEIGHTS = "fp16 weights, "
    HALF = "fp16 arithmetic, "
    INT8 = "int8 "

    @property
    def precision(self) -> Precision:
        return "fp32" if self is Format.FLOAT else "int8" if self is Format.INT8 else "fp16"


def format_of(node: Node, profile: Profile, options: PlanOptions) -> Format:
    """A depthwise layer has too few weights, and too few uses for each input, to repay halves."""
    if node.input(0).dtype in BYTES:
        return Format.INT8
    if options.precision != "fp16" or not is_a(node, ops.Linear) or ops.is_depthwise(node):
        return Format.FLOAT
    if node.op.exact:
        return Format.FLOAT
    if any(origin.is_covered_by(name) for origin in node.origins for name in options.keep_float):
        return Format.FLOAT
    capable = microkernels(profile).fp16 is not None and options.accumulate == "plain"
    masks = node.op.activation is not None and node.op.activation.kind in _MASKING_ACTIVATIONS
    if capable and _repays_halves(node, profile) and not masks:
        return Format.HALF
    return Format.HALF_WEIGHTS


def _repays_halves(node: Node, profile: Profile) -> bool:
    weights = ops.inputs_of(node).weights
    # A small window on a picture: conversions eat the gain, and its edges are small differences
    # between large values, whose error every later layer amplifies.
    is_small = 1 < math.prod(weights.shape[2:]) <= 9
    on_picture = is_a(node, ops.Conv) and node.input(0).shape[1] <= 4 and is_small
    return weights.shape[0] // ops.groups_of(node) > profile.lanes and not on_picture
