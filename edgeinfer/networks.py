"""Describe a network in Python and get ONNX, with no PyTorch. See docs/builtin-models.md."""

from edgeinfer.generator.frontend.builtin.mobilenet import inverted_residual
from edgeinfer.generator.frontend.builtin.network import Network, Value, describe
from edgeinfer.generator.frontend.builtin.parameters import RandomWeights, read_state_dict
from edgeinfer.generator.frontend.builtin.resnet import basic, bottleneck, resnet

__all__ = [
    "Network",
    "RandomWeights",
    "Value",
    "basic",
    "bottleneck",
    "describe",
    "inverted_residual",
    "read_state_dict",
    "resnet",
]
