"""Writes a selection as a QDQ model, by splicing it into the user's own ONNX nodes.

So all that stays in float reaches the reference as the user wrote it, and not as we read it.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.order import names_read, needed_in_order
from edgeinfer.generator.graph import Array, Node, Tensor, is_a
from edgeinfer.generator.ops.linear import bias_of
from edgeinfer.generator.quantise.encodings import corrected_bias, to_integers, weight_scales
from edgeinfer.generator.quantise.float_names import record_float_names
from edgeinfer.generator.quantise.selection import Selection
from edgeinfer.generator.quantise.source import FloatSource, claim_name
from edgeinfer.generator.quantise.units import Unit
from edgeinfer.generator.symbolic import greatest, least, varies


def export_float(source: FloatSource, selection: Selection) -> ModelProto:
    """The model that `export_quantised` rounds."""
    writer = _Writer(source)
    return writer.model(writer.folded_nodes(selection))


def export_quantised(
    source: FloatSource,
    selection: Selection,
    encodings: Mapping[str, ops.Encoding],
    means: Mapping[str, Array],
) -> ModelProto:
    """`encodings` has one for each value of `selection.range_from`, by name.

    A layer's bias is corrected if `means` has those of its input's channels.
    """
    writer = _QuantisingWriter(source, selection, encodings, means)
    model = writer.model(list(writer.quantised_nodes()))
    record_float_names(model, writer.float_names)
    return model


class _Writer:
    def __init__(self, source: FloatSource) -> None:
        self._source = source
        self._taken = {*source.tensors, *(node.name for node in source.model.graph.node)}
        self._constants = {n: t.value for n, t in source.tensors.items() if t.value is not None}

    def _constant(self, name: str, value: Array) -> str:
        name = claim_name(name, self._taken)
        self._constants[name] = value
        return name

    def folded_nodes(self, selection: Selection) -> list[NodeProto]:
        """Copies of the model's nodes, with the graph's layers for those that they stand for."""
        layers = (unit.main for unit in selection.layers)
        folded = {node.output.name: self._layer(node) for node in layers if self._is_whole(node)}
        nodes = [
            next((folded[name] for name in node.output if name in folded), node)
            for node in self._source.model.graph.node
            if not self._constants.keys() >= set(filter(None, node.output))
        ]
        return [NodeProto.FromString(node.SerializeToString()) for node in self._needed(nodes)]

    def _is_whole(self, layer: Node) -> bool:
        """Whether one Conv or Gemm can say it. Any other is folded when the export is imported."""
        x, weights, *_ = layer.operands
        is_named = all(self._source.tensors.get(t.name) is t for t in (x, layer.output))
        is_transposed = layer.origins[0].op_type == "ConvTranspose"
        pads_vary = is_a(layer, ops.Conv) and varies(*layer.op.window.pads)
        return is_named and len(x.shape) == len(weights.shape) and not (is_transposed or pads_vary)

    def _layer(self, layer: Node) -> NodeProto:
        inputs = [
            layer.input(0).name,
            self._constant(f"{layer.name}.weights", layer.input(1).data),
            self._constant(f"{layer.name}.bias", bias_of(layer)),
        ]
        if not is_a(layer, ops.Conv):
            return helper.make_node("Gemm", inputs, [layer.output.name], layer.name, transB=1)
        window = layer.op.window
        return helper.make_node(
            "Conv",
            inputs,
            [layer.output.name],
            layer.name,
            group=layer.op.groups,
            kernel_shape=window.kernel,
            strides=window.strides,
            dilations=window.dilations,
            pads=[*window.pads, *_pads_after(layer)],
        )

    def _needed(self, nodes: list[NodeProto]) -> list[NodeProto]:
        graph = self._source.model.graph
        given = {*self._constants, *(value.name for value in graph.input)}
        return needed_in_order(nodes, given, [value.name for value in graph.output])

    def model(self, nodes: list[NodeProto]) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(self._source.model)
        graph = model.graph
        del graph.node[:]
        graph.node.extend(self._needed(nodes))
        read = {name for node in graph.node for name in names_read(node)}
        read.update(value.name for value in graph.output)
        for name in sorted(read & self._constants.keys()):
            graph.initializer.append(numpy_helper.from_array(self._constants[name], name))
        return model


def _pads_after(conv: Node[ops.Conv]) -> Iterator[int]:
    """Of those that give the result's size, the nearest to the padding before."""
    window = conv.op.window
    for axis, before in enumerate(window.pads):
        reach = (conv.output.shape[2 + axis] - 1) * window.strides[axis]
        reach += (window.kernel[axis] - 1) * window.dilations[axis] + 1
        needed = reach - before - conv.input(0).shape[2 + axis]
        yield min(max(before, greatest(needed)), least(needed) + window.strides[axis] - 1)


class _QuantisingWriter(_Writer):
    def __init__(
        self,
        source: FloatSource,
        selection: Selection,
        encodings: Mapping[str, ops.Encoding],
        means: Mapping[str, Array],
    ) -> None:
        super().__init__(source)
        self._means = means
        self.float_names: dict[str, str] = {}
        self._selection = selection
        self._encodings = encodings
        # The passes know two tensors to have one encoding by their sharing these constants.
        self._parameters = {
            name: [
                self._constant(f"{name}_scale", np.asarray(encoding.scale)),
                self._constant(f"{name}_zero_point", np.array(encoding.zero_point, encoding.dtype)),
            ]
            for name, encoding in encodings.items()
        }
        self._dequantised: dict[Tensor | None, str] = {}

    def quantised_nodes(self) -> Iterator[NodeProto]:
        selection, tensors = self._selection, self._source.tensors
        readers = {origin.name for unit in selection.units for origin in unit.origins}
        layers = {unit.main.name: unit for unit in selection.layers}
        rounded = {tensor.name: tensor for tensor in selection.range_from}
        for value in self._source.model.graph.input:
            if value.name in rounded:
                yield from self._rounding(rounded[value.name], value.name, None)
        for node in self.folded_nodes(selection):
            if node.name in readers:
                node.input[:] = [self._dequantised.get(tensors.get(n), n) for n in node.input]
            if layer := layers.get(node.name):
                encoding = self._encodings[selection.range_from[layer.inputs[0]].name]
                yield from self._integer_weights(node, float(encoding.scale), layer)
            yield node
            for index, name in enumerate(node.output):
                if name in rounded and rounded[name] in selection.floats:
                    yield from self._rounding(rounded[name], name, None)
                elif name in rounded:
                    # The rounded values take over its name, and with that all its readers.
                    node.output[index] = self._added(name, "unrounded")
                    yield from self._rounding(rounded[name], node.output[index], name)

    def _rounding(self, tensor: Tensor, exact: str, result: str | None) -> Iterator[NodeProto]:
        parameters = self._parameters[self._selection.range_from[tensor].name]
        quantised = self._added(tensor.name, "quantized")
        result = self._dequantised[tensor] = result or self._added(tensor.name, "dequantized")
        yield self._conversion("QuantizeLinear", tensor.name, [exact, *parameters], quantised)
        yield self._conversion("DequantizeLinear", tensor.name, [quantised, *parameters], result)

    def _added(self, float_name: str, suffix: str) -> str:
        name = claim_name(f"{float_name}_{suffix}", self._taken)
        self.float_names[name] = float_name
        return name

    def _integer_weights(
        self, layer: NodeProto, input_scale: float, unit: Unit
    ) -> Iterator[NodeProto]:
        weights, bias = (self._constants.get(name) for name in [*layer.input[1:], ""][:2])
        assert weights is not None
        axis = _channel_axis(layer, weights.ndim)
        if bias is not None and bias.shape != (weights.shape[axis],):
            bias = None
        scales = weight_scales(weights, axis, bias, input_scale)
        integers = to_integers(weights, scales, axis, np.int8)
        yield self._stored(layer, 1, integers, scales, axis)
        if bias is not None:
            steps = scales * np.float32(input_scale)
            if (means := self._means.get(unit.inputs[0].name)) is not None and _is_plain(layer):
                errors = (integers.T * scales).T - weights
                errors *= _shares_inside(unit.main).reshape(weights.shape[2:])
                bias = corrected_bias(bias, errors, means, steps)
            integers = to_integers(bias.astype(np.float64), steps, 0, np.int32)
            yield self._stored(layer, 2, integers, steps, 0)

    def _stored(
        self, layer: NodeProto, index: int, integers: Array, scales: Array, axis: int
    ) -> NodeProto:
        """Makes the layer read its input at `index` from these integers."""
        name = layer.input[index]
        inputs = [
            self._constant(f"{name}_quantized", integers),
            self._constant(f"{name}_scale", scales),
            self._constant(f"{name}_zero_point", np.zeros(len(scales), integers.dtype)),
        ]
        layer.input[index] = claim_name(f"{name}_dequantized", self._taken)
        node = self._conversion("DequantizeLinear", name, inputs, layer.input[index])
        node.attribute.append(helper.make_attribute("axis", axis))
        return node

    def _conversion(self, op_type: str, of: str, inputs: list[str], output: str) -> NodeProto:
        name = claim_name(f"{of}_{op_type}", self._taken)
        return helper.make_node(op_type, inputs, [output], name)


def _is_plain(layer: NodeProto) -> bool:
    """Whether its weights are by output and then input channel, and nothing scales its terms."""
    attributes = [(each.name, each.i) for each in layer.attribute]
    return layer.op_type == "Conv" or (layer.op_type == "Gemm" and attributes == [("transB", 1)])


def _shares_inside(layer: Node) -> Array:
    """For each tap of a window: the share of its places that are not padding."""
    if not is_a(layer, ops.Conv):
        return np.ones(())
    window, shares = layer.op.window, []
    for axis, taps in enumerate(window.kernel):
        sizes = (layer.input(0).shape[2 + axis], layer.output.shape[2 + axis], window.pads[axis])
        length, count, padding = map(greatest, sizes)
        starts = np.arange(count) * window.strides[axis] - padding
        places = starts[:, None] + np.arange(taps) * window.dilations[axis]
        shares.append(((places >= 0) & (places < length)).sum(axis=0) / max(1, count))
    return np.outer(shares[0], shares[1])


def _channel_axis(layer: NodeProto, rank: int) -> int:
    """That of the output channels, in the layer's weights."""
    if layer.op_type == "Conv" or any(a.name == "transB" and a.i for a in layer.attribute):
        return 0
    return 1 if layer.op_type == "ConvTranspose" else rank - 1
