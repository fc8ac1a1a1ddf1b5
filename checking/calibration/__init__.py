"""Turns a float model into an int8 one with ONNX Runtime's quantiser.

`prepare` and `merge` give it layers in the form that it quantises well, `selection` says which
nodes, and `quantiser` runs it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
from onnx import ModelProto

from edgeinfer.checking.calibration.merge import merge_into_layers
from edgeinfer.checking.calibration.prepare import OPSET, prepare
from edgeinfer.checking.calibration.quantiser import run_quantiser
from edgeinfer.checking.calibration.selection import select
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator.graph import Array, Tensor

# Of an output's largest value: above what merging rounds, and below one 8-bit step.
_SAME_WITHIN = 2e-3


def quantise_model(
    model: ModelProto,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    samples: Iterable[Mapping[str, Array]],
    keep_float: Collection[str] = (),
) -> ModelProto:
    """`inputs` and `outputs` are the imported graph's. There must be at least one sample."""
    draft = prepare(model, inputs, outputs, keep_float)
    merge_into_layers(draft)
    selection = select(draft)
    if not selection.quantised:
        besides = ", besides those kept in float" if keep_float else ""
        raise UsageError(
            "int8 has nothing to work on: the model has no convolution or dense layer with "
            f"constant weights{besides}. Build it with --precision fp32."
        )
    prepared, remaining = draft.model(), iter(samples)
    first = next(remaining)
    _check_same_results(model, prepared, first)
    return run_quantiser(prepared, selection, chain([first], remaining))


def _check_same_results(
    model: ModelProto, prepared: ModelProto, feeds: Mapping[str, Array]
) -> None:
    """Parity is judged on the quantised model, and would never see a fault made before it."""
    names = [value.name for value in prepared.graph.output]
    before, after = (Oracle(each).evaluate(feeds, names) for each in (model, prepared))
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
