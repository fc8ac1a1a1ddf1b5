"""Gives the state its memory, and finds how each inference changes it.

A state has the strides of its largest shape, so that it grows without moving. An inference that
fails must leave it as it was, so what is not merely appended is copied in after the last layer.
"""

import math

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Origin, Tensor, all_nodes, graphs_in, is_a
from edgeinfer.generator.plan.arena import allocate
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import State
from edgeinfer.generator.symbolic import (
    Symbol,
    greatest,
    is_positive,
    kept_symbol,
    symbol_name,
    symbols_of,
)
from edgeinfer.generator.view import Buffer, Space, View, dense_strides


def place_state(graph: Graph, alignment: int) -> list[State]:
    states: list[State] = []
    end = 0
    for read, written in graph.state.items():
        capacity = tuple(
            max(greatest(length), greatest(written.shape[axis]))
            if written.size and kept_symbol(length)
            else greatest(length)
            for axis, length in enumerate(read.shape)
        )
        nbytes = math.prod(capacity) * read.dtype.itemsize
        buffer = Buffer(read.name, Space.STATE, nbytes, len(states), offset=end)
        view = View(buffer, read.dtype, read.shape, dense_strides(capacity))
        states.append(State(read, written, view))
        end += align(nbytes, alignment)
    return states


def _node(state: State) -> Node:
    origin = Origin(state.output.name, "State")
    return Node(ops.Reshape(), [state.output], [state.output], (origin,))


def next_sizes(builder: Builder, states: list[State]) -> dict[Symbol, int]:
    """What each size that the context keeps will be after an inference."""
    after: dict[Symbol, int] = {}
    followed: dict[Symbol, State] = {}
    for state in states:
        node, name = _node(state), state.input.name
        changes = math.prod(map(is_positive, state.output.shape))
        for axis, old in enumerate(state.input.shape):
            growth = changes * (state.output.shape[axis] - old) if changes else 0
            if symbol := kept_symbol(old):
                disagreement = after.setdefault(symbol, old + growth) - (old + growth)
                builder.require_zero(node, disagreement, f"all the state to agree on {symbol.name}")
            else:
                builder.require_zero(node, growth, f"the length of {name!r} on axis {axis}")
                followed |= dict.fromkeys(symbols_of(old), state)
    for symbol, state in followed.items():
        # Such as a batch: the first inference chooses it. This is one more than that, or else 0.
        name = symbol_name(f"{symbol.name}_kept", builder.symbols)
        kept = Symbol(name, 0, symbol.most + 1, "state", f"the state {state.input.name!r}")
        builder.symbols.append(kept)
        after[kept] = symbol.size + 1
        need = f"{symbol.name} to stay the same until a reset"
        builder.require_zero(_node(state), is_positive(kept.size) * (after[kept] - kept.size), need)
    return after


def written_in_place(whole: Graph, states: list[State]) -> list[State]:
    """Those that are only appended to, or replaced in a branch that has no use for the old."""
    finders = [node for node in all_nodes(whole) if node.op.finds]
    links = {graph: Links(graph) for graph in graphs_in(whole)}

    def can(graph: Graph, old: Tensor | None, new: Tensor, is_unneeded: bool) -> bool:
        """`is_unneeded`: nothing outside `graph` reads the old state, and nothing can fail."""
        writers, readers = links[graph].writer, links[graph].readers[old] if old else []
        node = writers[new]
        if is_a(node, ops.If):
            index = node.outputs.index(new)
            place = node.inputs.index(old, 1) - 1 if old and old in node.inputs[1:] else None
            is_unneeded = (is_unneeded or graph is whole) and set(readers + finders) <= {node}
            return all(
                can(
                    each,
                    None if place is None else each.inputs[place],
                    each.outputs[index],
                    is_unneeded,
                )
                for each in node.op.branches
            )
        if is_a(node, ops.Concat, ops.Reshape):
            first = node.input(0)
            first = each.input(0) if is_a(each := writers.get(first), ops.Assume) else first
            if first is old and (is_a(node, ops.Concat) or new.shape == first.shape):
                return True
        return not new.size or (is_unneeded and not readers)

    return [state for state in states if can(whole, state.input, state.output, False)]


def copy_in(builder: Builder, states: list[State]) -> None:
    """After the last layer."""
    sources = {}
    for state in (each for each in states if each.output.size):
        source = sources[state] = builder.view(new := state.output)
        if source.buffer.space is Space.STATE:
            # One of these copies may overwrite it.
            sources[state] = allocate(new.name, new.shape, new.dtype)
            builder.copy(_node(state), new, source, sources[state])
    for state, source in sources.items():
        builder.copy(_node(state), state.output, source, state.after)
