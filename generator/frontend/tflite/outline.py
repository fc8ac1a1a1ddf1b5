"""A file's wiring as ONNX messages, for the code that only follows names through a graph.

An outline has no weights and no attributes, and nothing ever computes from one.
"""

from onnx import NodeProto

from edgeinfer.generator.frontend.tflite.model import FileOperator


def outline_of(operator: FileOperator) -> NodeProto:
    return NodeProto(
        name=operator.name,
        op_type=operator.type,
        input=[tensor.name if tensor else "" for tensor in operator.inputs],
        output=[tensor.name for tensor in operator.outputs],
    )
