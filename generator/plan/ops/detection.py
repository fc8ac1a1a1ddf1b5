"""TFLite_Detection_PostProcess, after its boxes are decoded."""

from dataclasses import asdict, dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Parameters
from edgeinfer.generator.view import View


@dataclass(frozen=True, kw_only=True)
class BestDetections(Parameters):
    header = "ei/ops/best_detections.h"
    uses_scratch = True

    boxes: View
    scores: View
    found_boxes: View
    found_classes: View
    found_scores: View
    found_count: View
    candidates: int
    classes: int
    background: int = 0
    most: int
    most_per_class: int = 0
    rows_per_box: int = 1
    min_score: float
    max_overlap: float


@lowers(ops.BestDetections)
def lower_best_detections(builder: Builder, node: Node[ops.BestDetections]) -> None:
    boxes, scores = (builder.dense(node, tensor) for tensor in node.operands)
    results = [builder.output(tensor, dense=True) for tensor in node.outputs]
    _, candidates, columns = scores.shape
    op = BestDetections(
        boxes=boxes,
        scores=scores,
        found_boxes=results[0],
        found_classes=results[1],
        found_scores=results[2],
        found_count=results[3],
        candidates=candidates,
        classes=columns - node.op.background,
        **asdict(node.op),
    )
    builder.call(
        node,
        op,
        "best detections",
        list(zip(node.operands, (boxes, scores), strict=True)),
        list(zip(node.outputs, results, strict=True)),
        scratch_bytes=8 * (op.candidates + op.classes),
        flops=candidates * columns,
    )
