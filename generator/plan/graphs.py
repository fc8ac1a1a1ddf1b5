"""Lowers a graph's nodes in order, and the branches of an If as calls that may be skipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Node, Origin, Tensor
from edgeinfer.generator.plan import conv
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.halves import with_half_tensors
from edgeinfer.generator.plan.named_views import NamedViews
from edgeinfer.generator.plan.registry import lower_node, lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.symbolic import Varies
from edgeinfer.generator.view import Space, View, dense_strides


@dataclass(frozen=True, kw_only=True)
class Choose(Parameters):
    header = "ei/ops/choose.h"

    condition: View
    size: int


def lower_graph(
    builder: Builder, graph: Graph, destinations: Mapping[Tensor, View], taken: int = 1
) -> None:
    """Its inputs have their views. It runs where the size `taken` is 1, and not where it is 0."""
    profile, options = builder.profile, builder.options
    if options.precision == "fp16-fast":
        graph = with_half_tensors(graph, profile, options)
    graph = conv.with_chains(graph, profile, options)
    with builder.inside(graph, destinations, taken):
        named_views = NamedViews(builder)
        for node in graph.nodes:
            try:
                lower_node(builder, node)
            except Varies as error:
                raise ModelError(f"{node.name!r} ({node.origins[0].op_type}): {error}.") from None
            named_views.note(node)
            # At once, or a whole cache would wait in the arena.
            for tensor in node.outputs:
                if tensor in destinations and destinations[tensor].buffer.space is Space.STATE:
                    _deliver(builder, tensor, destinations[tensor])
        for tensor, view in destinations.items():
            if view.buffer.space is not Space.STATE:
                _deliver(builder, tensor, view)


def _deliver(builder: Builder, tensor: Tensor, result: View) -> None:
    """Copy an output to its place, unless its last layer wrote it there."""
    if tensor.size and not builder.view(tensor).same_elements(result):
        node = Node(ops.Reshape(), [tensor], [tensor], (Origin(tensor.name, "Output"),))
        builder.copy(node, tensor, builder.view(tensor), result)


@lowers(ops.If)
def lower_if(builder: Builder, node: Node[ops.If]) -> None:
    op = node.op
    if op.finds:
        view = builder.view(node.input(0))
        choose = Choose(condition=view, size=len(builder.symbols))
        builder.call(node, choose, "choose a branch", [(node.input(0), view)], [], finds=op.finds)
        builder.symbols.append(op.finds)
    for y in node.outputs:
        builder.alias(y, builder.destinations.get(y) or allocate(y.name, y.shape, y.dtype))
    for branch, taken in zip(op.branches, (op.taken, 1 - op.taken), strict=True):
        for index, tensor in enumerate(branch.inputs, 1):
            builder.alias(tensor, builder.view(node.input(index)))
        pairs = zip(branch.outputs, map(builder.view, node.outputs), strict=True)
        lower_graph(builder, branch, {y: _as_in_branch(view, y) for y, view in pairs}, taken)


def _as_in_branch(view: View, y: Tensor) -> View:
    is_state = view.buffer.space is Space.STATE
    return replace(
        view, shape=y.shape, strides=view.strides if is_state else dense_strides(y.shape)
    )
