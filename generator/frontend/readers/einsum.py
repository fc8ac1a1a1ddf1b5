"""Einsum, as transposes, sums and matrix multiplications taken from left to right."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from edgeinfer.generator.frontend.readers.matmul import emit_matmul
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    broadcast_shape,
    float_input,
    require_finite,
    reshape,
    transpose,
)
from edgeinfer.generator.frontend.readers.reduce import emit_reduce
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Shape, Tensor, format_shape
from edgeinfer.generator.ops import Function

_TERM = r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"


class _Term(NamedTuple):
    tensor: Tensor
    # A letter for each axis; those of an ellipsis are numbered from its end.
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> Shape:
        known = dict(zip(self.labels, self.tensor.shape, strict=True))
        return tuple(known.get(label, 1) for label in labels)


@reads("Einsum", limits="Finite weights. On integers, as MatMul.")
def read_einsum(source: Source) -> Tensor:
    equation = source.attribute("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    texts = left.split(",")
    if len(texts) != len(source.inputs) or not all(re.fullmatch(_TERM, t) for t in [*texts, right]):
        raise Refusal(f"expected an equation for {len(source.inputs)} operands, got {equation!r}")
    is_float = source.input(0).dtype.kind == "f"
    operands = (float_input(source, i) if is_float else source.input(i) for i in range(len(texts)))
    terms = [_term(source, tensor, text) for tensor, text in zip(operands, texts, strict=True)]
    require_finite(*source.inputs)
    present = {label for term in terms for label in term.labels}
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    hidden = {label for label in present if label.isdigit()}
    wanted = _labels(right, len(hidden))
    if len(set(wanted)) != len(wanted) or not hidden <= set(wanted) <= present:
        raise Refusal(
            f"expected the result's labels once each, from the operands', in {equation!r}"
        )

    result, *rest = terms
    while rest:
        other = rest.pop(0)
        needed = {*wanted, *(label for term in rest for label in term.labels)}
        result = _contract(source, result, other, needed)
    result = _summed(source, result, wanted)
    return _arranged(source, result, wanted, result.sizes(wanted))


def _labels(text: str, hidden: int) -> list[str]:
    before, dots, after = text.partition("...")
    return [*before, *map(str, range(hidden if dots else 0, 0, -1)), *after]


def _term(source: Source, tensor: Tensor, text: str) -> _Term:
    labels = _labels(text, len(tensor.shape) - len(text.replace(".", "")))
    sizes = dict(zip(labels, tensor.shape, strict=False))
    if tuple(map(sizes.get, labels)) != tensor.shape:
        raise Refusal(
            f"expected a label for each axis of {format_shape(tensor.shape)}, and one length for "
            f"each label, got {text!r}"
        )
    # A label that comes twice takes a diagonal.
    while twice := next((label for label in labels if labels.count(label) > 1), None):
        pair = [axis for axis, label in enumerate(labels) if label == twice][:2]
        others, size = [axis for axis in range(len(labels)) if axis not in pair], sizes[twice]
        moved = transpose(source, tensor, (*others, *pair))
        flat = reshape(source, moved, (*moved.shape[:-2], size * size))
        tensor = source.folded(
            take_ranges(source, flat, {len(others): range(0, size * size, size + 1)})
        )
        labels = [*(labels[axis] for axis in others), twice]
    return _Term(tensor, labels)


def _summed(source: Source, term: _Term, needed: Collection[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    if not axes:
        return term
    kept = [label for label in term.labels if label in needed]
    total = emit_reduce(source, term.tensor, "sum", axes)
    return _Term(reshape(source, total, term.sizes(kept)), kept)


def _arranged(source: Source, term: _Term, order: Sequence[str], shape: Shape) -> Tensor:
    perm = tuple(term.labels.index(label) for label in order if label in term.labels)
    in_order = perm == tuple(sorted(perm))
    return reshape(source, term.tensor if in_order else transpose(source, term.tensor, perm), shape)


def _contract(source: Source, a: _Term, b: _Term, needed: set[str]) -> _Term:
    a = _summed(source, a, needed.union(b.labels))
    b = _summed(source, b, needed.union(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    broadcast_shape(a.sizes(shared), b.sizes(shared))
    depth = [x for x in shared if x not in needed and a.sizes([x]) == b.sizes([x])]
    batch = [label for label in shared if label not in depth]
    rows, columns = ([x for x in term.labels if x not in shared] for term in (a, b))
    labels = batch + rows + columns
    if not depth:
        factors = (_arranged(source, term, labels, term.sizes(labels)) for term in (a, b))
        return _Term(apply(source, Function.MUL, *factors), labels)

    def matrices(term: _Term, down: list[str], across: list[str]) -> Tensor:
        shape = (*term.sizes(batch), math.prod(term.sizes(down)), math.prod(term.sizes(across)))
        return _arranged(source, term, batch + down + across, shape)

    y = emit_matmul(source, matrices(a, rows, depth), matrices(b, depth, columns))
    return _Term(reshape(source, y, y.shape[:-2] + a.sizes(rows) + b.sizes(columns)), labels)
