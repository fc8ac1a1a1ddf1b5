"""Operators that compare positions with indices."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    counting,
    float_input,
    reshape,
    transpose,
)
from edgeinfer.generator.frontend.readers.scatter import require_shape
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, INT64, Tensor, format_shape
from edgeinfer.generator.ops import Function


@reads("OneHot", limits="Constant depth.")
def read_one_hot(source: Source) -> Tensor:
    indices, values = cast(source, source.input(0), INT64), source.input(2)
    depth = source.constant(1, "depth")
    if depth.size != 1 or not depth.item() >= 1:
        raise Refusal(f"expected one positive depth, got {format_shape(depth.shape)}: {depth}")
    require_shape(values, "values", (2,))
    count, rank = int(depth.item()), len(indices.shape) + 1
    axis = source.axis(source.attribute("axis", -1), rank)
    indices = reshape(source, indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    from_end = apply(source, Function.ADD, indices, count)
    is_negative = apply(source, Function.LESS, indices, 0)
    indices = apply(source, Function.WHERE, is_negative, from_end, indices)
    off, on = (take_ranges(source, values, {0: range(i, i + 1)}) for i in (0, 1))
    return apply(source, Function.WHERE, _is_at(source, indices, count, axis), on, off)


@reads("Hardmax", limits="Float32.")
def read_hardmax(source: Source) -> Tensor:
    x, flattens = float_input(source, 0, 1), source.opset < 13
    axis = source.axis(source.attribute("axis", 1 if flattens else -1), len(x.shape))
    lines = source.read_as("Flatten", [x], axis=axis) if flattens else x
    axis = 1 if flattens else axis
    best = source.read_as("ArgMax", [lines], axis=axis)
    hot = cast(source, _is_at(source, best, lines.shape[axis], axis), FLOAT)
    return reshape(source, hot, x.shape)


def _is_at(source: Source, indices: Tensor, count: int, axis: int) -> Tensor:
    """Floats hold every position exactly, and are compared a vector at a time."""
    positions = counting(source, count, axis, len(indices.shape))
    return apply(source, Function.EQUAL, *(cast(source, x, FLOAT) for x in (indices, positions)))


@reads(
    "ReverseSequence", limits="A length that is too long at run time gives NaN (0 for integers)."
)
def read_reverse_sequence(source: Source) -> Tensor:
    x, lengths = source.input(0), source.input(1)
    time, batch = source.attribute("time_axis", 0), source.attribute("batch_axis", 1)
    if {time, batch} != {0, 1} or len(x.shape) < 2:
        raise Refusal(f"expected time and batch as the first two axes, got {time} and {batch}")
    require_shape(lengths, "sequence_lens", (x.shape[batch],))
    steps, rank = x.shape[time], len(x.shape)
    if lengths.value is not None and not np.all((lengths.value >= 0) & (lengths.value <= steps)):
        raise Refusal(f"expected lengths from 0 to {steps}, got others in {lengths.name!r}")
    lengths = reshape(source, lengths, (lengths.size,) + (1,) * (rank - 1 - batch))
    step = counting(source, steps, time, rank)
    mirrored = apply(source, Function.SUB, apply(source, Function.SUB, lengths, 1), step)
    index = apply(
        source, Function.WHERE, apply(source, Function.LESS, step, lengths), mirrored, step
    )
    spread = source.emit(ops.Expand(), [index], x.shape)
    return source.emit(ops.GatherElements(time), [x, spread], x.shape)


@reads("TfIdfVectorizer", limits="Integer tokens.")
def read_tf_idf(source: Source) -> Tensor:
    """Compares each window of tokens with each n-gram of its length."""
    x, pool = cast(source, source.input(0), INT64), np.array(source.attribute("pool_int64s"))
    starts, places = source.attribute("ngram_counts"), np.array(source.attribute("ngram_indexes"))
    least, most = source.attribute("min_gram_length"), source.attribute("max_gram_length")
    skips, mode = source.attribute("max_skip_count"), source.attribute("mode")
    if len(x.shape) not in (1, 2) or mode not in ("TF", "IDF", "TFIDF") or places.min() < 0:
        raise Refusal("expected rows of tokens, a mode of TF, IDF or TFIDF, and no negative index")
    if max(skips, len(starts)) > 32:
        raise Refusal("expected n-grams and skips of at most 32 tokens, got longer ones")
    rows, length, width = x.size // x.shape[-1], x.shape[-1], int(places.max()) + 1
    source.reserve_table(rows * width, 1)
    tokens = transpose(source, reshape(source, x, (rows, length, 1)), (0, 2, 1))
    counts, seen = source.literal(np.zeros((rows, width)), FLOAT), 0
    for n, part in enumerate(np.split(pool, starts)[1:], start=1):
        grams = part.reshape(-1, n)
        own, seen = places[seen : seen + len(grams)].reshape(1, len(grams)), seen + len(grams)
        for gap in range(1, skips + 2 if n > 1 else 2) if least <= n <= most else ():
            if (windows := length - (n - 1) * gap) < 1 or not len(grams):
                break
            found = source.literal(True, np.dtype(bool))
            for i in range(n):
                column = take_ranges(source, tokens, {2: range(i * gap, i * gap + windows)})
                same = apply(
                    source, Function.EQUAL, column, source.literal(grams[:, i, None], INT64)
                )
                found = apply(source, Function.AND, found, same)
            hits = source.read_as(
                "ReduceSum", [cast(source, found, FLOAT)], 11, axes=(2,), keepdims=0
            )
            inputs = [counts, source.literal(own, INT64), hits]
            counts = source.emit(ops.Scatter(1, "add"), inputs, counts.shape)
    weights = source.attribute("weights", ())
    if mode == "IDF":
        counts = apply(source, Function.MIN, counts, 1)
    if mode != "TF" and weights:
        counts = apply(source, Function.MUL, counts, source.literal(weights, FLOAT))
    return reshape(source, counts, (*x.shape[:-1], width))
