"""Lets an int8 layer apply the activation, the table and the residual Add that follow it, while its
results are still in the cache. Each rounds as it did alone, so no bit changes."""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, is_a
from edgeinfer.generator.passes.rewrite import absorb

# These jump, so the least error in their input could be many steps of their result.
_JUMPING = ("thresholded_relu", "shrink")


def fuse_integer_epilogue(graph: Graph) -> None:
    links = Links(graph)
    place: dict[Node, int] = {node: index for index, node in enumerate(graph.nodes)}

    def take(node: Node[ops.Linear], reader: Node, op: ops.IntegerTable | ops.IntegerAdd) -> int:
        node.op = replace(node.op, followers=(*node.op.followers, ops.Follower(op, node.output)))
        absorb(node, reader)
        return place.pop(reader)

    def take_activation(node: Node[ops.Linear], encodings: ops.Encodings) -> None:
        """NNCF, for one, rounds a layer's result only after its activation."""
        reader = links.sole_reader(node.output)
        if not is_a(reader, ops.Activation) or reader.op.kind in _JUMPING:
            return
        rounding = links.sole_reader(reader.output)
        if rounding and (result := ops.encoding_of(rounding, ops.Quantize)):
            encodings = replace(encodings, result=result)
            node.op = replace(node.op, activation=reader.op, encodings=encodings)
            for each in (reader, rounding):
                absorb(node, each)
                del place[each]

    # Where two layers meet in an Add, the later one gets it.
    for node in reversed(graph.nodes):
        if not is_a(node, ops.Linear) or not node.op.encodings:
            continue
        if not (node.op.encodings.result or node.op.activation):
            take_activation(node, node.op.encodings)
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
