"""The custom operator that ends an SSD or an EfficientDet: it decodes boxes and chooses some."""

from typing import Any

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.load import PARSE_ERRORS
from edgeinfer.generator.frontend.tflite.model import DETECTIONS
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape

_REQUIRED = (
    *("max_detections", "max_classes_per_detection", "num_classes"),
    *("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"),
)
_DEFAULTS = {"detections_per_class": 100, "use_regular_nms": False}
_LARGEST = 2**31


@reads(DETECTIONS, limits="A batch of one.")
def read_detections(step: Step) -> list[Tensor]:
    options = _options(step)
    codes, scores, anchors = step.shape(0, 3), step.shape(1, 3), step.shape(2, 2)
    if not (codes[:2] == scores[:2] == (1, anchors[0]) and codes[2] >= anchors[1] == 4):
        got = ", ".join(map(format_shape, (codes, scores, anchors)))
        raise Refusal(f"expected one picture's boxes and scores for each anchor, got {got}")
    most, classes = int(options["max_detections"]), int(options["num_classes"])
    per_class, per_box = options["detections_per_class"], options["max_classes_per_detection"]
    by_class, overlap = bool(options["use_regular_nms"]), options["nms_iou_threshold"]
    if min(most, classes, per_box, per_class if by_class else 1) < 1 or not 0 < overlap <= 1:
        raise Refusal("expected positive counts, and an overlap above 0 and at most 1")
    if scores[2] - classes not in (0, 1):
        raise Refusal(f"expected scores for {classes} classes and a background, got {scores[2]}")
    op = ops.BestDetections(
        background=scores[2] - classes,
        most=most,
        most_per_class=min(int(per_class), most) if by_class else 0,
        rows_per_box=int(per_box),
        min_score=float(options["nms_score_threshold"]),
        max_overlap=float(overlap),
    )
    inputs = [step.real(index) for index in range(3)]
    if any(tensor.dtype != FLOAT for tensor in inputs):
        raise Refusal("expected FLOAT32 or quantised inputs, got plain integers")
    corners = _corners(step, inputs[0], inputs[2], options)
    return step.emit(op, [corners, inputs[1]], *op.result_shapes)


def _options(step: Step) -> dict[str, Any]:
    from flatbuffers import flexbuffers

    options: dict[str, Any] = dict(_DEFAULTS)
    try:
        listed = flexbuffers.GetRoot(step.operator.custom_options).AsMap
        for name in (*_REQUIRED, *_DEFAULTS):
            try:
                value = listed[name]
            except KeyError:
                if name in _REQUIRED:
                    raise Refusal(f"expected the option {name}, got none") from None
            else:
                options[name] = value.AsFloat
                if not abs(options[name]) < _LARGEST and name != "nms_score_threshold":
                    raise Refusal(f"expected a usual number as {name}, got {options[name]}")
    except (*PARSE_ERRORS, KeyError):
        raise Refusal("its options are damaged") from None
    return options


def _corners(step: Step, codes: Tensor, anchors: Tensor, options: dict[str, Any]) -> Tensor:
    """Codes and anchors are y, x, height and width. Corners are top, left, bottom and right."""

    def scaled(start: int, *names: str) -> Tensor:
        scales = np.array([options[f"{name}_scale"] for name in names], FLOAT)
        return step.onnx("Div", step.part(codes, 2, start, start + 2), scales)

    places, sizes = step.part(anchors, 1, 0, 2), step.part(anchors, 1, 2, 4)
    centres = step.onnx("Add", step.onnx("Mul", scaled(0, "y", "x"), sizes), places)
    halves = step.onnx("Mul", step.onnx("Exp", scaled(2, "h", "w")), step.onnx("Mul", sizes, 0.5))
    ends = (step.onnx(side, centres, halves) for side in ("Sub", "Add"))
    return step.onnx("Concat", *ends, axis=2)
