"""ONNX nodes that ONNX Runtime does not compute as the specification says.

The readers follow the specification, and warn. Constants and parity must agree with them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import ModelProto, NodeProto, helper, numpy_helper

from edgeinfer.generator.graph import Array, Shape

# By operator, the position of its weights if it has any.
_WINDOWS: dict[str, int | None] = {
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool")),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose"), 1),
    "QLinearConv": 3,
}


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def may_be_disputed(model: ModelProto) -> bool:
    """Whether ONNX Runtime might run the model and not follow the specification."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    stored = {each.name: each for each in model.graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}

    def may_keep_its_size(resize: NodeProto) -> bool:
        name = resize.input[2] if len(resize.input) > 2 else ""
        if name in stored and stored[name].data_type:
            scales = numpy_helper.to_array(stored[name])
            return bool(((scales > 1) & (scales < 2)).any())
        return bool(name)

    return any(
        # A function may take its attributes from its caller.
        any(each.ref_attr_name for each in node.attribute)
        or _may_dispute_padding(node)
        or (node.op_type == "Resize" and (_crops(node) or may_keep_its_size(node)))
        for node in nodes
        if node.op_type in (*_WINDOWS, "Resize")
    )


def is_wrongly_copied(node: NodeProto, inputs: Mapping[str, Array], result: Array) -> bool:
    """Whether this is a Resize of which ONNX Runtime, to get `result`, skipped a moved axis."""
    if node.op_type != "Resize" or len(node.input) < 3:
        return False
    x, roi, scales = (inputs.get(name) for name in node.input[:3])
    assert x is not None
    if not _crops(node) or roi is None:
        return x.shape == result.shape and scales is not None and bool((scales != 1).any())
    given = attributes_of(node)
    regions = zip(given.get("axes") or range(x.ndim), *roi.reshape(2, -1), strict=True)
    skipped = any(x.shape[i] == result.shape[i] and (a, b) != (0, 1) for i, a, b in regions)
    return skipped and (x.shape == result.shape or given.get("mode", b"nearest") == b"nearest")


def _crops(resize: NodeProto) -> bool:
    return attributes_of(resize).get("coordinate_transformation_mode") == b"tf_crop_and_resize"


def _may_dispute_padding(node: NodeProto) -> bool:
    """As far as the attributes tell: SAME, with dilation or a kernel smaller than its stride."""
    if node.op_type not in _WINDOWS or node.domain not in ("", "ai.onnx"):
        return False
    given = attributes_of(node)
    if not given.get("auto_pad", b"").startswith(b"SAME") or given.get("output_shape"):
        return False
    strides = given.get("strides", ())
    kernel = given.get("kernel_shape") or [1] * len(strides)
    has_gaps = any(k < stride for k, stride in zip(kernel, strides, strict=False))
    return has_gaps or max(given.get("dilations") or [1]) > 1


def with_explicit_padding(node: NodeProto, shapes: Sequence[Shape]) -> NodeProto:
    """Given its inputs' shapes, the node in a form that ONNX Runtime cannot misread."""
    if not _may_dispute_padding(node):
        return node
    given, sizes, weights = attributes_of(node), shapes[0][2:], _WINDOWS[node.op_type]
    kernel = given["kernel_shape"] if weights is None else shapes[weights][2:]
    strides, dilations = (given.get(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    spans = [(k - 1) * dilation + 1 for k, dilation in zip(kernel, dilations, strict=True)]
    is_lower = given.pop("auto_pad") == b"SAME_LOWER"
    if node.op_type == "ConvTranspose":
        extra = given.get("output_padding") or [0] * len(sizes)
        totals = [span + e - s for span, e, s in zip(spans, extra, strides, strict=True)]
        given["output_padding"] = [e + max(-t, 0) for e, t in zip(extra, totals, strict=True)]
    else:
        totals = [span - (n - 1) % s - 1 for span, n, s in zip(spans, sizes, strides, strict=True)]
        given.pop("ceil_mode", None)
    totals = [max(total, 0) for total in totals]
    before = [(total + is_lower) // 2 for total in totals]
    given["pads"] = before + [total - pad for total, pad in zip(totals, before, strict=True)]
    stated = {name: value for name, value in given.items() if value != []}
    return helper.make_node(node.op_type, node.input, node.output, node.name, **stated)
