"""Marks the layers whose sums are put to an exact test, such as a count of a mask's pixels.

A plain sum of whole numbers is exact, and one of zeros is zero. Winograd's is neither, nor is one
with a scale folded into its weights, and a comparison or a divisor makes much of the difference.
"""

from collections import defaultdict
from dataclasses import replace
from enum import IntEnum

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Function

_TESTS = (
    *(Function.EQUAL, Function.LESS, Function.GREATER),
    *(Function.LESS_OR_EQUAL, Function.GREATER_OR_EQUAL),
    *(Function.FLOOR, Function.CEIL, Function.ROUND, Function.SIGN, Function.MOD, Function.FMOD),
    Function.RECIPROCAL,
)
_THRESHOLDS = ("thresholded_relu", "shrink")
_PIECEWISE_LINEAR = ("clip", "leaky_relu", "hard_sigmoid")
_SMOOTH_FUNCTIONS = (Function.EXP, Function.ERF, Function.SIN, Function.COS)
_SMOOTH_LAYERS = (
    *(ops.Softmax, ops.ScaledAttention, ops.Recurrent),
    *(ops.LayerNorm, ops.GroupNorm, ops.LRN),
)


class _Need(IntEnum):
    """What is asked of the layers that a tensor comes from."""

    NOTHING = 0
    # Of the nearest: no Winograd.
    NEAREST_PLAIN = 1
    # Of all: no Winograd.
    PLAIN = 2
    # Of all: no Winograd. Of the nearest: no halves and no folding either.
    EXACT = 3


def keep_sums_plain(graph: Graph) -> None:
    links = Links(graph)
    needs: defaultdict[Tensor, _Need] = defaultdict(lambda: _Need.NOTHING)
    for node in reversed(graph.nodes):
        need = max(needs[tensor] for tensor in node.outputs)
        if need and is_a(node, ops.Linear):
            node.op = replace(node.op, plain=True, exact=node.op.exact or need is _Need.EXACT)
            need = _Need.NOTHING if need is _Need.NEAREST_PLAIN else _Need.PLAIN
        for position, tensor in enumerate(node.inputs):
            if tensor is not None and tensor.dtype.kind == "f":
                needs[tensor] = max(needs[tensor], _need_of_input(node, position, need, links))


def _need_of_input(node: Node, position: int, of_result: _Need, links: Links) -> _Need:
    if is_a(node, ops.Activation):
        if node.op.kind in _THRESHOLDS:
            return _Need.EXACT
        return of_result if node.op.kind in _PIECEWISE_LINEAR else _Need.NOTHING
    if node.op in _SMOOTH_FUNCTIONS or is_a(node, *_SMOOTH_LAYERS):
        return _Need.NOTHING
    if is_a(node, ops.Cast) and node.output.dtype.kind != "f":
        return _Need.EXACT
    if node.op in _TESTS or _is_divisor(node, position):
        return _Need.EXACT
    if is_a(node, ops.ArgBest, ops.TopK):
        # Equal counts must tie. Scores from a whole backbone do not, and it keeps its speed.
        return max(of_result, _Need.NEAREST_PLAIN)
    if _is_norm(node, links):
        # It is zero only if all its terms are, which is no reason to slow a whole backbone.
        return min(of_result, _Need.NEAREST_PLAIN)
    if node.op in (Function.SQRT, Function.LOG):
        # A zero that comes out just below zero gives NaN.
        return max(of_result, _Need.NEAREST_PLAIN)
    return of_result


def _is_divisor(node: Node, position: int) -> bool:
    if node.op is Function.POW and position == 0:
        exponent = node.input(1).value
        return exponent is None or bool((exponent < 0).any())
    return node.op is Function.DIV and position == 1


def _is_norm(node: Node, links: Links) -> bool:
    if not is_a(node, ops.Reduce):
        return False
    terms = links.writer.get(node.input(0))
    is_of_squares = terms is not None and (
        terms.op is Function.POW or (terms.op is Function.MUL and len(set(terms.inputs)) == 1)
    )
    return is_of_squares or node.op.kind in ("l2", "sum_square")
