"""Quantises a float model, with the ranges that the reference finds on samples."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Tensor, is_a
from edgeinfer.generator.quantise.encodings import activation_encoding
from edgeinfer.generator.quantise.export import export_float, export_quantised
from edgeinfer.generator.quantise.ranges import Histogram, Method, choose_range
from edgeinfer.generator.quantise.responses import responses
from edgeinfer.generator.quantise.selection import Selection, select
from edgeinfer.generator.quantise.source import OPSET, import_float
from edgeinfer.generator.quantise.units import Unit

# Of an output's largest value: above what folding rounds, and below one 8-bit step.
_SAME_WITHIN = 2e-3

Feeds = Mapping[str, Array]


@dataclass(frozen=True)
class Recipe:
    method: Method = "mse"
    bias_correction: bool = True
    # Of --bound, without which the model could not be imported again.
    bounds: Mapping[str, int] | None = None


def quantise_model(
    model: ModelProto,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    samples: Iterable[Feeds],
    keep_float: Collection[str] = (),
    recipe: Recipe | None = None,
) -> ModelProto:
    """`inputs` and `outputs` are the imported graph's. There must be at least one sample."""
    quantiser = Quantiser(model, inputs, outputs, keep_float, recipe or Recipe())
    quantiser.calibrate(samples, quantiser.selection.range_from.values())
    return quantiser.export(quantiser.selection)


class Quantiser:
    def __init__(
        self,
        model: ModelProto,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        keep_float: Collection[str],
        recipe: Recipe,
    ) -> None:
        self.source = import_float(model, inputs, outputs, keep_float, recipe.bounds)
        self.selection = select(self.source, keep_float)
        if not self.selection.layers:
            besides = ", besides those kept in float" if keep_float else ""
            if any(node.op.branches for node in self.source.graph.nodes):
                besides += ", outside the branches of an If, which --value may settle"
            raise UsageError(
                "int8 has nothing to work on: the model has no convolution or dense layer with "
                f"constant weights{besides}. Build it with --precision fp32."
            )
        self.folded = Oracle(export_float(self.source, self.selection))
        self._original = model
        self._recipe = recipe

    def calibrate(self, samples: Iterable[Feeds], tensors: Iterable[Tensor]) -> None:
        """Finds an encoding for each of `tensors`, in one pass over the samples."""
        seen_as = responses(self.source.graph, tensors)
        histograms = {name: Histogram(name) for name in seen_as}
        layers = self.selection.layers if self._recipe.bias_correction else []
        sums = {layer.inputs[0].name: np.zeros(()) for layer in layers if _has_channels(layer)}
        counts = dict.fromkeys(sums, 0)
        for number, feeds in enumerate(samples):
            if number == 0:
                _check_same_results(Oracle(self._original), self.folded, feeds)
            values = self.folded.evaluate(feeds, [*histograms, *sums])
            for name, histogram in histograms.items():
                histogram.add(values[name])
            for name, total in sums.items():
                sums[name] = total + values[name].sum((0, *range(2, values[name].ndim)))
                counts[name] += values[name][:, :1].size
        self._means = {name: total / max(1, counts[name]) for name, total in sums.items()}
        self._encodings = {
            name: activation_encoding(*choose_range(each, self._recipe.method, seen_as[name]))
            for name, each in histograms.items()
        }

    def export(self, selection: Selection) -> ModelProto:
        """`selection` is this one's or a part of it, and its tensors were calibrated."""
        encodings = {t.name: self._encodings[t.name] for t in selection.range_from.values()}
        return export_quantised(self.source, selection, encodings, self._means)


def _has_channels(layer: Unit) -> bool:
    """Whether its weights go along its input's second axis."""
    x = layer.inputs[0]
    return is_a(layer.main, ops.Conv) or (len(x.shape) == 2 and layer.main.input(0) is x)


def _check_same_results(original: Oracle, folded: Oracle, feeds: Feeds) -> None:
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
