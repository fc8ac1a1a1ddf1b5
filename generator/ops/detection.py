"""Choosing among a detector's boxes."""

from dataclasses import dataclass

from edgeinfer.generator.graph import FLOAT, Node, Operation, Shape
from edgeinfer.generator.ops.rules import expect, expect_floats, expect_results


@dataclass(frozen=True)
class BestDetections(Operation):
    """From each candidate's corners and scores to boxes, classes, scores and their count.

    The fields are those of the struct in best_detections.h.
    """

    background: int
    most: int
    most_per_class: int
    rows_per_box: int
    min_score: float
    max_overlap: float

    arity = 2, 2

    @property
    def result_shapes(self) -> list[Shape]:
        rows = self.most * self.rows_per_box
        return [(1, rows, 4), (1, rows), (1, rows), (1,)]

    def check(self, node: Node) -> None:
        expect_floats(node)
        boxes, scores = (tensor.shape for tensor in node.operands)
        expect(boxes == (1, *scores[1:-1], 4) and len(boxes) == 3, "a box for each row of scores")
        expect_results(node, [(shape, FLOAT) for shape in self.result_shapes])
