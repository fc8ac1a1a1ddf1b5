"""The attention and embedding layers that ONNX Runtime's transformer optimiser writes."""

import math

import numpy as np

from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.dynamic_quantize import scaled_product
from edgeinfer.generator.frontend.readers.fused import layer_norm, with_bias
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    counting,
    flag,
    float_input,
    require_broadcasts,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.sequence import stack
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, INT32, INT64, Tensor, format_shape
from edgeinfer.generator.ops import Function

_LIMITS = "Float32; no rotary embedding, packed inputs or shared cache."
_SWAP = (0, 2, 1, 3)


def _heads(source: Source, x: Tensor) -> Tensor:
    """From (batch, tokens, features) to (batch, heads, tokens, features of a head)."""
    heads = source.typed_attribute("num_heads", 0)
    if len(x.shape) != 3 or heads < 1 or x.shape[2] % heads or not x.size:
        raise Refusal(f"expected tokens in {heads} heads, got {format_shape(x.shape)}")
    return transpose(source, reshape(source, x, (*x.shape[:2], heads, x.shape[2] // heads)), _SWAP)


def _kept_keys(source: Source, mask: Tensor, batch: int, keys: int) -> Tensor:
    """The mask is the ends of the sequences, their ends and then their starts, or 1s and 0s."""
    if mask.dtype != INT32 or not 1 <= len(mask.shape) <= 3:
        raise Refusal(f"expected an int32 mask, got {mask.dtype} {format_shape(mask.shape)}")
    if len(mask.shape) > 1:
        shape = (mask.shape[0], 1, math.prod(mask.shape[1:-1]), mask.shape[-1])
        return apply(source, Function.GREATER, reshape(source, mask, shape), 0)
    if mask.size not in (batch, 2 * batch):
        raise Refusal(f"expected {batch} or {2 * batch} positions as the mask, got {mask.size}")
    bounds = cast(source, reshape(source, mask, (mask.size, 1, 1, 1)), INT64)
    key = counting(source, keys, 3, 4)
    kept = apply(source, Function.LESS, key, take_ranges(source, bounds, {0: range(batch)}))
    if mask.size == batch:
        return kept
    starts = take_ranges(source, bounds, {0: range(batch, 2 * batch)})
    return apply(source, Function.AND, kept, apply(source, Function.GREATER_OR_EQUAL, key, starts))


def _attend(source: Source, q: Tensor, k: Tensor, v: Tensor, mask: int, bias: int | None) -> Tensor:
    """Operands are split into heads. `mask` and `bias` are positions among the inputs."""
    if flag(source, "do_rotary") or flag(source, "past_present_share_buffer"):
        raise Refusal("expected do_rotary and past_present_share_buffer to be 0")
    source.attribute("rotary_embedding_dim", 0)
    batch, _, queries, depth = q.shape
    keys, hidden = k.shape[2], source.typed_attribute("mask_filter_value", -10000.0)
    scores = source.read_as("MatMul", [q, transpose(source, k, (0, 1, 3, 2))])
    scores = apply(
        source, Function.MUL, scores, source.typed_attribute("scale", 0.0) or depth**-0.5
    )
    added = source.literal(np.zeros(keys), FLOAT)
    if given := source.optional(mask):
        kept = _kept_keys(source, given, batch, keys)
        added = apply(source, Function.WHERE, kept, added, hidden)
    if flag(source, "unidirectional") and queries > 1:
        latest = apply(source, Function.ADD, counting(source, queries, 0, 2), keys - queries)
        is_past = apply(source, Function.LESS_OR_EQUAL, counting(source, keys, 1, 2), latest)
        added = apply(source, Function.WHERE, is_past, added, float(np.finfo(FLOAT).min))
    if bias is not None and source.optional(bias):
        added = apply(source, Function.ADD, added, float_input(source, bias))
    require_broadcasts(added, "the mask", scores.shape)
    if added.value is None:
        scores = apply(source, Function.ADD, scores, added)
    y = source.read_as("MatMul", [source.read_as("Softmax", [scores]), v])
    return reshape(
        source, transpose(source, y, _SWAP), (batch, queries, y.size // batch // queries)
    )


def _self_attention(
    source: Source, parts: list[Tensor], mask: int, past: int, bias: int | None
) -> list[Tensor]:
    q, *latest = (_heads(source, part) for part in parts)
    if source.optional(past):
        cache = float_input(source, past, 5)
        for index, new in enumerate(latest):
            old = source.read_as("Gather", [cache, source.literal(index, INT64)])
            latest[index] = source.read_as("Concat", [old, new], axis=2)
    y = _attend(source, q, latest[0], latest[1], mask, bias)
    return [y, stack(source, latest, 0)] if source.wants_output(1) else [y]


def _thirds(source: Source, x: Tensor) -> list[Tensor]:
    """Queries, keys and values, which lie side by side along the last axis."""
    sizes = source.attribute("qkv_hidden_sizes", (x.shape[-1] // 3,) * 3)
    is_list = isinstance(sizes, tuple) and [type(size) for size in sizes] == [int] * 3
    if not is_list or sum(sizes) != x.shape[-1] or min(sizes) < 1:
        raise Refusal(f"expected three sizes that add up to {x.shape[-1]}, got {sizes}")
    spans = (range(sum(sizes[:i]), sum(sizes[: i + 1])) for i in range(3))
    return [source.folded(take_ranges(source, x, {len(x.shape) - 1: span})) for span in spans]


@reads("com.microsoft.Attention", limits=_LIMITS)
def read_attention(source: Source) -> list[Tensor]:
    source.require_inputs(2, 6)
    projected = source.read_as("MatMul", [float_input(source, 0, 3), float_input(source, 1, 2)])
    parts = _thirds(source, with_bias(source, projected, 2))
    return _self_attention(source, parts, mask=3, past=4, bias=5)


@reads("com.microsoft.QAttention", limits="As com.microsoft.Attention, with 8-bit operands.")
def read_quantised_attention(source: Source) -> list[Tensor]:
    source.require_inputs(5, 9)
    operands = [source.input(0), source.input(1), source.optional(6), source.optional(7)]
    projected = scaled_product(source, operands, float_input(source, 3), float_input(source, 4))
    parts = _thirds(source, with_bias(source, projected, 2))
    return _self_attention(source, parts, mask=5, past=8, bias=None)


@reads("com.microsoft.MultiHeadAttention", limits=_LIMITS)
def read_multi_head_attention(source: Source) -> list[Tensor]:
    source.require_inputs(3, 8)
    parts, start = [float_input(source, index, 3) for index in range(3)], 0
    for index, part in enumerate(parts):
        # Keys and values may come split into heads, and then have their bias already.
        if index == 0 or len(part.shape) != 4:
            if source.optional(3):
                span = range(float_input(source, 3, 1).shape[0])[start : start + part.shape[2]]
                bias, start = take_ranges(source, source.input(3), {0: span}), span.stop
                part = apply(source, Function.ADD, part, bias)
            parts[index] = _heads(source, part)
        if index and source.optional(5 + index):
            past = float_input(source, 5 + index)
            parts[index] = source.read_as("Concat", [past, parts[index]], axis=2)
    q, k, v = parts
    return [_attend(source, q, k, v, mask=4, bias=5), k, v]


@reads("com.microsoft.RotaryEmbedding", limits="Float32; no packed batches.")
def read_rotary_embedding(source: Source) -> Tensor:
    source.require_inputs(4, 4)
    x, positions, cos = float_input(source, 0, 3), source.input(1), float_input(source, 2, 2)
    if flag(source, "is_packed_batching") or source.typed_attribute("scale", 1.0) != 1:
        raise Refusal("expected is_packed_batching of 0 and a scale of 1")
    half, heads = cos.shape[1], source.typed_attribute("num_heads", 0)
    partial = source.typed_attribute("rotary_embedding_dim", 0)
    if len(x.shape) == 4:
        lines = transpose(source, x, _SWAP)
    else:
        depth = x.shape[2] // heads if partial and heads else 2 * half
        lines = source.read_as("Reshape", [x, source.literal((0, 0, -1, depth), INT64)])
    batch, tokens, _, depth = lines.shape
    if 2 * half != (partial or depth) or partial > depth or len(cos.shape) != 2:
        raise Refusal(f"expected {(partial or depth) // 2} angles a position, got {half}")
    if positions.size == 1:
        first = reshape(source, cast(source, positions, INT64), (1, 1))
        positions = apply(source, Function.ADD, first, counting(source, tokens, 1, 2))
    require_broadcasts(positions, "position_ids", (batch, tokens))
    positions = reshape(source, positions, (*positions.shape, 1))
    tables = cos, shaped_input(source, 3, "sin_cache", cos.shape)
    cos, sin = (source.read_as("Gather", [table, positions]) for table in tables)
    interleaved = flag(source, "interleaved")
    spans = (
        range(i, 2 * half, 2) if interleaved else range(i * half, (i + 1) * half) for i in (0, 1)
    )
    a, b = (take_ranges(source, lines, {3: span}) for span in spans)
    turned = [
        apply(
            source,
            sign,
            apply(source, Function.MUL, own, cos),
            apply(source, Function.MUL, other, sin),
        )
        for sign, own, other in ((Function.SUB, a, b), (Function.ADD, b, a))
    ]
    y = reshape(source, stack(source, turned, 3 + interleaved), (*lines.shape[:3], 2 * half))
    if 2 * half < depth:
        rest = take_ranges(source, lines, {3: range(2 * half, depth)})
        y = source.read_as("Concat", [y, rest], axis=3)
    return transpose(source, y, _SWAP) if len(x.shape) == 4 else reshape(source, y, x.shape)


@reads("com.microsoft.EmbedLayerNormalization", limits="Float32. Indices as for Gather.")
def read_embed_layer_norm(source: Source) -> list[Tensor]:
    source.require_inputs(7, 9)
    source.attribute("mask_index_type", 1)
    tokens = source.input(0)
    if len(tokens.shape) != 2:
        raise Refusal(f"expected batch x tokens, got {format_shape(tokens.shape)}")
    positions = source.optional(8) or source.folded(counting(source, tokens.shape[1], 1, 2))
    total = source.read_as("Gather", [float_input(source, 2, 2), tokens])
    for table, indices in ((3, positions), (4, source.optional(1))):
        if indices:
            rows = source.read_as("Gather", [float_input(source, table, 2), indices])
            require_broadcasts(rows, "an embedding", total.shape)
            total = apply(source, Function.ADD, total, rows)
    lengths = source.literal(np.zeros(tokens.shape[0]), INT32)
    if mask := source.optional(7):
        ones = cast(source, apply(source, Function.EQUAL, mask, 1), INT32)
        lengths = source.read_as("ReduceSum", [ones], 11, axes=(1,), keepdims=0)
    return [layer_norm(source, total, 5, 6), lengths, total]
