"""A model that builds in moments and whose answers need no other engine: relu(x * scale)."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

X = np.array([[1, -2, 3, -4]], np.float32)


def save_tiny(path, scale=(2, 3, 4, 5), *, width=4, **save_options):
    """`width` may be a name, which leaves that size open."""
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["x", "scale"], ["scaled"], name="scaling"),
            helper.make_node("Relu", ["scaled"], ["y"], name="rectifier"),
        ],
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, width])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, width])],
        [numpy_helper.from_array(np.array(scale, np.float32), "scale")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save_model(model, path, **save_options)
    return path
