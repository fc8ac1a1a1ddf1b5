"""RoiAlign and MaxRoiPool."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.view import View, channels_last


@dataclass(frozen=True, kw_only=True)
class RegionPool(Parameters):
    header = "ei/ops/region_pool.h"

    input: View
    boxes: View
    images: View
    output: View
    mode: Code
    batch: int
    height: int
    width: int
    channels: int
    box_count: int
    rows: int
    columns: int
    samples: int = 0
    scale: float = 1.0
    half_pixel: bool = False


@lowers(ops.RegionPool)
def lower_region_pool(builder: Builder, node: Node[ops.RegionPool]) -> None:
    x, boxes, images = node.operands
    y, order = node.output, channels_last(4)
    views = builder.dense(node, x, order), builder.dense(node, boxes), builder.dense(node, images)
    result = builder.output(y, order, dense=True)
    op = RegionPool(
        input=views[0],
        boxes=views[1],
        images=views[2],
        output=result,
        mode=Code(f"RegionMode::{node.op.mode}"),
        batch=x.shape[0],
        height=x.shape[2],
        width=x.shape[3],
        channels=x.shape[1],
        box_count=y.shape[0],
        rows=y.shape[2],
        columns=y.shape[3],
        samples=node.op.samples,
        scale=node.op.scale,
        half_pixel=node.op.half_pixel,
    )
    reads = list(zip(node.operands, views, strict=True))
    builder.call(node, op, "region pool", reads, [(y, result)], flops=32 * y.size)
