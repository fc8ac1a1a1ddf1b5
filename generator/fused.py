"""What passes add to a Conv or Dense node.

Attributes: `activation`; `residual_last`, if the residual is added after the activation and not
before it; `shortcut_stride`.
"""

from enum import IntEnum

import numpy as np

from edgeinfer.generator.graph import Array, Node, Tensor

PRODUCTS = ("Conv", "Dense")


class Fused(IntEnum):
    """Positions among the node's inputs."""

    WEIGHTS = 1
    BIAS = 2
    RESIDUAL = 3
    # The input and the weights of a 1x1 convolution whose result is added.
    SHORTCUT = 4
    SHORTCUT_WEIGHTS = 5


def bias_of(node: Node) -> Array:
    bias = node.optional(Fused.BIAS)
    return bias.data if bias else np.zeros(node.input(Fused.WEIGHTS).shape[0], np.float32)


def set_input(node: Node, position: Fused, tensor: Tensor | None) -> None:
    node.inputs += [None] * (position + 1 - len(node.inputs))
    node.inputs[position] = tensor


def absorb(node: Node, follower: Node) -> None:
    """`node` now computes what `follower` did."""
    node.outputs = follower.outputs
    node.origins += tuple(origin for origin in follower.origins if origin not in node.origins)


def is_depthwise(node: Node) -> bool:
    """Whether each channel has a filter of its own. That kernel adds a residual only last."""
    if node.op != "Conv":
        return False
    return bool(node.attributes["groups"] == node.input(0).shape[1] == node.output.shape[1])


def is_plain(node: Node) -> bool:
    """Whether the node is still a linear function of its first input alone."""
    extras = node.inputs[Fused.RESIDUAL :]
    return node.op in PRODUCTS and "activation" not in node.attributes and not any(extras)
