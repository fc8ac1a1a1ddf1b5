"""A classifier's scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeinfer.core.manifest import Manifest

_FLOATS = ("float32", "float16")


def class_count(manifest: Manifest) -> int:
    """0 unless the only output is one row of scores for each item of the batch."""
    score_types = (*_FLOATS, "uint8", "int8") if manifest.precision == "int8" else _FLOATS
    if len(manifest.outputs) != 1 or manifest.outputs[0].dtype not in score_types:
        return 0
    shape = manifest.outputs[0].shape
    if (manifest.outputs[0].least_shape or shape)[1:] != shape[1:]:
        return 0
    count, *rest = shape[1:] or shape or (0,)
    return count if 0 not in shape and count > 1 and set(rest) <= {1} else 0


def is_classifier(manifest: Manifest) -> bool:
    """Whether it has classes, and their scores are floats."""
    return class_count(manifest) > 0 and manifest.outputs[0].dtype in _FLOATS


def score_rows(scores: NDArray[Any]) -> NDArray[Any]:
    """One row for each item of the batch."""
    return scores.reshape(scores.shape[0] if scores.ndim > 1 else 1, -1)


def probabilities(row: NDArray[Any]) -> NDArray[Any]:
    """The softmax of logits; scores that are probabilities already stay as they are."""
    if row.min() >= 0 and abs(row.sum() - 1) < 1e-3:
        return row
    with np.errstate(invalid="ignore"):
        powers = np.exp(row.astype(np.float64) - row.max())
    result: NDArray[Any] = powers / powers.sum()
    return result
