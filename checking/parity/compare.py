"""The parity rules for one tensor."""

import numpy as np

from edgeinfer.checking.parity.limits import ABSOLUTE_TOLERANCE, TOLERANCE, Limits
from edgeinfer.checking.parity.noise import amplitudes, db_text, snr_db
from edgeinfer.checking.parity.result import TensorParity
from edgeinfer.checking.parity.scales import scales
from edgeinfer.core.classes import score_rows
from edgeinfer.generator.graph import Array, format_shape

# Two classes this close, as a share of the largest score, are tied whatever the tolerance is.
_CLASS_TIE = 1e-5


def compare(
    name: str,
    actual: Array,
    expected: Array,
    tolerance: float = TOLERANCE,
    parts: Array | None = None,
) -> TensorParity:
    """The fp32 rule, by which all but finite floats must be equal."""
    if not alike(actual, expected):
        return TensorParity(
            name=name,
            passed=False,
            max_abs_error=0,
            mean_abs_error=0,
            relative_error=0,
            budget_used=0,
            cosine=0,
            is_comparable=False,
            problem=f"is {_kind(actual)} where the reference is {_kind(expected)}",
        )
    finite = np.isfinite(actual) & np.isfinite(expected)
    ours, theirs = (np.where(finite, each, 0).astype(np.float64) for each in (actual, expected))
    error = np.abs(ours - theirs)
    is_float = expected.dtype.kind == "f"
    scale = scales(expected, parts) if is_float else np.abs(theirs).max(initial=0)
    budget = np.broadcast_to(tolerance * scale + ABSOLUTE_TOLERANCE, error.shape)
    used = error / budget

    problem = _inequality(actual, expected, ~finite if is_float else finite)
    if not problem and used.max(initial=0) > 1:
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


def compare_half(
    name: str, actual: Array, expected: Array, limits: Limits, parts: Array | None = None
) -> TensorParity:
    """The fp16 rule. Without `parts`, the whole tensor is judged at one scale."""
    result = compare(name, actual, expected, parts=parts)
    if not alike(actual, expected) or expected.dtype.kind != "f":
        return result
    result.snr_db = snr_db(actual, expected, parts)
    result.budget_used = max(
        noise / (limits.noise_share * signal + ABSOLUTE_TOLERANCE)
        for signal, noise in amplitudes(actual, expected, parts)
    )
    problem = _inequality(actual, expected, ~(np.isfinite(actual) & np.isfinite(expected)))
    if not problem and result.budget_used > 1:
        problem = (
            f"has a signal-to-noise ratio of {db_text(result.snr_db)}, where "
            f"{limits.min_snr_db:g} dB is needed"
        )
    lost = np.isfinite(expected) & ~np.isfinite(actual)
    if lost.any():
        problem = f"overflows fp16: {_example(actual, expected, lost)}"
    result.passed, result.problem = not problem, problem
    return result


def compare_quantised(name: str, actual: Array, expected: Array, limits: Limits) -> TensorParity:
    """The int8 rule, for a tensor that was rounded to its steps."""
    result = compare(name, actual, expected)
    if not alike(actual, expected):
        return result
    steps = np.abs(actual.astype(np.int64) - expected)
    result.steps = int(steps.max(initial=0))
    result.passed = result.steps <= limits.max_steps
    result.budget_used = result.steps / (limits.max_steps or 0.5)
    result.problem = (
        ""
        if result.passed
        else f"is off by more than {limits.max_steps} step{'s' * (limits.max_steps != 1)} in "
        f"{np.count_nonzero(steps > limits.max_steps)} of {actual.size} values: "
        f"{_example(actual, expected, steps)}"
    )
    return result


def top_class_problem(actual: Array, expected: Array) -> str:
    """For a classifier's scores; empty when every row's top class is the reference's, or tied."""
    for ours, theirs in zip(score_rows(actual), score_rows(expected), strict=True):
        chosen, right = ours.argmax(), theirs.argmax()
        tie = _CLASS_TIE * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        if float(theirs[chosen]) < float(theirs[right]) - tie:
            return f"has top class {chosen} where the reference has {right}"
    return ""


def alike(actual: Array, expected: Array) -> bool:
    return (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def _inequality(actual: Array, expected: Array, must_be_equal: Array) -> str:
    unequal = must_be_equal & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if not unequal.any():
        return ""
    return (
        f"differs in {np.count_nonzero(unequal)} of {actual.size} values that must match "
        f"exactly: {_example(actual, expected, unequal)}"
    )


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
