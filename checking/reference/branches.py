"""Puts the branches that some inputs take in the place of their Ifs.

Their tensors then have the names that the generator gives them, and can be compared too.
"""

from collections.abc import Container, Mapping

from onnx import GraphProto, ModelProto, NodeProto, helper

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.structure import nodes_for
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Array


def inline_branches(
    model: ModelProto, feeds: Mapping[str, Array], outputs: list[str], kept: Container[str] = ()
) -> None:
    """Changes `model`, as far as `outputs` need it. The Ifs named in `kept` stay."""
    graph = model.graph
    while True:
        needed = nodes_for(graph, outputs)
        node = next((n for n in needed if n.op_type == "If" and node_name(n) not in kept), None)
        if node is None:
            return
        (condition,) = node.input
        is_then = Oracle(model).evaluate(feeds, [condition])[condition].item()
        wanted = "then_branch" if is_then else "else_branch"
        branch = next(each.g for each in node.attribute if each.name == wanted)
        nodes = list(graph.node)
        place = next(index for index, each in enumerate(nodes) if each.output == node.output)
        nodes[place : place + 1] = _lifted(node, branch, graph)
        graph.initializer.extend(branch.initializer)
        copies = GraphProto(node=nodes)
        del graph.node[:]
        graph.node.extend(copies.node)


def _lifted(caller: NodeProto, branch: GraphProto, outer: GraphProto) -> list[NodeProto]:
    prefix = f"{node_name(caller)}/"
    taken = {name for node in outer.node for name in node.output}
    taken.update(each.name for each in (*outer.input, *outer.initializer))
    own = [name for node in branch.node for name in node.output if name]
    names = {}
    for name in (*own, *(each.name for each in branch.initializer)):
        names[name] = prefix + name
        while names[name] in taken:
            names[name] += "'"
    for node in branch.node:
        node.name = prefix + node_name(node)
    _rename(branch, names)
    pairs = zip(branch.output, caller.output, strict=True)
    return [*branch.node, *(helper.make_node("Identity", [a.name], [b]) for a, b in pairs if b)]


def _rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)
