"""A classifier's scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeinfer.core.manifest import Manifest


def is_classifier(manifest: Manifest) -> bool:
    """Whether the only output is one row of scores for each item of the batch."""
    if len(manifest.outputs) != 1 or manifest.outputs[0].dtype != "float32":
        return False
    shape = manifest.outputs[0].shape
    classes = shape[1:] if len(shape) > 1 else shape
    return 0 not in shape and bool(classes) and classes[0] > 1 and set(classes[1:]) <= {1}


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
