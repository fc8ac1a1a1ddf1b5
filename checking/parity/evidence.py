"""The evidence on which a float32 result outside its budget passes.

Some models amplify rounding until the reference itself is a budget away from the truth.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy

import numpy as np

from edgeinfer.checking.parity.compare import compare
from edgeinfer.checking.parity.expected import Expected
from edgeinfer.checking.parity.limits import ABSOLUTE_TOLERANCE
from edgeinfer.checking.parity.result import TensorParity
from edgeinfer.checking.parity.scales import scales
from edgeinfer.checking.runner import Inference
from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.generator.graph import Array

TIMES_THE_REFERENCE = 3
# However wrong the reference is, it excuses no more than this.
_MOST_BUDGETS = 30
_TRIALS = 8

# A verdict, and the device's tensor that it is about.
Finding = tuple[TensorParity, Array]


def weigh_evidence(
    findings: Sequence[Finding], inference: Inference, expected: Expected, tolerance: float
) -> None:
    """Pass those of the failures that have evidence. `expected` has computed their values."""

    def failures() -> list[Finding]:
        return [each for each in findings if not each[0].passed and each[0].is_comparable]

    # A reference that cannot be computed so is no evidence.
    with suppress(ToolError, UsageError):
        if failures():
            _against_float64(failures(), expected, tolerance)
    with suppress(ToolError, UsageError):
        if failures() and inference.layers and _is_right_stepwise(inference, expected, tolerance):
            _against_rounding(failures(), expected, tolerance)


def _against_float64(failures: list[Finding], expected: Expected, tolerance: float) -> None:
    precise = expected.in_float64([result.name for result, _ in failures])
    for result, actual in failures:
        right, exact = expected.values[result.name], precise[result.name]
        if exact.shape != right.shape:
            continue
        ours, theirs = _distance(actual, exact), _distance(right, exact)
        budget = _budget(exact, expected.parts(result.name), tolerance)
        pairs = [
            (ours[part].max(), theirs[part].max(), budget[part].max())
            for part in _parts_in_excess(_distance(actual, right), budget)
        ]
        if pairs and all(
            own <= min(TIMES_THE_REFERENCE * other, _MOST_BUDGETS * allowed)
            for own, other, allowed in pairs
        ):
            own, other, _ = max(pairs)
            _excuse(
                result,
                f"against float64, the device is {own:.2g} off, and the reference {other:.2g}",
            )


def _is_right_stepwise(inference: Inference, expected: Expected, tolerance: float) -> bool:
    stepwise = copy(expected)
    stepwise.compute_stepwise(inference.tensors(), tolerance)
    return all(
        compare(name, actual, right, tolerance, stepwise.parts(name)).passed
        for tensors in (*inference.layers, inference.outputs)
        for name, actual, right in stepwise.pairs(tensors)
    )


def _against_rounding(failures: list[Finding], expected: Expected, tolerance: float) -> None:
    # For each element, the furthest that it has gone in any trial.
    moves = {result.name: np.zeros(actual.shape) for result, actual in failures}
    for trial in expected.rounded_otherwise(list(moves), _TRIALS):
        _record_moves(moves, trial, expected.values)
        for result, actual in failures:
            if result.passed:
                continue
            right, moved = expected.values[result.name], moves[result.name]
            error = _distance(actual, right)
            budget = _budget(right, expected.parts(result.name), tolerance)
            if all(_covers(moved[part], error[part]) for part in _parts_in_excess(error, budget)):
                _excuse(
                    result,
                    "every layer is within its budget on the device's own inputs to it, and the "
                    f"reference itself moves by {moved.max():.2g} under changes the size of a "
                    "rounding",
                )
        if all(result.passed for result, _ in failures):
            return


def _record_moves(
    moves: dict[str, Array], trial: Mapping[str, Array], right: Mapping[str, Array]
) -> None:
    for name, moved in moves.items():
        if trial[name].shape == moved.shape:
            distance = _distance(trial[name], right[name])
            moves[name] = np.maximum(moved, np.where(np.isfinite(distance), distance, 0))


def _covers(moved: Array, error: Array) -> bool:
    """In sum too, or one truth value that flips would excuse any number of them."""
    return bool(error.max() <= moved.max() and np.square(error).sum() <= np.square(moved).sum())


def _parts_in_excess(error: Array, budget: Array) -> Iterator[Array]:
    """A mask for each scale that breaks its budget: errors in boxes excuse none in scores."""
    for level in np.unique(budget[error > budget]):
        yield budget == level


def _budget(right: Array, parts: Array | None, tolerance: float) -> Array:
    if right.dtype.kind != "f":
        return np.zeros(right.shape)
    return np.broadcast_to(tolerance * scales(right, parts) + ABSOLUTE_TOLERANCE, right.shape)


def _distance(a: Array, b: Array) -> Array:
    """Infinite where only one is a number."""
    with np.errstate(invalid="ignore"):
        gap = np.abs(a.astype(np.float64) - b)
    if a.dtype.kind != "f":
        gap = np.maximum(gap, 1)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def _excuse(result: TensorParity, evidence: str) -> None:
    result.passed, result.problem, result.evidence = True, "", evidence
