"""Calibration of models with state and branches."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from onnx import ModelProto

from edgeinfer.checking.reference.branches import inline_branches
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.samples import fresh_state
from edgeinfer.core.sizes import sizes_in
from edgeinfer.generator.graph import Array, Graph


def with_state(
    model: ModelProto, graph: Graph, samples: Iterable[dict[str, Array]]
) -> Iterator[dict[str, Array]]:
    """The samples as one stream. A state whose size changes starts afresh for each."""
    if not graph.state:
        yield from samples
        return
    oracle = Oracle(model)
    kept: dict[str, Array] = {}
    names = {read.name: written.name for read, written in graph.state.items()}
    infos = [tensor.info for tensor in graph.inputs]
    for sample in samples:
        sizes = sizes_in({name: value.shape for name, value in sample.items()}, infos)
        fresh = fresh_state((tensor.info for tensor in graph.state), sizes)
        state = {
            n: kept[n] if n in kept and kept[n].shape == v.shape else v for n, v in fresh.items()
        }
        yield (feeds := {**state, **sample})
        values = oracle.evaluate(feeds, list(names.values()))
        kept = {n: values[new] if values[new].size else state[n] for n, new in names.items()}


def with_settled_branches(
    model: ModelProto, graph: Graph, feeds: Mapping[str, Array], keep_float: Collection[str]
) -> ModelProto:
    """Layers inside an If stay in float, so each that is settled gives way to its branch."""
    copy = ModelProto()
    copy.CopyFrom(model)
    kept = {*keep_float, *(node.name for node in graph.nodes if node.op.branches)}
    inline_branches(copy, feeds, [tensor.name for tensor in graph.outputs], kept)
    return copy
