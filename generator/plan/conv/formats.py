"""Which precision a layer's weights and arithmetic have."""

import math
from enum import Enum

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, HALF, Node, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.generator.program import Precision
from edgeinfer.profiles import Profile

# These turn NaN into zero, and would hide an overflow.
_MASKING_ACTIVATIONS = ("thresholded_relu", "shrink")


class Format(Enum):
    """From the most exact to the least. A value starts the layer's entry in the layer table."""

    FLOAT = ""
    BYTE_WEIGHTS = "int8 weights, "
    HALF_WEIGHTS = "fp16 weights, "
    HALF = "fp16 arithmetic, "
    HALF_TENSORS = "fp16 tensors, "
    INT8 = "int8 "

    @property
    def precision(self) -> Precision:
        if self in (Format.FLOAT, Format.BYTE_WEIGHTS):
            return "fp32"
        return "int8" if self is Format.INT8 else "fp16"


def format_of(node: Node, profile: Profile, options: PlanOptions) -> Format:
    """Between floats, a depthwise layer does too little with each input to repay halves."""
    if node.input(0).dtype in BYTES:
        return Format.INT8
    if node.output.dtype == HALF:
        return Format.HALF_TENSORS
    if node.input(0).dtype == HALF:
        return Format.HALF
    is_asked = options.precision in ("fp16", "fp16-fast") and not is_kept_float(node, options)
    if not is_asked and _keeps_bytes(node, options):
        return Format.BYTE_WEIGHTS
    if not is_asked or not is_a(node, ops.Linear) or ops.is_depthwise(node) or node.op.exact:
        return Format.FLOAT
    if allows_half_arithmetic(node, profile, options) and _repays_halves(node, profile):
        return Format.HALF
    return Format.HALF_WEIGHTS


def _keeps_bytes(node: Node, options: PlanOptions) -> bool:
    """A convolution does much with each weight, and gains more from Winograd."""
    is_plain_sum = is_a(node, ops.Dense) and options.accumulate == "plain"
    return is_plain_sum and options.enabled("byte_weights") and not ops.weights_obstacle(node)


def is_kept_float(node: Node, options: PlanOptions) -> bool:
    return any(origin.is_covered_by(name) for origin in node.origins for name in options.keep_float)


def allows_half_arithmetic(node: Node[ops.Linear], profile: Profile, options: PlanOptions) -> bool:
    capable = microkernels(profile).fp16 is not None and options.accumulate == "plain"
    masks = node.op.activation is not None and node.op.activation.kind in _MASKING_ACTIVATIONS
    return capable and not (masks or node.op.exact or is_kept_float(node, options))


def _repays_halves(node: Node, profile: Profile) -> bool:
    weights = ops.inputs_of(node).weights
    # A small window on a picture: conversions eat the gain, and its edges are small differences
    # between large values, whose error every later layer amplifies.
    is_small = 1 < math.prod(weights.shape[2:]) <= 9
    on_picture = is_a(node, ops.Conv) and node.input(0).shape[1] <= 4 and is_small
    return weights.shape[0] // ops.groups_of(node) > profile.lanes and not on_picture
