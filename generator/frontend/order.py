"""Which ONNX nodes are needed, and an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

import onnx

from edgeinfer.core.errors import ModelError

_WAY_OUT = "The model is damaged: export it again."


def node_name(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def names_read(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and the outer tensors that its subgraphs use."""
    names = list(node.input)
    for attribute in node.attribute:
        if attribute.HasField("g"):
            graph = attribute.g
            own = {value.name for value in graph.input} | {t.name for t in graph.initializer}
            own.update(name for inner in graph.node for name in inner.output)
            used = [name for inner in graph.node for name in names_read(inner)]
            names += [n for n in (*used, *(value.name for value in graph.output)) if n not in own]
    return list(dict.fromkeys(filter(None, names)))


def needed_in_order(
    nodes: Sequence[onnx.NodeProto], given: Container[str], wanted: Iterable[str]
) -> list[onnx.NodeProto]:
    """The nodes that `wanted` depends on, in the file's order wherever that can run."""
    writer: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in writer or name in given:
                raise ModelError(f"the tensor {name!r} is defined twice. {_WAY_OUT}")
            writer[name] = index

    def writers(names: Iterable[str], reader: str) -> set[int]:
        for name in names:
            if name not in writer and name not in given:
                raise ModelError(f"{reader} {name!r}, which nothing defines. {_WAY_OUT}")
        return {writer[name] for name in names if name in writer}

    waits_for: dict[int, set[int]] = {}
    followers = defaultdict(list)
    pending = list(writers(list(wanted), "the model has the output"))
    while pending:
        if (index := pending.pop()) not in waits_for:
            node = nodes[index]
            waits_for[index] = writers(names_read(node), f"node {node_name(node)!r} reads")
            pending += waits_for[index]
            for earlier in waits_for[index]:
                followers[earlier].append(index)

    ready = sorted(index for index, earlier in waits_for.items() if not earlier)
    ordered = []
    while ready:
        index = heapq.heappop(ready)
        ordered.append(nodes[index])
        for follower in followers[index]:
            waits_for[follower].remove(index)
            if not waits_for[follower]:
                heapq.heappush(ready, follower)
    if len(ordered) < len(waits_for):
        name = node_name(nodes[_on_a_cycle(waits_for)])
        raise ModelError(f"the graph has a cycle: node {name!r} needs its own result. {_WAY_OUT}")
    return ordered


def _on_a_cycle(waits_for: dict[int, set[int]]) -> int:
    index = min(index for index, earlier in waits_for.items() if earlier)
    seen = set()
    while index not in seen:
        seen.add(index)
        index = min(waits_for[index])
    return index
