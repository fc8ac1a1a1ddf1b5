"""Runs ONNX Runtime's calibration and its QDQ quantiser.

These are the two halves of its `quantize_static`, which would hold every sample's ranges in memory.
"""

import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto

from edgeinfer.checking.calibration.selection import Selection
from edgeinfer.checking.reference.structure import writers
from edgeinfer.core.errors import EdgeinferError, ToolError, UsageError
from edgeinfer.generator.frontend.order import names_read, needed_in_order
from edgeinfer.generator.graph import Array
from edgeinfer.generator.onnx_runtime import load_onnxruntime

_SAMPLES_AT_ONCE = 64
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_OPTIONS = {
    # The selection has settled which moves and pools work on bytes.
    "ForceQuantizeNoInputCheck": True,
    # A bias and an activation follow a MatMul, or attention does: rounding can wait for those.
    "OpTypesToExcludeOutputQuantization": ["MatMul"],
}


def run_quantiser(
    model: ModelProto, selection: Selection, samples: Iterable[Mapping[str, Array]]
) -> ModelProto:
    """Changes `model` on the way."""
    load_onnxruntime()
    from onnxruntime.quantization import QDQQuantizer, QuantType

    names = set(selection.quantised)
    chosen = [node for node in model.graph.node if node.name in names]
    op_types = sorted({node.op_type for node in chosen})
    # The quantiser would have a node write an output that is also an input.
    outputs = GraphProto(output=model.graph.output).output
    inputs = {value.name for value in model.graph.input}
    del model.graph.output[:]
    model.graph.output.extend(value for value in outputs if value.name not in inputs)
    try:
        with _silence():
            ranges = _ranges(model, op_types, iter(samples))
            _require_finite(ranges, (name for n in chosen for name in (*n.input, *n.output)))
            quantised: ModelProto = QDQQuantizer(
                model,
                per_channel=True,
                reduce_range=False,
                weight_qType=QuantType.QInt8,
                activation_qType=QuantType.QUInt8,
                tensors_range=ranges,
                nodes_to_quantize=selection.quantised,
                nodes_to_exclude=[],
                op_types_to_quantize=op_types,
                extra_options=_OPTIONS,
            ).quantize_model()
    except (EdgeinferError, OSError):
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ToolError(
            f"ONNX Runtime could not quantise the model: {error}\nCheck that the calibration data "
            "suits the model. If the message names a node, try --keep-float on it."
        ) from error
    del quantised.graph.output[:]
    quantised.graph.output.extend(outputs)
    _leave_unrounded(quantised.graph, selection.unrounded)
    _spare_float_readers(quantised.graph, selection)
    _round_parts_as_their_concat(quantised.graph)
    _tidy(quantised.graph)
    return quantised


def _ranges(model: ModelProto, op_types: list[str], samples: Iterator[Mapping[str, Array]]) -> Any:
    from onnxruntime.quantization import create_calibrator

    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        path = Path(folder) / "float.onnx"
        path.write_bytes(model.SerializeToString())
        calibrator = create_calibrator(path, op_types, str(path.with_stem("measuring")))
        for first in samples:
            group = chain([first], islice(samples, _SAMPLES_AT_ONCE - 1))
            calibrator.collect_data(SimpleNamespace(get_next=partial(next, group, None)))
        return calibrator.compute_data()


def _require_finite(ranges: Any, names: Iterable[str]) -> None:
    for name in names:
        if name in ranges and not np.isfinite(ranges[name].range_value).all():
            raise UsageError(
                f"The calibration data makes {name!r} NaN or infinite, so it has no range. Check "
                "that the data is scaled as the model expects, or use --keep-float on the nodes "
                "that write and read it."
            )


@contextmanager
def _silence() -> Iterator[None]:
    """The quantiser gives advice through the root logger, and would set that up on the way."""
    theirs = Path(load_onnxruntime().__file__).parent
    root, handler = logging.getLogger(), logging.NullHandler()

    def is_from_elsewhere(record: logging.LogRecord) -> bool:
        return not Path(record.pathname).is_relative_to(theirs)

    root.addHandler(handler)
    root.addFilter(is_from_elsewhere)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeFilter(is_from_elsewhere)
        root.removeHandler(handler)


def _leave_unrounded(graph: GraphProto, layers: set[str]) -> None:
    """The quantiser can spare only all the results of an operator, or none."""
    written_by, outputs = writers(graph), {value.name for value in graph.output}
    renamed = {}
    for node in graph.node:
        rounding = written_by.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        layer = written_by.get(rounding.input[0]) if rounding else None
        if layer is None or layer.name not in layers:
            continue
        if node.output[0] in outputs:
            layer.output[0], node.output[0] = node.output[0], layer.output[0]
        else:
            renamed[node.output[0]] = layer.output[0]
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]


def _spare_float_readers(graph: GraphProto, selection: Selection) -> None:
    """The quantiser gives all readers the rounded tensor: a transformer's residual sum too."""
    written_by, quantised = writers(graph), set(selection.quantised)
    exact = {
        node.output[0]: rounding.input[0]
        for node in graph.node
        if node.op_type == "DequantizeLinear"
        and (rounding := written_by.get(node.input[0]))
        and rounding.input[0] in selection.floats
    }
    for node in graph.node:
        if node.name not in quantised:
            node.input[:] = [exact.get(name, name) for name in node.input]


def _round_parts_as_their_concat(graph: GraphProto) -> None:
    """A part that nothing else reads is then rounded once, and can be written in place."""
    written_by = writers(graph)
    uses = Counter(name for node in graph.node for name in node.input)
    uses.update(value.name for value in graph.output)
    rounded_by = {node.input[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    for concat in reversed(graph.node):
        if concat.op_type != "Concat" or not (whole := rounded_by.get(concat.output[0])):
            continue
        for part in concat.input:
            last = written_by.get(part)
            if last is None or last.op_type != "DequantizeLinear":
                continue
            # A scale with further uses is shared with the moves before it.
            if uses[part] == uses[last.input[0]] == 1 and uses[last.input[1]] == 2:
                last.input[1:] = written_by[last.input[0]].input[1:] = whole.input[1:]


def _tidy(graph: GraphProto) -> None:
    """The quantiser appends its nodes; each now goes as early as it can, beside its layer."""
    outputs = [value.name for value in graph.output]
    given = {value.name for value in graph.input} | {each.name for each in graph.initializer}
    added_first = sorted(graph.node, key=lambda node: node.op_type not in _CONVERSIONS)
    ordered = GraphProto(node=needed_in_order(added_first, given, outputs))
    del graph.node[:], graph.value_info[:]
    graph.node.extend(ordered.node)
    read = {name for node in graph.node for name in names_read(node)}.union(outputs)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]
