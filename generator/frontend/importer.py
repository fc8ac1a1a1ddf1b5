"""An ONNX model in, a graph with static shapes and no constant nodes out."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np
import onnx
from google.protobuf.message import Message

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator import ops
from edgeinfer.generator.frontend import checks, protos, readers
from edgeinfer.generator.frontend.folding import infer_outputs
from edgeinfer.generator.frontend.functions import default_opset
from edgeinfer.generator.frontend.inputs import fits, read_inputs
from edgeinfer.generator.frontend.order import names_read, needed_in_order
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.refusals import Refusals
from edgeinfer.generator.frontend.translator import Scope, Translator, check_node_count
from edgeinfer.generator.graph import (
    Graph,
    Node,
    Origin,
    Shape,
    Tensor,
    drop_dead_nodes,
    format_shape,
)
from edgeinfer.generator.limits import MAX_INTERFACE_BYTES, format_bytes

# Remarks, which exporters on Windows write in any encoding.
_UNREAD = (
    *("doc_string", "metadata_props", "producer_name", "producer_version", "value_info"),
    *("GraphProto.name", "ModelProto.domain"),
)


def import_model(
    model: onnx.ModelProto,
    *,
    shapes: Mapping[str, Shape] = MappingProxyType({}),
    cut_at: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Graph:
    """`shapes` pins inputs; the tensors named in `cut_at` replace the model's outputs."""
    readers.load_all()
    check_node_count(len(model.graph.node))
    _check_text(model)
    if model.graph.sparse_initializer:
        raise ModelError("the model has sparse weights. Export it with dense ones.")
    scope = Scope(ChainMap(), _opset(model))
    wanted = _output_names(model.graph, cut_at)
    inputs = read_inputs(model.graph, shapes, progress)
    _check_interface("inputs", inputs)
    given = {tensor.name for tensor in inputs} | {tensor.name for tensor in model.graph.initializer}
    nodes = needed_in_order(model.graph.node, given, wanted)

    translator = Translator(model)
    used = {name for node in nodes for name in names_read(node)}.union(wanted)
    translator.store(scope, (tensor for tensor in model.graph.initializer if tensor.name in used))
    for tensor in inputs:
        empty = None if tensor.size else np.zeros(tensor.shape, tensor.dtype)
        known = tensor if empty is None else Tensor.constant(tensor.name, empty)
        translator.define(scope, tensor.name, known)
    if refusals := _translate_all(translator, nodes, scope):
        raise ModelError(refusals.message(scope.tensors, inputs, wanted))

    graph = Graph(inputs, [], translator.nodes, translator.warnings)
    for name in wanted:
        _add_output(graph, name, scope.tensors[name])
    drop_dead_nodes(graph)
    _check_interface("outputs", graph.outputs)
    if not cut_at:
        _check_declared_outputs(model.graph, graph, progress)
    return graph


def _opset(model: onnx.ModelProto) -> int:
    opset = default_opset(model.opset_import)
    if opset is None:
        # A model may use the standard operators only inside its functions.
        return checks.LAST_OPSET
    if not checks.FIRST_OPSET <= opset <= checks.LAST_OPSET:
        raise ModelError(
            f"the model uses opset {opset}, and opsets {checks.FIRST_OPSET} to {checks.LAST_OPSET} "
            "are supported. Export it with one of those, or convert it with onnx.version_converter."
        )
    return opset


def _check_text(message: Message) -> None:
    """Protocol Buffers hands over a string that is not UTF-8 as bytes."""
    for field in message.DESCRIPTOR.fields:
        holds_text = field.type in (field.TYPE_STRING, field.TYPE_MESSAGE)
        if not holds_text or field.full_name.endswith(_UNREAD):
            continue
        value = getattr(message, field.name)
        if isinstance(value, Message) and not message.HasField(field.name):
            continue
        for item in [value] if isinstance(value, str | bytes | Message) else value:
            if isinstance(item, Message):
                _check_text(item)
            elif isinstance(item, bytes):
                raise ModelError(
                    f"the name {item!r} is not UTF-8. The model is damaged: export it again."
                )


def _output_names(graph: onnx.GraphProto, cut_at: Sequence[str]) -> list[str]:
    known = {name for node in graph.node for name in node.output if name}
    known.update(value.name for value in graph.input)
    for name in cut_at:
        if name not in known:
            written = [node.output[0] for node in graph.node if node.name == name and node.output]
            hint = (
                f" That is a node; it writes {written[0]!r}."
                if written
                else did_you_mean(name, known)
            )
            raise UsageError(f"--cut-at names {name!r}, and the model has no such tensor.{hint}")
    names = list(dict.fromkeys(cut_at or [value.name for value in graph.output]))
    if not names:
        raise ModelError("the model has no outputs. Export it again, or name some with --cut-at.")
    return names


def _translate_all(translator: Translator, nodes: list[onnx.NodeProto], scope: Scope) -> Refusals:
    """Carries on past a refusal, as far as shapes are known, so that one run reports them all."""
    refusals = Refusals()
    # Tensors of unknown shape that would be folded away if the nodes before them could be built.
    would_fold: set[str] = set()

    def is_constant(name: str) -> bool:
        tensor = scope.tensors.get(name)
        return name in would_fold or (tensor is not None and tensor.value is not None)

    for node in nodes:
        refusals.follow(node)
        read = names_read(node)
        try:
            if all(name in scope.tensors for name in read):
                translator.translate(node, scope)
            elif node.op_type in ("Shape", "Size") or all(map(is_constant, read)):
                would_fold.update(node.output)
            elif reason := translator.unsupported(node, scope.opset):
                raise Refusal(reason)
        except Refusal as refusal:
            refusals.add(node, str(refusal))
            if read and all(map(is_constant, read)):
                would_fold.update(node.output)
            elif read and all(name in scope.tensors for name in read):
                _stand_in(translator, node, scope)
    return refusals


def _stand_in(translator: Translator, node: onnx.NodeProto, scope: Scope) -> None:
    """Define a refused node's outputs where ONNX knows their shapes and they could be held."""
    try:
        if schema := checks.find_schema(node, scope.opset):
            inputs = [scope.tensors.get(name) for name in node.input]
            for tensor in filter(None, infer_outputs(node, schema, inputs)):
                protos.check_size(tensor.shape, tensor.dtype)
                checks.check_runtime_tensor(tensor)
                translator.define(scope, tensor.name, tensor)
    except Refusal:
        pass


def _add_output(graph: Graph, name: str, tensor: Tensor | None) -> None:
    """Every output is a tensor of its own that a node writes, even a constant or an input."""
    assert tensor is not None
    try:
        checks.check_runtime_tensor(tensor)
    except Refusal as refusal:
        raise ModelError(f"output {name!r}: {refusal}") from None
    if tensor.name != name or tensor.value is not None or tensor in graph.inputs:
        # An input that is an output too keeps its name to itself.
        in_model = all(name != each.name for each in graph.inputs)
        original, tensor = tensor, Tensor(name, tensor.shape, tensor.dtype, in_model=in_model)
        graph.nodes.append(Node(ops.Reshape(), [original], [tensor], (Origin(name, "Identity"),)))
    graph.outputs.append(tensor)


def _check_interface(side: str, tensors: Sequence[Tensor]) -> None:
    if (total := sum(tensor.nbytes for tensor in tensors)) > MAX_INTERFACE_BYTES:
        raise ModelError(
            f"the model's {side} take {format_bytes(total)} together, over the limit of "
            f"{format_bytes(MAX_INTERFACE_BYTES)}. Use a smaller --shape."
        )


def _check_declared_outputs(declared: onnx.GraphProto, graph: Graph, progress: Progress) -> None:
    # Exporters leave traced sizes on the outputs of models with open inputs, and ONNX's own
    # inference gets some ceil_mode pools wrong: neither is the model's fault.
    input_types = {value.name: value.type for value in declared.input}
    excused = any(protos.declared_sizes(input_types[t.name]) != t.shape for t in graph.inputs)
    excused |= any(a.name == "ceil_mode" and a.i for node in declared.node for a in node.attribute)
    types = {value.name: value.type for value in declared.output}
    writers = {tensor: node for node in graph.nodes for tensor in node.outputs}
    for tensor in graph.outputs:
        origin = writers[tensor].origins[0]
        where = f"{origin.name!r} ({origin.op_type}): expected output {tensor.name!r} as"
        way_out = "Export the model again, or name its outputs with --cut-at to accept them."
        element = types[tensor.name].tensor_type.elem_type
        if element and element != protos.type_of(tensor).tensor_type.elem_type:
            raise ModelError(
                f"{where} ONNX element type {element}, which the model declares, "
                f"got {tensor.dtype}. {way_out}"
            )
        sizes = protos.declared_sizes(types[tensor.name])
        if sizes is not None and not fits(tensor.shape, sizes):
            mismatch = (
                f"{where} {protos.format_sizes(sizes)}, which the model declares, "
                f"got {format_shape(tensor.shape)}."
            )
            if not excused:
                raise ModelError(f"{mismatch} {way_out}")
            progress.warn(f"{mismatch} The bundle has the computed shape.")
