"""Finds the tensors whose rows are in an order that depends on the values, as detections are.

The least noise exchanges two rows, so two models' results cannot be compared by position.
"""

from collections.abc import Sequence

from onnx import GraphProto

from edgeinfer.checking.reference.structure import nodes_for, writers
from edgeinfer.generator.frontend.order import names_read
from edgeinfer.generator.frontend.tflite.model import DETECTIONS

_CHOOSERS = ("NonMaxSuppression", "NonZero", "Compress", DETECTIONS)
_LAYERS = ("Conv", "Gemm", "MatMul", "CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL")


def sorted_tensors(graph: GraphProto, *, is_detector: bool = False) -> set[str]:
    """Where layers follow a choice, it routes data, unless the model is known to be a detector."""
    names: set[str] = set()
    for node in graph.node:
        if node.op_type in _CHOOSERS or not names.isdisjoint(names_read(node)):
            if node.op_type in _LAYERS and not is_detector:
                return set()
            names.update(filter(None, node.output))
        elif node.op_type == "TopK":
            # The values move no further than the noise does.
            names.update(node.output[1:])
    return names


def comparable_results(graph: GraphProto, outputs: Sequence[str]) -> list[str]:
    """The outputs, and in place of sorted ones the candidates that they are chosen from."""
    needed = GraphProto(node=nodes_for(graph, outputs))
    unordered, written_by = sorted_tensors(needed), writers(needed)
    choosing = (node for node in needed.node if not unordered.isdisjoint(node.output))
    candidates = (name for node in choosing for name in names_read(node) if name in written_by)
    return [name for name in dict.fromkeys([*outputs, *candidates]) if name not in unordered]
