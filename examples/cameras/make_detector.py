"""Writes a small detector of red or blue squares, with YOLOv8's output layout."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE, SQUARE, STEP = 128, 32, 4
CHANNELS = {"red": 0, "blue": 2}


def detector(colour: str) -> onnx.ModelProto:
    # A window scores by how far its mean in the wanted channel exceeds that in the others.
    gains = np.full((1, 3, 1, 1), -4.0)
    gains[0, CHANNELS[colour]] = 8.0
    centres = np.arange(SQUARE // 2, SIDE - SQUARE // 2 + 1, STEP)
    x, y = (axis.ravel() for axis in np.meshgrid(centres, centres))
    size = np.full_like(x, SQUARE)
    constants = {
        "filter": np.tile(gains / SQUARE**2, (1, 1, SQUARE, SQUARE)).astype(np.float32),
        "bias": np.array([-5], np.float32),
        "row": np.array([1, 1, -1]),
        "boxes": np.array([[x, y, size, size]], np.float32),
    }
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["image", "filter", "bias"], ["logits"], strides=[STEP] * 2),
            helper.make_node("Sigmoid", ["logits"], ["grid"]),
            helper.make_node("Reshape", ["grid", "row"], ["scores"]),
            helper.make_node("Concat", ["boxes", "scores"], ["candidates"], axis=1),
        ],
        "detector",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("candidates", TensorProto.FLOAT, [1, 5, x.size])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("colour", choices=CHANNELS)
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    arguments.path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(detector(arguments.colour), arguments.path)
