"""The parity rule for one tensor."""

import numpy as np

from edgeinfer.core.classes import score_rows
from edgeinfer.deploy.parity.result import TensorParity
from edgeinfer.deploy.parity.scales import scales
from edgeinfer.generator.graph import Array, format_shape

TOLERANCE = 1e-4
ABSOLUTE_TOLERANCE = 1e-6
# Two classes this close, as a share of the largest score, are tied whatever the tolerance is.
_CLASS_TIE = 1e-5


def compare(
    name: str,
    actual: Array,
    expected: Array,
    tolerance: float = TOLERANCE,
    parts: Array | None = None,
) -> TensorParity:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return TensorParity(
            name=name,
            passed=False,
            max_abs_error=0,
            mean_abs_error=0,
            relative_error=0,
            budget_used=0,
            cosine=0,
            problem=f"is {_kind(actual)} where the reference is {_kind(expected)}",
        )
    finite = np.isfinite(actual) & np.isfinite(expected)
    ours, theirs = (np.where(finite, each, 0).astype(np.float64) for each in (actual, expected))
    error = np.abs(ours - theirs)
    if expected.dtype.kind == "f":
        scale = scales(expected, parts)
        must_be_equal = ~finite
    else:
        scale = np.abs(theirs).max(initial=0)
        must_be_equal = finite
    budget = np.broadcast_to(tolerance * scale + ABSOLUTE_TOLERANCE, error.shape)
    used = error / budget
    unequal = must_be_equal & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))

    problem = ""
    if unequal.any():
        problem = (
            f"differs in {np.count_nonzero(unequal)} of {actual.size} values that must match "
            f"exactly: {_example(actual, expected, unequal)}"
        )
    elif used.max(initial=0) > 1:
        worst = used.argmax()
        problem = (
            f"is off by {error.flat[worst]:.3g} where {budget.flat[worst]:.3g} is allowed: "
            f"{_example(actual, expected, used)}"
        )
    # With this floor, a tensor of rounding noise has a small relative error and not a huge one.
    floor = ABSOLUTE_TOLERANCE / TOLERANCE
    return TensorParity(
        name=name,
        passed=not problem,
        max_abs_error=error.max(initial=0),
        mean_abs_error=error.sum() / max(1, np.count_nonzero(finite)),
        relative_error=(error / np.maximum(scale, floor)).max(initial=0),
        budget_used=used.max(initial=0),
        cosine=_cosine(ours.ravel(), theirs.ravel()),
        problem=problem,
    )


def top_class_problem(actual: Array, expected: Array) -> str:
    """For a classifier's scores; empty when every row's top class is the reference's, or tied."""
    for ours, theirs in zip(score_rows(actual), score_rows(expected), strict=True):
        chosen, right = ours.argmax(), theirs.argmax()
        tie = _CLASS_TIE * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        if float(theirs[chosen]) < float(theirs[right]) - tie:
            return f"has top class {chosen} where the reference has {right}"
    return ""


def _cosine(ours: Array, theirs: Array) -> float:
    norms = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
    if norms == 0:
        return float(np.array_equal(ours, theirs))
    return float(np.clip(ours @ theirs / norms, -1, 1))


def _kind(array: Array) -> str:
    return f"{array.dtype} {format_shape(array.shape)}"


def _example(actual: Array, expected: Array, badness: Array) -> str:
    index = np.unravel_index(badness.argmax(), actual.shape)
    return f"at {[int(i) for i in index]}, {actual[index]!s} against {expected[index]!s}"
