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


@dataclass(frozen=True, kw_only=True)
class Attention(Parameters):
    header = "ei/ops/attention.h"
    uses_scratch = True

    queries: View
    keys: RightMatrix
    values: RightMatrix
    mask: View | None = None
    output: View
    heads: Axes
    rows: int
    block_rows: int
    query_step: int
    mask_step: int = 0
    output_step: int
    scale: Learned
    nan_is_zero: bool = False


@lowers(ops.ScaledAttention)
def lower_attention(builder: Builder, node: Node[ops.ScaledAttention]) -> None:
    queries, keys, values = (node.input(index) for index in range(3))
    mask, y, profile = node.optional(3), node.output, builder.profile
    batch, (depth, length) = y.shape[:-2], keys.shape[-2:]
    reads = [(queries, with_contiguous_rows(builder, node, queries))]
    reads += [(keys, builder.view(keys)), (values, builder.view(values))]
    sources = [batched(view, batch) for _, view in reads]
    mask_view = None
    if mask is not None:
        reads.append((mask, with_contiguous_rows(builder, node, mask)))
        mask_view = reads[-1][1].broadcast((*y.shape[:-1], length))
    y_view = builder.output(y, matmul_order(builder, y))
    nest = merged_loops([*sources, y_view, mask_view or y_view], range(len(batch)))
    # The scores of a block of rows take about half of L1.
    tiles = profile.l1_kib * 1024 // 2 // (4 * greatest(length) * profile.tile_pixels)
    block_rows = min(max(tiles, 2), 12) * profile.tile_pixels
    op = Attention(
        queries=sources[0],
        keys=right_matrix(sources[1]),
        values=right_matrix(sources[2]),
        mask=mask_view,
        output=y_view,
        heads=Axes.of(nest),
        rows=y.shape[-2],
        block_rows=block_rows,
        query_step=sources[0].strides[-2],
        mask_step=mask_view.strides[-2] if mask_view else 0,
        output_step=y_view.strides[-2],
        scale=builder.learned(f"{node.name}:scale", node.op.scale),
        nan_is_zero=node.op.nan_is_zero,
    )
    packed = depth * align(length, profile.lanes) + length * align(y.shape[-1], profile.lanes)
    builder.call(
        node,
        op,
        "attention",
        reads,
        [(y, y_view)],
        takes_empty=True,
        scratch_bytes=4 * (packed + block_rows * length),
        flops=2 * math.prod(y.shape[:-1]) * length * (depth + y.shape[-1]),
    )
