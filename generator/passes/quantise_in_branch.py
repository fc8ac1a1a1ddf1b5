"""Moves a dynamic quantisation into the one branch that reads it.

A merged decoder quantises the encoder's whole result before its If, on each call, and only the
first call's branch has a use for that.
"""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, is_a


def quantise_in_branch(graph: Graph) -> None:
    links = Links(graph)
    for node in [node for node in graph.nodes if is_a(node, ops.DynamicQuantize)]:
        readers = {reader for tensor in node.outputs for reader in links.readers[tensor]}
        choice = readers.pop() if len(readers) == 1 else None
        if is_a(choice, ops.If) and links.outputs.isdisjoint(node.outputs) and _move(node, choice):
            graph.nodes.remove(node)


def _move(node: Node, choice: Node[ops.If]) -> bool:
    x, given = node.input(0), choice.inputs[1:]
    results = {
        place: tensor for place, tensor in enumerate(given) if tensor and tensor in node.outputs
    }
    users = [
        branch
        for branch in choice.op.branches
        if any(branch.inputs[place] in step.inputs for step in branch.nodes for place in results)
    ]
    if len(users) != 1:
        return False
    (user,) = users
    own = {user.inputs[place]: tensor for place, tensor in results.items()}
    for step in user.nodes:
        step.inputs = [tensor and own.get(tensor, tensor) for tensor in step.inputs]
    kept = [place for place in range(len(given)) if place not in results]
    choice.inputs = [choice.inputs[0], *(given[place] for place in kept), x]
    for branch in choice.op.branches:
        branch.inputs = [*(branch.inputs[place] for place in kept), replace(x, in_model=False)]
    user.nodes.insert(0, replace(node, inputs=[user.inputs[-1]]))
    return True
