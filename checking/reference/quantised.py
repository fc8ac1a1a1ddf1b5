"""Questions about the 8-bit tensors of a quantised ONNX graph."""

from collections.abc import Container, Mapping

from onnx import NodeProto

from edgeinfer.checking.reference.structure import RESHAPES

# The operators that round to steps, with the position of their result's scale among their inputs.
# Its zero point comes next.
_SCALE_POSITION = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearReduceMean"), 3),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), 3),
}
# Their results are on their first input's steps.
_KEEP_STEPS = (RESHAPES - {"Cast"}) | {
    *("Transpose", "Slice", "Split", "Expand", "Tile", "Concat", "Gather", "Pad", "Resize"),
    *("MaxPool", "Relu", "Clip", "DepthToSpace", "SpaceToDepth"),
}


def quantiser_of(
    name: str, written_by: Mapping[str, NodeProto], short_of: Container[str] = ()
) -> NodeProto | None:
    """The node that rounded this tensor's values, unless one of `short_of` lies between them."""
    while node := written_by.get(name):
        if node.op_type == "DynamicQuantizeLinear":
            return node if name == node.output[0] else None
        if node.op_type in _SCALE_POSITION:
            # Without a scale for its result, QGemm gives floats.
            return node if step_names(node)[0] else None
        if node.op_type not in _KEEP_STEPS or (name != node.output[0] and node.op_type != "Split"):
            break
        if (name := node.input[0]) in short_of:
            break
    return None


def step_names(quantiser: NodeProto) -> tuple[str, str]:
    """The names of the scale and zero point of its result. An omitted one is empty."""
    if quantiser.op_type == "DynamicQuantizeLinear":
        return quantiser.output[1], quantiser.output[2]
    names: list[str] = [*quantiser.input, "", ""]
    position = min(_SCALE_POSITION[quantiser.op_type], len(quantiser.input))
    return names[position], names[position + 1]
