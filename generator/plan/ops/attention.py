"""ScaledAttention, which passes/fuse_attention.py makes of two MatMuls and a Softmax."""

import math
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, merged_loops
from edgeinfer.generator.plan.ops.matmul import (
    RightMatrix,
    batched,
    matmul_order,
    right_matrix,
    with_contiguous_rows,
)
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import Learned, Parameters
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import View

# As in attention.h.
_MOST_BLOCK_KEYS, _MOST_BLOCK_ROWS = 256, 96


@dataclass(frozen=True, kw_only=True)
class Attention(Parameters):
    header = "ei/ops/attention.h"
    uses_scratch = True

    queries: View
    keys: RightMatrix
    values: RightMatrix
    mask: View | None = None
    output: View
    weights: View | None = None
    heads: Axes
    rows: Axes
    block_rows: int
    scale: Learned
    nan_is_zero: bool = False


@lowers(ops.ScaledAttention)
def lower_attention(builder: Builder, node: Node[ops.ScaledAttention]) -> None:
    queries, keys, values = (node.input(index) for index in range(3))
    mask, y, profile = node.optional(3), node.outputs[0], builder.profile
    batch, (depth, length) = y.shape[:-2], keys.shape[-2:]
    reads = [(queries, with_contiguous_rows(builder, node, queries))]
    reads += [(keys, builder.view(keys)), (values, builder.view(values))]
    sources = [batched(view, batch) for _, view in reads]
    mask_view = None
    if mask is not None:
        reads.append((mask, with_contiguous_rows(builder, node, mask)))
        mask_view = reads[-1][1].broadcast((*y.shape[:-1], length))
    y_view = builder.output(y, matmul_order(builder, y))
    writes = [(y, y_view), *((tensor, builder.output(tensor)) for tensor in node.outputs[1:])]
    weights_view = writes[1][1] if len(writes) > 1 else None
    results = [y_view, mask_view or y_view, weights_view or y_view]
    # Heads that share their keys and values are more rows of one head.
    shared = [a for a in range(len(batch)) if sources[1].strides[a] == sources[2].strides[a] == 0]
    own = [axis for axis in range(len(batch)) if axis not in shared]
    nest = merged_loops([*sources, *results], own)
    rows = merged_loops([sources[0], *results], [*shared, len(batch)])
    block_keys = align(min(greatest(length), _MOST_BLOCK_KEYS), profile.lanes)
    # The scores of a block of rows take about half of L1.
    tiles = profile.l1_kib * 1024 // 2 // (4 * block_keys * profile.tile_pixels)
    block_rows = min(min(max(tiles, 2), 12) * profile.tile_pixels, _MOST_BLOCK_ROWS)
    op = Attention(
        queries=sources[0],
        keys=right_matrix(sources[1]),
        values=right_matrix(sources[2]),
        mask=mask_view,
        output=y_view,
        weights=weights_view,
        heads=Axes.of(nest),
        rows=Axes.of(rows),
        block_rows=block_rows,
        scale=builder.learned(f"{node.name}:scale", node.op.scale),
        nan_is_zero=node.op.nan_is_zero,
    )
    packed = depth + align(greatest(y.shape[-1]), profile.lanes)
    builder.call(
        node,
        op,
        "attention",
        reads,
        writes,
        takes_empty=True,
        scratch_bytes=4 * block_keys * (packed + block_rows),
        flops=2 * math.prod(y.shape[:-1]) * length * (depth + y.shape[-1]),
    )
