"""A model that builds in moments and whose answers need no other engine: relu(x * scale)."""

import numpy as np
import onnx
from onnx import helper

from tests.support.models import make_model

X = np.array([[1, -2, 3, -4]], np.float32)


def save_tiny(path, scale=(2, 3, 4, 5), *, width=4, **save_options):
    """`width` may be a name, which leaves that size open."""
    nodes = [
        helper.make_node("Mul", ["x", "scale"], ["scaled"], name="scaling"),
        helper.make_node("Relu", ["scaled"], ["y"], name="rectifier"),
    ]
    model = make_model(nodes, {"x": [1, width]}, {"y": [1, width]}, {"scale": np.float32(scale)})
    onnx.save_model(model, path, **save_options)
    return path
