"""A TFLite file's outline in ONNX's words, which is what the rules of parity ask about.

It tells how an output was put together, where values were rounded and to what steps, and what
reads an input. It has no weights, and no expected value comes from it.
"""

from contextlib import suppress

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.constants import value_of
from edgeinfer.generator.frontend.tflite.model import FileOperator, TfliteModel
from edgeinfer.generator.frontend.tflite.outline import outline_of

# Each gives values of its first input, bit for bit.
_MOVES = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), "Reshape"),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), "Split"),
    **dict.fromkeys(("GATHER", "GATHER_ND", "EMBEDDING_LOOKUP"), "Gather"),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "REVERSE_V2", "PACK"), "Slice"),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "SPACE_TO_BATCH_ND"), "Pad"),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "BATCH_TO_SPACE_ND"), "DepthToSpace"),
    **dict.fromkeys(("TILE", "BROADCAST_TO", "RESIZE_NEAREST_NEIGHBOR"), "Tile"),
    "CONCATENATION": "Concat",
    "TRANSPOSE": "Transpose",
    "TOPK_V2": "TopK",
}
_OTHERS = {
    **{name: name.title() for name in ("ADD", "SUB", "MUL", "DIV", "CAST", "LOG", "POW", "SQRT")},
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), "Div"),
    "RSQRT": "Sqrt",
    "ARG_MAX": "ArgMax",
    "ARG_MIN": "ArgMin",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MAX_POOL_2D": "MaxPool",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "RELU": "Relu",
    "RELU6": "Clip",
}
_DATA_SECOND = ("SPLIT", "EMBEDDING_LOOKUP")


def outline_model(model: TfliteModel) -> ModelProto:
    outline = ModelProto()
    graph = outline.graph
    graph.input.extend(ValueInfoProto(name=name) for name in model.inputs)
    graph.output.extend(ValueInfoProto(name=name) for name in model.outputs)
    graph.initializer.extend(
        TensorProto(name=name, dims=tensor.shape)
        for name, tensor in model.tensors.items()
        if tensor.data is not None
    )
    for operator in model.operators.values():
        node = outline_of(operator)
        # An operator past a cut may be anything at all.
        with suppress(Refusal, AttributeError, IndexError, ValueError):
            if _rounds(operator):
                graph.initializer.extend(_make_quantiser(node, operator))
            else:
                _translate(node, operator)
        graph.node.append(node)
    return outline


def _rounds(operator: FileOperator) -> bool:
    result = operator.outputs[0]
    if operator.type == "CONCATENATION":
        return not all(part.is_encoded_like(result) for part in operator.inputs if part)
    return result.is_quantised and operator.type not in _MOVES


def _make_quantiser(node: NodeProto, operator: FileOperator) -> list[TensorProto]:
    result = operator.outputs[0]
    steps = [
        numpy_helper.from_array(result.scales[:1], f"{result.name} (scale)"),
        numpy_helper.from_array(result.zero_points[:1], f"{result.name} (zero point)"),
    ]
    node.op_type = "QuantizeLinear"
    node.input[:] = [node.input[0], *(each.name for each in steps), *node.input[1:]]
    return steps


def _translate(node: NodeProto, operator: FileOperator) -> None:
    kind, attributes = operator.type, {}
    if kind in ("CONCATENATION", "GATHER"):
        attributes["axis"] = getattr(operator.table.builtinOptions, "axis", 0)
    elif kind in ("TRANSPOSE", "ARG_MAX", "ARG_MIN"):
        second = operator.inputs[1]
        if second is None or second.data is None:
            return
        values = value_of(second).ravel().tolist()
        attributes = {"perm": values} if kind == "TRANSPOSE" else {"axis": values[0]}
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    node.op_type = (_MOVES | _OTHERS).get(kind, kind)
    if kind in _DATA_SECOND:
        node.input.reverse()
