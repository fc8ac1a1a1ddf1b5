"""Groups a graph's nodes into units, which are quantised whole or not at all.

A unit is what one of the model's nodes became. A layer's or a sum's also takes in what the integer
kernel can apply before it rounds.
"""

from collections import defaultdict
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Origin, Tensor, is_a
from edgeinfer.generator.passes.hoist_over_views import is_per_channel


@dataclass(eq=False)
class Unit:
    nodes: list[Node]
    # The data that it reads from outside, and what is read of its results.
    inputs: list[Tensor]
    outputs: list[Tensor]

    @property
    def origins(self) -> list[Origin]:
        return [origin for node in self.nodes for origin in node.origins]

    @property
    def main(self) -> Node:
        """The first node that does more than view its input in another way."""
        return next((node for node in self.nodes if not is_a(node, *ops.VIEWS)), self.nodes[0])

    @property
    def is_layer(self) -> bool:
        """Whether it has constant weights, in which one axis is the output channel."""
        node, origin = self.main, self.origins[0]
        if not is_a(node, ops.Linear) or origin.callers or len(self.inputs) != 1:
            return False
        if origin.op_type == "ConvTranspose":
            return is_a(node, ops.Conv) and node.op.groups == 1
        is_by_vector = len(self.outputs[0].shape) < len(self.inputs[0].shape)
        return origin.op_type in ("Conv", "Gemm", "MatMul") and not is_by_vector


def units_of(graph: Graph) -> list[Unit]:
    """In an order in which they can run."""
    links = Links(graph)
    by_origin = defaultdict(list)
    for node in graph.nodes:
        by_origin[node.name].append(node)
    units = {name: _unit(nodes, links) for name, nodes in by_origin.items()}
    for unit in list(units.values()):
        if unit.is_layer or (unit.main.op is ops.Function.ADD and unit.main.name in units):
            _take_in_epilogue(unit, units, links)
    return list(units.values())


def _unit(nodes: list[Node], links: Links) -> Unit:
    written = [tensor for node in nodes for tensor in node.outputs]
    read = dict.fromkeys(tensor for node in nodes for tensor in node.operands)
    own = set(nodes)
    return Unit(
        nodes,
        [tensor for tensor in read if tensor.value is None and links.writer.get(tensor) not in own],
        [t for t in written if t in links.outputs or not own.issuperset(links.readers[t])],
    )


def _take_in_epilogue(unit: Unit, units: dict[str, Unit], links: Links) -> None:
    """A clip; and before it, the scales and shifts that a convolution's views kept from folding."""
    while reader := links.sole_reader(unit.outputs[0]):
        follower = units[reader.name]
        is_clip = all(is_a(n, ops.Activation) and n.op.kind == "clip" for n in follower.nodes)
        is_affine = is_a(unit.main, ops.Conv) and all(map(_scales_channels, follower.nodes))
        if not (is_clip or is_affine):
            return
        unit.nodes, unit.outputs = unit.nodes + follower.nodes, follower.outputs
        del units[reader.name]
        if is_clip:
            return


def _scales_channels(node: Node) -> bool:
    data = [tensor for tensor in node.operands if tensor.value is None]
    return bool(data) and not is_a(node, ops.Activation) and is_per_channel(node, data[0], axis=1)
