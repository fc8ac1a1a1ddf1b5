"""Merges padding, normalisations and biases into the layers that they belong to.

Left apart, each would need a rounding of its own, or break a chain of integer layers.
"""

import numpy as np
from onnx import NodeProto

from edgeinfer.checking.calibration.draft import Draft, attributes_of, set_attributes
from edgeinfer.generator.graph import FLOAT, Array

Affine = tuple[Array | float, Array | float]


def merge_into_layers(draft: Draft) -> None:
    _skip_identities(draft)
    for node in draft.nodes:
        if node.op_type == "Sum" and len(node.input) == 2:
            node.op_type = "Add"
    readers = draft.sole_readers()
    merged = [
        node
        for node in draft.nodes
        if node.op_type == "Pad" and _merge_padding(draft, node, readers.get(node.output[0]))
    ]
    for node in draft.nodes:
        if is_layer(draft, node):
            merged += _merge_followers(draft, node, readers)
    draft.remove(merged)


def is_layer(draft: Draft, node: NodeProto) -> bool:
    """Whether this is a product with constant weights, and at most a bias for each channel."""
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or node.domain:
        return False
    if draft.data_inputs(node) != node.input[:1] or node.input[0] in node.input[1:]:
        return False
    _, weights, *bias = (draft.tensors[name] for name in node.input if name)
    if node.op_type.startswith("Conv"):
        # In groups, no one axis of a transposed convolution's weights is the output channel.
        has_channel_axis = node.op_type == "Conv" or attributes_of(node).get("group", 1) == 1
        return has_channel_axis and len(weights.shape) <= 4 and weights.size > 0
    is_by_channel = all(each.shape[:-1] in ((), (1,)) for each in bias)
    return len(weights.shape) == 2 and weights.size > 0 and is_by_channel


def _skip_identities(draft: Draft) -> None:
    # A branch or a body reads by name, out of reach here.
    nesting = (node for node in draft.nodes if node.op_type in ("If", "Loop"))
    pinned = draft.outputs.union(*map(draft.data_inputs, nesting))
    same: dict[str, str] = {}
    skipped = []
    for node in draft.nodes:
        node.input[:] = [same.get(name, name) for name in node.input]
        if _is_idle(draft, node) and node.output[0] not in pinned:
            same[node.output[0]] = node.input[0]
            skipped.append(node)
    draft.remove(skipped)


def _is_idle(draft: Draft, node: NodeProto) -> bool:
    """A U-Net pads by nothing where its sizes are even, and exporters cast floats to float."""
    if node.domain:
        return False
    if node.op_type == "Pad":
        amounts = draft.constant(node.input[1])
        return amounts is not None and not amounts.any()
    if node.op_type == "Cast":
        return draft.tensors[node.input[0]].dtype == draft.tensors[node.output[0]].dtype
    return node.op_type in ("Identity", "Dropout") and not any(node.output[1:])


def _merge_padding(draft: Draft, pad: NodeProto, conv: NodeProto | None) -> bool:
    if conv is None or conv.op_type != "Conv" or not is_layer(draft, conv):
        return False
    attributes = attributes_of(conv)
    _, amounts, fill, axes = (*pad.input, "", "")[:4]
    pads, value = draft.constant(amounts), draft.constant(fill) if fill else np.zeros(())
    if pads is None or value is None or value.any() or axes:
        return False
    pads = pads.reshape(2, -1)
    if (
        attributes_of(pad).get("mode", "constant") != "constant"
        or attributes.pop("auto_pad", "VALID").startswith("SAME")
        or pads[:, :2].any()
        or pads.min() < 0
    ):
        return False
    total = pads[:, 2:].ravel() + attributes.get("pads", 0)
    set_attributes(conv, attributes | {"pads": total.tolist()})
    conv.input[0] = pad.input[0]
    return True


def _merge_followers(
    draft: Draft, layer: NodeProto, readers: dict[str, NodeProto]
) -> list[NodeProto]:
    """Also gives the layer constants of its own: a shared bias would need two scales."""
    rank = len(draft.tensors[layer.input[0]].shape)
    if layer.op_type == "MatMul" and rank != 2:
        weights = draft.tensors[layer.input[1]].data
        layer.input[1] = draft.add_constant(f"{layer.name}.weights", weights)
        return []
    weights, shift = _weights_and_bias(draft, layer)
    scale, merged = np.ones_like(shift), []
    while (reader := readers.get(layer.output[0])) and (step := _affine(draft, layer, reader)):
        scale, shift = scale * step[0], shift * step[0] + step[1]
        layer.output[0] = reader.output[0]
        merged.append(reader)
        if reader.name in draft.kept:
            draft.kept.add(layer.name)
    weights = (weights.T * scale).T.astype(FLOAT)
    if layer.op_type == "ConvTranspose":
        weights = weights.swapaxes(0, 1)
    layer.input[1:] = [
        draft.add_constant(f"{layer.name}.weights", weights),
        draft.add_constant(f"{layer.name}.bias", shift.astype(FLOAT)),
    ]
    if not layer.op_type.startswith("Conv"):
        layer.op_type = "Gemm"
        set_attributes(layer, {"transA": attributes_of(layer).get("transA", 0), "transB": 1})
    return merged


def _weights_and_bias(draft: Draft, layer: NodeProto) -> tuple[Array, Array]:
    """With the output channel first."""
    attributes = attributes_of(layer)
    _, weights, *given = (draft.tensors[name] for name in layer.input if name)
    values = weights.data
    if layer.op_type == "ConvTranspose":
        values = values.swapaxes(0, 1)
    elif layer.op_type != "Conv":
        values = (values if attributes.get("transB") else values.T) * attributes.get("alpha", 1.0)
    bias = np.zeros(len(values))
    if given:
        bias += given[0].data.ravel() * attributes.get("beta", 1.0)
    return values, bias


def _affine(draft: Draft, layer: NodeProto, reader: NodeProto) -> Affine | None:
    """The factor and the addend, if `reader` applies no more than those to each channel."""
    name = layer.output[0]
    shape, is_first = draft.tensors[name].shape, reader.input[:1] == [name]
    constants = [draft.tensors[each].value for each in reader.input if each and each != name]
    others = [value.astype(np.float64) for value in constants if value is not None]
    if len(others) != len(reader.input) - 1 or not all(np.isfinite(v).all() for v in others):
        return None
    if reader.op_type == "BatchNormalization" and is_first and not any(reader.output[1:]):
        gain, offset, mean, variance = others
        attributes = attributes_of(reader)
        factor = gain / np.sqrt(variance + attributes.get("epsilon", 1e-5))
        return None if attributes.get("training_mode") else (factor, offset - mean * factor)
    if reader.op_type not in ("Add", "Sub", "Mul", "Div"):
        return None
    (other,) = others
    lengths = enumerate(other.shape, len(shape) - other.ndim)
    if draft.tensors[reader.output[0]].shape != shape or any(n != 1 != axis for axis, n in lengths):
        return None
    values = other.ravel()
    if reader.op_type == "Div":
        return (1 / values, 0.0) if is_first and values.all() else None
    if reader.op_type == "Sub":
        return (1.0, -values) if is_first else (-1.0, values)
    return (1.0, values) if reader.op_type == "Add" else (values, 0.0)
