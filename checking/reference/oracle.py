"""The expected values: the user's own graph, run by an engine that we did not write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, helper

from edgeinfer.checking.reference.exact_gemm import make_gemms_exact
from edgeinfer.checking.reference.halves import in_float32
from edgeinfer.checking.reference.node_by_node import NodeByNode
from edgeinfer.checking.reference.noise import RANDOM_OPERATORS, drawn_by
from edgeinfer.checking.reference.rounding import Rounder
from edgeinfer.checking.reference.structure import nodes_for, writers
from edgeinfer.generator.frontend.disputes import may_be_disputed
from edgeinfer.generator.frontend.order import names_read
from edgeinfer.generator.graph import Array
from edgeinfer.generator.onnx_runtime import IR_VERSION, load_onnxruntime, open_session


class Oracle:
    """Computes any tensors of a model. `engine` names what gave the latest values."""

    def __init__(self, model: ModelProto) -> None:
        self.model = in_float32(model)
        self.written_by = writers(self.model.graph)
        self.engine = ""
        self._is_random = any(node.op_type in RANDOM_OPERATORS for node in self.model.graph.node)
        # The latest question, with its model and session: many samples ask the same one.
        self._question: object = None
        self._prepared = ModelProto()
        self._session: Any = None
        self._by_node: NodeByNode | None = None

    def evaluate(
        self,
        feeds: Mapping[str, Array],
        names: Sequence[str],
        replaced: Mapping[str, Array] | None = None,
    ) -> dict[str, Array]:
        """Readers of the tensors in `replaced` get those values in place of the computed ones."""
        given = {**feeds, **(replaced or {})}
        wanted = [name for name in dict.fromkeys(names) if name not in given]
        if not wanted:
            return given
        return given | self._computed(given, wanted)

    def evaluate_stepwise(
        self, feeds: Mapping[str, Array], names: Sequence[str], known: Mapping[str, Array]
    ) -> dict[str, Array]:
        """As `evaluate` with `known` replaced, but gives what their own nodes make of them too."""
        given = {**{n: value for n, value in known.items() if n in self.written_by}, **feeds}
        wanted = [name for name in dict.fromkeys(names) if name not in feeds]
        return {**feeds, **(self._computed(given, wanted) if wanted else {})}

    def evaluate_in_float64(
        self, given: Mapping[str, Array], names: Sequence[str]
    ) -> dict[str, Array]:
        """`given` has the feeds and any replaced tensors, here and below."""
        given = {**given, **self._noise(given, names)}
        wanted = [name for name in dict.fromkeys(names) if name not in given]
        values = NodeByNode(self._trimmed(given, wanted), float64=True).run(given)
        return {**given, **dict(zip(wanted, values, strict=True))}

    def evaluate_rounded_otherwise(
        self, given: Mapping[str, Array], names: Sequence[str], trials: int
    ) -> Iterator[dict[str, Array]]:
        """Each time with other changes the size of a rounding, to the inputs and every result."""
        given = {**given, **self._noise(given, names)}
        wanted = [name for name in dict.fromkeys(names) if name not in given]
        by_node = NodeByNode(self._trimmed(given, wanted))
        for rounder in map(Rounder, range(trials)):
            nudged = {name: rounder.nudged(value) for name, value in given.items()}
            values = by_node.run(nudged, rounder.result_of)
            yield {**given, **dict(zip(wanted, values, strict=True))}

    def _noise(self, given: Mapping[str, Array], wanted: Sequence[str]) -> dict[str, Array]:
        """What the device draws at the random nodes behind `wanted`."""
        drawn: dict[str, Array] = {}
        for node in nodes_for(self.model.graph, wanted) if self._is_random else ():
            if node.op_type in RANDOM_OPERATORS:
                known, like = {**drawn, **given}, None
                for name in node.input:
                    like = known[name] if name in known else self._evaluated(known, [name])[name]
                drawn[node.output[0]] = drawn_by(node, like)
        return drawn

    def _computed(self, given: Mapping[str, Array], wanted: list[str]) -> dict[str, Array]:
        noise = self._noise(given, wanted)
        rest = [name for name in wanted if name not in noise]
        values = noise | (self._evaluated({**noise, **given}, rest) if rest else {})
        return {name: values[name] for name in wanted}

    def _evaluated(self, given: Mapping[str, Array], wanted: list[str]) -> dict[str, Array]:
        question = (wanted, [(name, value.dtype, value.shape) for name, value in given.items()])
        if question != self._question:
            self._question, self._session, self._by_node = question, None, None
            self._prepared = self._trimmed(given, wanted)
        graph = self._prepared.graph
        used = {info.name: given[info.name] for info in graph.input}
        values = self._run(self._prepared, [info.name for info in graph.output], used)
        return {name: np.asarray(value) for name, value in zip(wanted, values, strict=True)}

    def _trimmed(self, given: Mapping[str, Array], wanted: Sequence[str]) -> ModelProto:
        """Only what `wanted` needs, so that nodes past a cut need not even load.

        Declared shapes are left out: they are often stale, and --shape may have changed them.
        """
        source = self.model.graph
        nodes = nodes_for(source, wanted)
        read = {name for node in nodes for name in names_read(node)}.union(wanted)
        model = ModelProto(
            # From version 4, initialisers need not be listed as inputs.
            ir_version=min(max(self.model.ir_version, 4), IR_VERSION),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        graph = model.graph
        graph.name = "reference"
        graph.node.extend(nodes)

        def own(name: str) -> str:
            return f"{name} (replaced)" if name in given else name

        for index, node in enumerate(graph.node):
            # ONNX Runtime refuses two nodes of one name.
            node.name = f"{node.name} (node {index})"
            node.output[:] = list(map(own, node.output))
        graph.initializer.extend(
            each for each in source.initializer if each.name in read and each.name not in given
        )
        graph.sparse_initializer.extend(source.sparse_initializer)
        graph.input.extend(
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in given.items()
            if name in read
        )
        graph.output.extend(onnx.ValueInfoProto(name=own(name)) for name in wanted)
        make_gemms_exact(graph)
        return model

    def _run(self, model: ModelProto, names: list[str], feeds: dict[str, Array]) -> Sequence[Any]:
        self.engine = f"ONNX Runtime {load_onnxruntime().__version__}"
        if self._by_node is None and (self._session or not may_be_disputed(model)):
            # If it fails, running node by node finds out where and why.
            with suppress(Exception):
                self._session = self._session or open_session(model)
                return list(self._session.run(names, feeds))
        self._by_node = self._by_node or NodeByNode(model)
        values = self._by_node.run(feeds)
        if operators := ", ".join(sorted(self._by_node.stood_in_for)):
            self.engine = (
                f"onnx.reference {onnx.__version__} for {operators} (ONNX Runtime cannot compute "
                f"it here) and {self.engine} for any other nodes"
            )
        return values
