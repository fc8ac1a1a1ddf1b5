"""Orders the nodes so that each reads what was just written, while that is still in the cache.

Exporters often interleave a model's branches. This follows one until it has to wait for another,
and takes short branches first, since they finish with their input.
"""

from itertools import accumulate, groupby

from edgeinfer.generator.graph import Graph, Links, Node


def follow_branches(graph: Graph) -> None:
    # A node can depend on a branch through its shapes alone, which only the model's order shows.
    if any(node.op.branches for node in graph.nodes):
        return
    links = Links(graph)
    order: list[Node] = []
    # So can it on a node that finds a size, which nothing may therefore pass.
    for _, nodes in groupby(graph.nodes, lambda node: node.op.finds):
        order += _depth_first(list(nodes), links)
    # Taking a branch early can keep its result waiting for long.
    if _peak_bytes(order, links) <= _peak_bytes(graph.nodes, links):
        graph.nodes = order


def _depth_first(nodes: list[Node], links: Links) -> list[Node]:
    own = set(nodes)
    readers = {n: [r for t in n.outputs for r in links.readers[t] if r in own] for n in nodes}
    steps_left: dict[Node, int] = {}
    for node in reversed(nodes):
        steps_left[node] = 1 + max((steps_left[reader] for reader in readers[node]), default=0)
    awaited = {node: sum(links.writer.get(t) in own for t in node.operands) for node in nodes}
    stack = [node for node in reversed(nodes) if not awaited[node]]
    order = []
    while stack:
        order.append(stack.pop())
        ready = []
        for reader in readers[order[-1]]:
            awaited[reader] -= 1
            if not awaited[reader]:
                ready.append(reader)
        stack += sorted(ready, key=steps_left.__getitem__)[::-1]
    return order


def _peak_bytes(order: list[Node], links: Links) -> int:
    place = {node: index for index, node in enumerate(order)}
    changes = [0] * (len(order) + 1)
    for tensor, writer in links.writer.items():
        if tensor not in links.outputs:
            changes[place[writer]] += tensor.nbytes
            changes[max(place[n] for n in (writer, *links.readers[tensor])) + 1] -= tensor.nbytes
    return max(accumulate(changes))
