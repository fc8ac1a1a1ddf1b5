"""MatMul, whose right-hand matrix is packed at run time."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Tensor, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, merged_loops
from edgeinfer.generator.plan.placement import reshaped_order
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.symbolic import greatest
from edgeinfer.generator.view import Order, View


@dataclass(frozen=True, kw_only=True)
class RightMatrix(Parameters):
    header = "ei/ops/matmul.h"

    data: View
    depth: int
    columns: int
    depth_step: int
    column_step: int


@dataclass(frozen=True, kw_only=True)
class MatMul(Parameters):
    header = "ei/ops/matmul.h"
    uses_scratch = True

    left: View
    right: RightMatrix
    output: View
    batch: Axes
    rows: int
    left_step: int
    output_step: int
    block_columns: int


def batched(view: View, batch: tuple[int, ...]) -> View:
    return view.broadcast(batch + view.shape[-2:])


def right_matrix(view: View) -> RightMatrix:
    return RightMatrix(
        data=view,
        depth=view.shape[-2],
        columns=view.shape[-1],
        depth_step=view.strides[-2],
        column_step=view.strides[-1],
    )


def with_contiguous_rows(builder: Builder, node: Node, tensor: Tensor) -> View:
    return builder.contiguous(node, tensor, tuple(range(len(tensor.shape))))


def matmul_order(builder: Builder, y: Tensor) -> Order:
    """Attention puts its heads back side by side, which is free if they are written that way."""
    last, result = len(y.shape) - 1, y
    while is_a(reader := builder.links.sole_reader(result), ops.Reshape):
        result = reader.output
    if is_a(reader, ops.Transpose) and reader.op.perm[-1] == len(result.shape) - 1:
        order = tuple(reader.op.perm)
        order = order if result is y else reshaped_order(result.shape, order, y.shape)
        if order[-1] == last:
            return order
    return tuple(range(last + 1))


@lowers(ops.MatMul)
def lower_matmul(builder: Builder, node: Node[ops.MatMul]) -> None:
    a, b, y = node.input(0), node.input(1), node.output
    batch, (depth, columns) = y.shape[:-2], b.shape[-2:]
    a_view, b_view = with_contiguous_rows(builder, node, a), builder.view(b)
    y_view = builder.output(y, matmul_order(builder, y))
    tile = builder.profile.tile_channels
    # A packed block takes about an eighth of L2, which several cores may share.
    panels = max(builder.profile.l2_kib * 1024 // 8 // (4 * greatest(depth) * tile), 1)
    block = min(panels, -(-greatest(columns) // tile)) * tile
    views = [batched(a_view, batch), batched(b_view, batch), y_view]
    op = MatMul(
        left=a_view,
        right=right_matrix(b_view),
        output=y_view,
        batch=Axes.of(merged_loops(views, range(len(batch)))),
        rows=y.shape[-2],
        left_step=a_view.strides[-2],
        output_step=y_view.strides[-2],
        block_columns=block,
    )
    builder.call(
        node,
        op,
        "matrix product",
        [(a, a_view), (b, b_view)],
        [(y, y_view)],
        takes_empty=True,
        scratch_bytes=4 * depth * min(block, align(greatest(columns), builder.profile.lanes)),
        flops=2 * y.size * depth,
    )
