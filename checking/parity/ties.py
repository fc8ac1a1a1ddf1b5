"""Ties in ArgMax, ArgMin and TopK.

Rounding may break a tie the other way, and then all that is gathered by those indices differs too.
So the device's choice is checked to be a tie, and the reference goes on from that choice.
In a TopK that is not sorted, any order is such a choice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer.checking.parity.limits import ABSOLUTE_TOLERANCE
from edgeinfer.checking.parity.scales import scales
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.structure import attribute, nodes_for
from edgeinfer.generator.graph import Array


@dataclass(frozen=True)
class Selection:
    scores: str
    indices: str
    axis: int
    # For a TopK that is not sorted, its other result.
    unordered_values: str | None = None

    @property
    def is_ordered(self) -> bool:
        return self.unordered_values is None


def selections(oracle: Oracle, outputs: Sequence[str]) -> list[Selection]:
    default_axis = {"ArgMax": 0, "ArgMin": 0, "TopK": -1}
    return [
        Selection(
            node.input[0],
            node.output[-1],
            attribute(node, "axis", default_axis[node.op_type]),
            None if attribute(node, "sorted", 1) else node.output[0],
        )
        for node in nodes_for(oracle.model.graph, outputs)
        if node.op_type in default_axis
    ]


def is_tie(
    selection: Selection, chosen: Array, expected: Mapping[str, Array], tolerance: float
) -> bool:
    """Whether `chosen` differs from the reference's indices, and only among equal scores."""
    scores, right = expected[selection.scores], expected[selection.indices]
    if chosen.shape != right.shape or np.array_equal(chosen, right):
        return False
    axis = selection.axis % scores.ndim
    if chosen.ndim < scores.ndim:
        chosen, right = np.expand_dims(chosen, axis), np.expand_dims(right, axis)
    repeated = (np.diff(np.sort(chosen, axis), axis=axis) == 0).any()
    if repeated or chosen.min() < 0 or chosen.max() >= scores.shape[axis]:
        return False
    if not selection.is_ordered:
        chosen, right = (
            np.take_along_axis(each, np.take_along_axis(scores, each, axis).argsort(axis), axis)
            for each in (chosen, right)
        )
    ours, theirs = (np.take_along_axis(scores, each, axis) for each in (chosen, right))
    if scores.dtype.kind != "f":
        return bool(np.array_equal(ours, theirs))
    scale = np.take_along_axis(np.broadcast_to(scales(scores), scores.shape), right, axis)
    margin = tolerance * scale + ABSOLUTE_TOLERANCE
    return bool(np.isclose(ours, theirs, rtol=0, atol=margin, equal_nan=True).all())


def taken_by(
    selection: Selection, chosen: Array, expected: Mapping[str, Array]
) -> dict[str, Array]:
    """The results of the selection that change when the reference makes the device's choice."""
    results = {selection.indices: chosen}
    if values := selection.unordered_values:
        results[values] = np.take_along_axis(expected[selection.scores], chosen, selection.axis)
    return results
