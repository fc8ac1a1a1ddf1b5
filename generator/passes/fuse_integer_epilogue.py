"""Lets an int8 layer apply the table and the residual Add that follow it, while its bytes are
still in the cache. Each rounds as it did alone, so no bit changes."""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Graph, Links, Node, is_a
from edgeinfer.generator.passes.rewrite import absorb


def fuse_integer_epilogue(graph: Graph) -> None:
    links = Links(graph)
    place: dict[Node, int] = {node: index for index, node in enumerate(graph.nodes)}

    def take(node: Node[ops.Linear], reader: Node, op: ops.IntegerTable | ops.IntegerAdd) -> int:
        node.op = replace(node.op, followers=(*node.op.followers, ops.Follower(op, node.output)))
        absorb(node, reader)
        return place.pop(reader)

    # Where two layers meet in an Add, the later one gets it.
    for node in reversed(graph.nodes):
        if not is_a(node, ops.Linear) or node.output.dtype not in BYTES:
            continue
        reader = links.sole_reader(node.output)
        if is_a(reader, ops.IntegerTable):
            take(node, reader, reader.op)
            reader = links.sole_reader(node.output)
        if is_a(reader, ops.IntegerAdd) and reader in place:
            add, (left, right) = reader.op, reader.operands
            if right is node.output:
                add, right = replace(add, left=add.right, right=add.left), left
            node.inputs = list(ops.inputs_of(node)._replace(residual=right))
            node.op = replace(node.op, residual_last=True)
            # It now runs where the Add did, when the residual exists.
            place[node] = take(node, reader, add)
    graph.nodes = sorted(place, key=place.__getitem__)
