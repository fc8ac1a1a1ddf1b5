"""Keeps ONNX Runtime's integer GEMMs and convolutions exact on every CPU.

On x86 without VNNI it multiplies uint8 by int8 with an instruction that saturates at 16 bits. Its
session option against that is part of the optimiser, which the reference runs without.
"""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

# The positions of the second factors and their zero points among the inputs, a zero point last.
_SECOND_FACTOR = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5)),
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "DynamicQuantizeMatMul"), (1, 3)),
    "MatMulIntegerToFloat": (1, 5),
    "QAttention": (1, 7),
    "DynamicQuantizeLSTM": (1, 2, 9, 11),
}
_FIRST_ZERO_POINT = {"MatMulIntegerToFloat": 4, "QAttention": 6}


def make_gemms_exact(graph: GraphProto) -> None:
    """Where uint8 meets int8, add 128 to the latter and its zero point, and make them uint8."""
    types = {each.name: each.data_type for each in graph.initializer}
    types |= {
        node.output[0]: node.attribute[0].t.data_type
        for node in graph.node
        if node.op_type == "Constant"
    }
    types |= {info.name: info.type.tensor_type.elem_type for info in graph.input}
    types |= {
        node.output[2]: TensorProto.UINT8
        for node in graph.node
        if node.op_type == "DynamicQuantizeLinear"
    }

    def is_mixed(node: NodeProto) -> bool:
        positions = _SECOND_FACTOR.get(node.op_type)
        if positions is None or len(node.input) <= positions[-1]:
            return False
        first = types.get(node.input[_FIRST_ZERO_POINT.get(node.op_type, 2)])
        is_unsigned = first == TensorProto.UINT8 or node.op_type.startswith("Dynamic")
        return is_unsigned and types.get(node.input[positions[-1]]) == TensorProto.INT8

    # This attribute of MatMulNBits allows its input to be rounded, and does not ask for that.
    for item in (item for node in graph.node for item in node.attribute):
        if item.name == "accuracy_level":
            item.i = 1
    if not any(map(is_mixed, graph.node)):
        return
    shift = "128 (unsigned)"
    graph.initializer.append(numpy_helper.from_array(np.array(128, np.int32), shift))
    nodes = []
    for index, node in enumerate(graph.node):
        for position in _SECOND_FACTOR[node.op_type] if is_mixed(node) else ():
            wide, moved, unsigned = (f"{step} (unsigned {index}.{position})" for step in range(3))
            nodes += [
                helper.make_node("Cast", [node.input[position]], [wide], to=TensorProto.INT32),
                helper.make_node("Add", [wide, shift], [moved]),
                helper.make_node("Cast", [moved], [unsigned], to=TensorProto.UINT8),
            ]
            node.input[position] = unsigned
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
