"""The float model as a graph to choose on, and as the ONNX nodes that an export starts from."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from onnx import ModelProto, NodeProto, TensorProto, helper, inliner, version_converter

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.checks import LAST_OPSET
from edgeinfer.generator.frontend.functions import default_opset
from edgeinfer.generator.frontend.halves import widened
from edgeinfer.generator.frontend.order import names_read, needed_in_order, node_name
from edgeinfer.generator.frontend.protos import type_of
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.translator import Scope, Translator
from edgeinfer.generator.graph import Graph, Node, Tensor, drop_dead_nodes
from edgeinfer.generator.onnx_runtime import IR_VERSION
from edgeinfer.generator.passes.fold_into_weights import fold_into_weights
from edgeinfer.generator.passes.fold_padding import fold_padding
from edgeinfer.generator.symbolic import symbols_of, varies
from edgeinfer.generator.verifier import verify

# The first in which a scale may differ by channel.
OPSET = 13


@dataclass(frozen=True)
class FloatSource:
    # The part that is built, at its pinned shapes. Each node has a name of its own.
    model: ModelProto
    # Its graph, with padding, normalisations and biases folded into their layers.
    graph: Graph
    # By their names in `model`. A tensor that is only passed on has several.
    tensors: dict[str, Tensor]


def import_float(
    model: ModelProto,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    whole: Collection[str],
    bounds: Mapping[str, int] | None = None,
) -> FloatSource:
    """Functions are inlined, but for those that hold a node named in `whole`."""
    try:
        model = _upgraded(
            _inlined(_trimmed(widened(model), inputs, outputs), whole), inputs, bounds
        )
        taken: set[str] = set()
        for node in model.graph.node:
            node.name = claim_name(node_name(node), taken)
        nodes, tensors = _translated(model, inputs, bounds)
    except (RuntimeError, version_converter.ConvertError, Refusal) as error:
        raise ModelError(
            f"the model cannot be converted for quantising ({error}). Export it with opset "
            f"{OPSET} or later, and without functions."
        ) from error
    # An output that is an input or a constant has no node, and no part in the choice.
    wanted = {tensors[tensor.name] for tensor in outputs}
    graph = Graph(list(inputs), [t for node in nodes for t in node.outputs if t in wanted], nodes)
    drop_dead_nodes(graph)
    fold_padding(graph)
    fold_into_weights(graph)
    verify(graph, "folding for quantisation")
    return FloatSource(_with_nodes(model, model.graph.node, inputs, outputs), graph, tensors)


def claim_name(name: str, taken: set[str]) -> str:
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    name = next(each for each in names if each not in taken)
    taken.add(name)
    return name


def _with_nodes(
    model: ModelProto,
    nodes: Sequence[NodeProto],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> ModelProto:
    """Another graph, with the opsets and functions of `model`."""
    taken, given = (
        [helper.make_value_info(tensor.name, type_of(tensor)) for tensor in tensors]
        for tensors in (inputs, outputs)
    )
    # Inputs share a size by its name.
    for tensor, value in zip(inputs, taken, strict=True):
        for length, axis in zip(tensor.shape, value.type.tensor_type.shape.dim, strict=True):
            if varies(length):
                axis.dim_param = str(length)
    opsets = {"": default_opset(model.opset_import) or LAST_OPSET}
    opsets |= {o.domain: o.version for o in model.opset_import if o.domain not in ("", "ai.onnx")}
    return ModelProto(
        ir_version=IR_VERSION,
        graph=helper.make_graph(nodes, "quantised", taken, given),
        opset_import=[helper.make_opsetid(*each) for each in opsets.items()],
        functions=model.functions,
    )


def _trimmed(model: ModelProto, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> ModelProto:
    stored = model.graph.initializer
    given = {tensor.name for tensor in inputs} | {tensor.name for tensor in stored}
    wanted = [tensor.name for tensor in outputs]
    nodes = needed_in_order(model.graph.node, given, wanted)
    read = {name for node in nodes for name in names_read(node)}.union(wanted)
    trimmed = _with_nodes(model, nodes, inputs, outputs)
    trimmed.graph.initializer.extend(tensor for tensor in stored if tensor.name in read)
    for node in trimmed.graph.node:
        node.name = node_name(node)
    return trimmed


def _inlined(model: ModelProto, whole: Collection[str]) -> ModelProto:
    """An export cannot reach into a function, so those that are left stay in float."""
    if not model.functions:
        return model
    callers = {name.rsplit("/", cut)[0] for name in whole for cut in range(name.count("/") + 1)}
    left = [(node.domain, node.op_type) for node in model.graph.node if node.name in callers]
    return inliner.inline_selected_functions(model, left, exclude=True)


def _upgraded(
    model: ModelProto, inputs: Sequence[Tensor], bounds: Mapping[str, int] | None
) -> ModelProto:
    opset = model.opset_import[0].version
    if opset >= OPSET:
        return model
    # Without ranks, the converter wraps each Softmax in reshapes, which hides attention.
    _, tensors = _translated(model, inputs, bounds)
    for name in (node.input[0] for node in model.graph.node if node.op_type == "Softmax"):
        open_sizes = [None] * len(tensors[name].shape)
        model.graph.value_info.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, open_sizes)
        )
    upgraded = version_converter.convert_version(model, OPSET)
    # The converter leaves Resize with the defaults of opset 11, which sample elsewhere.
    older = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for node in upgraded.graph.node:
        if node.op_type == "Resize" and opset < 11:
            others = [each for each in node.attribute if each.name not in older]
            del node.attribute[:]
            node.attribute.extend([*others, *map(helper.make_attribute, older, older.values())])
    return upgraded


def _translated(
    model: ModelProto, inputs: Sequence[Tensor], bounds: Mapping[str, int] | None
) -> tuple[list[Node], dict[str, Tensor]]:
    translator, scope = Translator(model, bounds), Scope(ChainMap(), model.opset_import[0].version)
    translator.symbols += symbols_of(*(length for each in inputs for length in each.shape))
    translator.store(scope, model.graph.initializer)
    for tensor in inputs:
        translator.define(scope, tensor.name, tensor)
    for node in model.graph.node:
        translator.translate(node, scope)
    return translator.nodes, {name: tensor for name, tensor in scope.tensors.items() if tensor}
