"""Rewrites a float16 model to compute in float32, between inputs and outputs as declared.

Engines round a float16 model at different places, so the file does not define its results more
closely than this. The importer and the reference both start from the rewritten model.
"""

from collections.abc import Iterable, Iterator

from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from edgeinfer.generator.frontend.order import node_name

_HALF, _FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT
# The attributes that name an element type.
_TYPES = ("to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision")


def widened(model: ModelProto) -> ModelProto:
    """A model in which only Casts read float16 is returned as it is, and rounds where it says."""
    if not _computes_in_half(model):
        return model
    result = ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    stored = {tensor.name for tensor in graph.initializer}
    for index in reversed(range(len(graph.input))):
        if graph.input[index].name in stored:
            del graph.input[index]
    inputs, outputs = _halves(graph.input), _halves(graph.output)
    bodies = list(_bodies(result))
    inner = {name: f"{name} (float32)" for name in (*inputs, *outputs)}
    for body in reversed(bodies):
        if isinstance(body, GraphProto):
            _rename(body, inner, is_main=body is bodies[0])
        _widen(body, is_main=body is bodies[0])
    first = [_cast(name, inner[name], _FLOAT) for name in inputs]
    last = [_cast(inner[name], name, _HALF) for name in outputs if name not in inputs]
    _set_nodes(graph, [*first, *graph.node, *last])
    return result


def _bodies(model: ModelProto) -> Iterator[GraphProto | FunctionProto]:
    """The main graph first, and each before those inside it."""
    pending: list[GraphProto | FunctionProto] = [*model.functions, model.graph]
    while pending:
        yield (body := pending.pop())
        pending += (item.g for node in body.node for item in node.attribute if item.HasField("g"))


def _halves(values: Iterable[ValueInfoProto]) -> list[str]:
    return list(dict.fromkeys(v.name for v in values if v.type.tensor_type.elem_type == _HALF))


def _holds_halves(node: NodeProto) -> bool:
    is_constant = node.op_type in ("Constant", "ConstantOfShape") and len(node.output) == 1
    return is_constant and any(item.t.data_type == _HALF for item in node.attribute)


def _computes_in_half(model: ModelProto) -> bool:
    halves, used = set(_halves(model.graph.input)), set[str]()
    for index, body in enumerate(_bodies(model)):
        if isinstance(body, GraphProto):
            halves.update(each.name for each in body.initializer if each.data_type == _HALF)
            used.update(value.name for value in body.output if index)
        else:
            used.update(body.output)
        for node in body.node:
            if _holds_halves(node) or any(
                a.name in _TYPES and a.i == _HALF for a in node.attribute
            ):
                halves.update(node.output)
            if node.op_type != "Cast":
                used.update(node.input)
    return not halves.isdisjoint(used)


def _rename(graph: GraphProto, names: dict[str, str], is_main: bool) -> None:
    for node in graph.node:
        node.name = node_name(node)
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in (*graph.initializer, *(() if is_main else (*graph.input, *graph.output))):
        value.name = names.get(value.name, value.name)


def _widen(body: GraphProto | FunctionProto, is_main: bool) -> None:
    """Constants stay as they are stored, each with a Cast behind it."""
    nodes = []
    del body.value_info[:]
    if isinstance(body, GraphProto):
        for tensor in (each for each in body.initializer if each.data_type == _HALF):
            nodes.append(_cast(f"{tensor.name} (float16)", tensor.name, _FLOAT))
            tensor.name = nodes[-1].input[0]
        for value in () if is_main else (*body.input, *body.output):
            for declared in (value.type, value.type.sequence_type.elem_type):
                if declared.tensor_type.elem_type == _HALF:
                    declared.tensor_type.elem_type = _FLOAT
    for node in body.node:
        nodes.append(node)
        for item in node.attribute:
            if item.name in _TYPES and item.i == _HALF:
                item.i = _FLOAT
        if _holds_halves(node):
            nodes.append(_cast(f"{node.output[0]} (float16)", node.output[0], _FLOAT))
            node.output[0] = nodes[-1].input[0]
    _set_nodes(body, nodes)


def _cast(source: str, result: str, to: int) -> NodeProto:
    return helper.make_node("Cast", [source], [result], f"{source} to {result}", to=to)


def _set_nodes(body: GraphProto | FunctionProto, nodes: list[NodeProto]) -> None:
    copies = GraphProto(node=nodes)
    del body.node[:]
    body.node.extend(copies.node)
