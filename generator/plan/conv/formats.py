"""Which precision a layer's weights and arithmetic have."""

import math
from enum import Enum

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, is_a
from edgeinfer.generator.ops import groups_of, inputs_of, is_depthwise
from edgeinfer.generator.options import PlanOptions
from edgeinfer.profiles import Profile

# These turn NaN into zero, and would hide an overflow.
_MASKING_ACTIVATIONS = ("thresholded_relu", "shrink")


class Format(Enum):
    FLOAT = "fp32"
    HALF_WEIGHTS = "fp16 weights"
    HALF = "fp16 arithmetic"

    @property
    def weight_bytes(self) -> int:
        return 4 if self is Format.FLOAT else 2

    def lanes(self, profile: Profile) -> int:
        """Output channels in a vector of sums."""
        return profile.lanes * (2 if self is Format.HALF else 1)

    def tile_channels(self, profile: Profile) -> int:
        return profile.tile_vectors * self.lanes(profile)

    def describe(self, kernel: str) -> str:
        return kernel if self is Format.FLOAT else f"{self.value}, {kernel}"


def format_of(node: Node, profile: Profile, options: PlanOptions) -> Format:
    """A depthwise layer has too few weights, and too few uses for each input, to repay halves."""
    if options.precision != "fp16" or not is_a(node, ops.Linear) or is_depthwise(node):
        return Format.FLOAT
    if node.op.exact:
        return Format.FLOAT
    if any(origin.is_covered_by(name) for origin in node.origins for name in options.keep_float):
        return Format.FLOAT
    capable = profile.isa == "neon" and "asimdhp" in profile.cpu_features
    activation = node.op.activation
    masks = activation is not None and activation.kind in _MASKING_ACTIVATIONS
    if capable and _repays_halves(node, profile) and options.accumulate == "plain" and not masks:
        return Format.HALF
    return Format.HALF_WEIGHTS


def _repays_halves(node: Node, profile: Profile) -> bool:
    outputs = node.output.shape[-1 if is_a(node, ops.Dense) else 1] // groups_of(node)
    # A small window on a picture: conversions eat the gain, and its edges are small differences
    # between large values, whose error every later layer amplifies.
    window = inputs_of(node).weights.shape[2:]
    on_picture = is_a(node, ops.Conv) and node.input(0).shape[1] <= 4 and 1 < math.prod(window) <= 9
    return outputs > profile.lanes and not on_picture
