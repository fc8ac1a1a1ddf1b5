"""Quantises a float model, with the ranges that the reference finds on samples."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from onnx import ModelProto

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator.graph import Array, Tensor
from edgeinfer.generator.quantise.encodings import activation_encoding, min_max_ranges
from edgeinfer.generator.quantise.export import export_float, export_quantised
from edgeinfer.generator.quantise.selection import select
from edgeinfer.generator.quantise.source import OPSET, import_float

# Of an output's largest value: above what folding rounds, and below one 8-bit step.
_SAME_WITHIN = 2e-3


def quantise_model(
    model: ModelProto,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    samples: Iterable[Mapping[str, Array]],
    keep_float: Collection[str] = (),
) -> ModelProto:
    """`inputs` and `outputs` are the imported graph's. There must be at least one sample."""
    source = import_float(model, inputs, outputs, keep_float)
    selection = select(source, keep_float)
    if not selection.layers:
        besides = ", besides those kept in float" if keep_float else ""
        raise UsageError(
            "int8 has nothing to work on: the model has no convolution or dense layer with "
            f"constant weights{besides}. Build it with --precision fp32."
        )
    folded, remaining = Oracle(export_float(source, selection)), iter(samples)
    first = next(remaining)
    _check_same_results(Oracle(model), folded, first)
    names = list(dict.fromkeys(tensor.name for tensor in selection.range_from.values()))
    values = (folded.evaluate(feeds, names) for feeds in chain([first], remaining))
    ranges = min_max_ranges({name: each[name] for name in names} for each in values)
    encodings = {name: activation_encoding(*ranges[name]) for name in names}
    return export_quantised(source, selection, encodings)


def _check_same_results(original: Oracle, folded: Oracle, feeds: Mapping[str, Array]) -> None:
    """Parity is judged on the quantised model, and would never see a fault made before it."""
    names = [value.name for value in folded.model.graph.output]
    before, after = original.evaluate(feeds, names), folded.evaluate(feeds, names)
    for name in names:
        old, new = before[name], after[name]
        if old.dtype.kind != "f":
            continue
        limit = _SAME_WITHIN * np.abs(old[np.isfinite(old)]).max(initial=0) + 1e-6
        if old.shape != new.shape or not np.allclose(new, old, 0, limit, equal_nan=True):
            raise ModelError(
                f"output {name!r} changes when the model is prepared for quantising. Export it "
                f"with opset {OPSET} or later and its normalisations folded, or quantise it "
                "yourself and build that file."
            )
