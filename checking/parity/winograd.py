"""Tells when Winograd's transforms are the likely source of an error."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgeinfer.checking.parity.result import LayerParity
from edgeinfer.core.manifest import Manifest
from edgeinfer.generator.graph import Array

# A value this many times the usual spreads about a budget's worth of rounding over its tile.
_OUTLIER = 1000
# Without one, an error of more budgets than this is no rounding.
_FEW_BUDGETS = 10


def winograd_notes(
    manifest: Manifest, tensors: Mapping[str, Array], layers: Sequence[LayerParity]
) -> list[str]:
    """`tensors` are those known of the device's, its inputs included."""
    first_bad = next((layer.index for layer in layers if not layer.passed), None)
    for index, layer in enumerate(manifest.layers[: None if first_bad is None else first_bad + 1]):
        if "Winograd" not in layer.kernel or layer.precision == "int8":
            continue
        known = [tensors[i.name] for i in (*layer.inputs, *layer.outputs) if i.name in tensors]
        if any(map(_has_outlier, known)):
            return [
                f"Layer {layer.name!r} has values far above the rest, and Winograd spreads their "
                "rounding to their neighbours. If those matter, build with `--disable winograd`."
            ]
        worst = layers[index].worst if index == first_bad else None
        if worst and 1 < worst.budget_used < _FEW_BUDGETS:
            return [
                f"Layer {layer.name!r} uses Winograd, which rounds more than a plain sum. To rule "
                "that out, build with `--disable winograd`."
            ]
    return []


def _has_outlier(values: Array) -> bool:
    magnitudes = np.abs(values[(values != 0) & ~np.isnan(values)])
    if not magnitudes.size:
        return False
    return bool(magnitudes.max() / _OUTLIER > np.quantile(magnitudes, 0.75, method="lower"))
