"""Whether an engine's outputs are right."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from benchmarks.cases import Case
from edgeinfer.checking.parity.compare import compare
from edgeinfer.checking.parity.evidence import TIMES_THE_REFERENCE
from edgeinfer.checking.parity.limits import TOLERANCE
from edgeinfer.checking.parity.noise import snr_db
from edgeinfer.generator.graph import BYTES, FLOAT

# A peer's larger Winograd tiles round more than ours, which is no reason to leave it out.
_PEER_TOLERANCE = 10 * TOLERANCE
# Single rounding steps compound, until two right int8 engines differ by up to 8% of the largest
# logit. Few values come near that, which the second limit holds an engine to. Sums in
# half precision drift nearly as far.
_COARSE_TOLERANCE = 0.1
_COARSE_LEAST_DB = 25
# Peers sum in halves throughout, and on AVX2 some let int8 sums saturate. Their users live with
# that noise, so leaving them out would flatter us.
_COARSE_PEER_LEAST_DB = 15
# Right engines drift further still where every tensor is quantised, a detector's boxes too, or
# where one has scales of its own. It may be this much further off than a right one is.
_DRIFT_DB = 6


def check_outputs(
    case: Case, outputs: Sequence[NDArray[Any]], engine: str, *, is_ours: bool
) -> tuple[str, float]:
    """What is wrong, if anything, and the largest error as a share of the largest value."""
    if [array.size for array in outputs] != [array.size for array in case.expected.values()]:
        return "wrong output: the sizes are not the model's", 0
    is_coarse = case.precision != "fp32"
    tolerance = _COARSE_TOLERANCE if is_coarse else TOLERANCE if is_ours else _PEER_TOLERANCE
    may_drift = case.is_quantised_throughout or case.delegated is not None
    may_be_noisy = is_coarse and not is_ours and not may_drift
    problem, error = "", 0.0
    for actual, (name, expected) in zip(outputs, case.expected.items(), strict=True):
        # ncnn drops the batch axis and narrows integers.
        actual = actual.reshape(expected.shape).astype(expected.dtype)
        if case.is_quantised and expected.dtype in BYTES:
            actual, expected = actual.astype(FLOAT), expected.astype(FLOAT)
        parity = compare(name, actual, expected, tolerance)
        error = max(error, parity.relative_error)
        if _drifts_as_a_right_engine(case, engine, name, actual):
            continue
        if case.precise and _is_as_close_as_the_reference(actual, expected, case.precise[name]):
            continue
        if may_be_noisy and snr_db(actual, expected) >= _COARSE_PEER_LEAST_DB:
            continue
        if not parity.passed:
            problem = f"wrong output: {name} {parity.problem}"
        elif is_coarse and (ratio := snr_db(actual, expected)) < _COARSE_LEAST_DB:
            problem = f"wrong output: {name} has a signal-to-noise ratio of {ratio:.0f} dB"
    return problem, error


def _is_as_close_as_the_reference(
    actual: NDArray[Any], expected: NDArray[Any], precise: NDArray[Any]
) -> bool:
    """The evidence that parity takes."""
    return bool(abs(actual - precise).max() <= TIMES_THE_REFERENCE * abs(expected - precise).max())


def _drifts_as_a_right_engine(case: Case, engine: str, name: str, actual: NDArray[Any]) -> bool:
    if case.delegated:
        exact, right = case.expected[name], case.delegated[name]
    elif case.original and (case.is_quantised_throughout or engine == "ncnn"):
        exact, right = case.original.expected[name], case.expected[name]
    else:
        return False
    actual, exact, right = (each.astype(FLOAT) for each in (actual, exact, right))
    return snr_db(actual, exact) >= snr_db(right, exact) - _DRIFT_DB
