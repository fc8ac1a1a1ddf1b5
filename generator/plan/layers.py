"""Sends each convolution, dense layer and max pool to the planner for its element type."""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, Node, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import lowering
from edgeinfer.generator.plan.integer import pools, products
from edgeinfer.generator.plan.registry import lowers


@lowers(ops.Linear, ops.MaxPool2d)
def _lower(builder: Builder, node: Node) -> None:
    if is_a(node, ops.Linear) and node.op.encodings:
        products.lower_layer(builder, node)
    elif is_a(node, ops.MaxPool2d) and node.output.dtype in BYTES:
        pools.lower_max_pool(builder, node)
    else:
        lowering.lower_layer(builder, node)
