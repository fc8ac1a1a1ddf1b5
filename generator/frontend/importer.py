"""An ONNX model in, a graph with bounded shapes and no constant nodes out."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import onnx
from google.protobuf.message import Message

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator import ops
from edgeinfer.generator.frontend import checks, protos, readers
from edgeinfer.generator.frontend.functions import default_opset
from edgeinfer.generator.frontend.halves import widened
from edgeinfer.generator.frontend.inputs import (
    Pin,
    Sizes,
    as_shape,
    fits,
    input_types,
    is_open,
    settled_sizes,
)
from edgeinfer.generator.frontend.open_sizes import ShapeSearch, shape_flags
from edgeinfer.generator.frontend.order import names_read, needed_in_order, node_name
from edgeinfer.generator.frontend.reading import Reading
from edgeinfer.generator.frontend.state import check_state, state_names, with_kept_sizes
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
from edgeinfer.generator.symbolic import at_most, greatest

_MOST_INPUTS_SHOWN = 6
# Remarks, which exporters on Windows write in any encoding.
_UNREAD = (
    *("doc_string", "metadata_props", "producer_name", "producer_version", "value_info"),
    *("GraphProto.name", "ModelProto.domain"),
)


def import_model(
    model: onnx.ModelProto,
    *,
    shapes: Mapping[str, Pin] = MappingProxyType({}),
    bounds: Mapping[str, int] = MappingProxyType({}),
    cut_at: Sequence[str] = (),
    state: Mapping[str, str] = MappingProxyType({}),
    progress: Progress = SILENT,
) -> Graph:
    """`shapes` pins inputs; the tensors named in `cut_at` replace the model's outputs.

    `state` has the patterns of --state, each input's by its output's.
    """
    readers.load_all()
    check_node_count(len(model.graph.node))
    _check_text(model)
    if model.graph.sparse_initializer:
        raise ModelError("the model has sparse weights. Export it with dense ones.")
    model = widened(model)
    wanted = output_names(model.graph, cut_at)
    opset, sizes = _opset(model), settled_sizes(model.graph, shapes, progress)
    outputs = list(dict.fromkeys([*wanted, *(value.name for value in model.graph.output)]))
    kept = state_names(state, outputs, sizes)
    wanted = list(dict.fromkeys([*wanted, *kept.values()]))
    if len(wanted) == len(kept):
        raise UsageError("--state takes every output, which leaves the model no result.")
    sizes = with_kept_sizes(sizes, kept)
    stored = model.graph.initializer
    nodes = needed_in_order(model.graph.node, {*sizes, *(each.name for each in stored)}, wanted)
    used = {name for node in nodes for name in names_read(node)}.union(wanted)
    weights = Scope(ChainMap(), opset)
    Translator(model).store(weights, (tensor for tensor in stored if tensor.name in used))

    def reading(shapes: Mapping[str, Shape]) -> Reading:
        return Reading(model, nodes, weights, shapes, bounds)

    if any(map(is_open, sizes.values())):
        raise ModelError(_ask_for_shapes(model, sizes, reading, wanted))
    read = reading({name: as_shape(shape) for name, shape in sizes.items()})
    check_interface("inputs", read.inputs)
    refusals = read.translate_all(wanted)
    for name in bounds.keys() - read.translator.data_sizes.used_bounds:
        known = [node_name(node) for node in nodes]
        if not refusals or name not in known:
            hint = "" if name in known else did_you_mean(name, known)
            raise UsageError(f"--bound names {name!r}: no such node takes a size from data.{hint}")
    if refusals:
        raise ModelError(refusals.message(read.scope.tensors, read.inputs, wanted))

    graph = Graph(read.inputs, [], read.translator.nodes, read.translator.warnings)
    for name in wanted:
        _add_output(graph, name, read.scope.tensors[name])
    for tensor in (each for each in graph.inputs if each.name in kept):
        graph.state[tensor] = graph.outputs[wanted.index(kept[tensor.name])]
        check_state(tensor, graph.state[tensor])
    drop_dead_nodes(graph)
    check_interface("outputs", graph.outputs)
    if not cut_at:
        _check_declared_outputs(model.graph, graph)
    return graph


def _ask_for_shapes(
    model: onnx.ModelProto,
    sizes: Mapping[str, Sizes],
    reading: Callable[[Mapping[str, Shape]], Reading],
    wanted: Sequence[str],
) -> str:
    """With whatever else would stand in the way once they are given."""
    lines = ["Each axis needs a size, or a range such as 1..256. These inputs have open sizes:"]
    types, unpinned = input_types(model.graph), [name for name in sizes if is_open(sizes[name])]
    for name in unpinned[:_MOST_INPUTS_SHOWN]:
        declared = protos.declared_sizes(types[name])
        lines.append(f"  {name!r}: {protos.format_sizes(declared) if declared else 'any shape'}")
    if len(unpinned) > _MOST_INPUTS_SHOWN:
        lines.append(f"  and {len(unpinned) - _MOST_INPUTS_SHOWN} more")
    try:
        fixed = {
            name: tuple(size if isinstance(size, str) else greatest(size) for size in shape)
            for name, shape in sizes.items()
        }
        shapes = ShapeSearch(model, fixed).run(lambda shapes: reading(shapes).first_mismatch())
        read = reading(shapes)
        refusals = read.translate_all(wanted)
    except ModelError as error:
        return "\n".join([*lines, f"Pin them with --shape. At usual sizes, {error}"])
    flags = "  " + shape_flags(shapes, sizes)
    if not refusals:
        return "\n".join([*lines, "Pin them to the sizes that you use. These build:", flags])
    rest = refusals.message(read.scope.tensors, read.inputs, wanted)
    return "\n".join([*lines, "Pin them to the sizes that you use. With", flags, rest])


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


def output_names(graph: onnx.GraphProto, cut_at: Sequence[str]) -> list[str]:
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


def _add_output(graph: Graph, name: str, tensor: Tensor | None) -> None:
    """Every output is a tensor of its own that a node writes, even a constant or an input."""
    assert tensor is not None
    if tensor.name != name or tensor.value is not None or tensor in graph.inputs:
        # An input that is an output too keeps its name to itself.
        in_model = all(name != each.name for each in graph.inputs)
        original, tensor = tensor, Tensor(name, tensor.shape, tensor.dtype, in_model=in_model)
        graph.nodes.append(Node(ops.Reshape(), [original], [tensor], (Origin(name, "Identity"),)))
    graph.outputs.append(tensor)


def check_interface(side: str, tensors: Sequence[Tensor]) -> None:
    if (total := sum(tensor.nbytes for tensor in tensors)) > MAX_INTERFACE_BYTES:
        raise ModelError(
            f"the model's {side} take {format_bytes(total)} together, over the limit of "
            f"{format_bytes(MAX_INTERFACE_BYTES)}. Use a smaller --shape."
        )


def _check_declared_outputs(declared: onnx.GraphProto, graph: Graph) -> None:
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
        if sizes is not None and not fits(at_most(tensor.shape), sizes):
            # Exporters leave traced sizes behind, and so do edits to a model.
            graph.warnings.append(
                f"{where} {protos.format_sizes(sizes)}, which the model declares, "
                f"got {format_shape(tensor.shape)}. The bundle has the computed shape."
            )
