"""The layouts that go by a name, and which of them a model's output shapes suggest."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgeinfer.core.decoding import Decoding, LayoutName, TaskName
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import PictureShape, Preprocessing
from edgeinfer.generator.tasks.layout import grids_of, lengths_of, prototypes_are_last
from edgeinfer.generator.tasks.metadata import YOLO_PREPROCESSING, Metadata
from edgeinfer.generator.tasks.tensors import Port

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS = 3
# The order of an SSD's outputs from TensorFlow 1, and from TensorFlow 2.
_SSD_ORDERS = (("boxes", "classes", "scores", "count"), ("scores", "boxes", "count", "classes"))

USUAL_PREPROCESSING: dict[LayoutName | None, Preprocessing] = {
    "yolov5": YOLO_PREPROCESSING,
    "yolov8": YOLO_PREPROCESSING,
    "end-to-end": YOLO_PREPROCESSING,
    "yolox": Preprocessing(
        resize="corner-letterbox", filter="plain-bilinear", colour="bgr", scale=1
    ),
}


@dataclass(frozen=True)
class Detector:
    task: TaskName
    outputs: Sequence[Port]
    picture: PictureShape
    metadata: Metadata
    # 0 if no labels tell.
    classes: int

    @property
    def is_channels_last(self) -> bool:
        """Of the images inside the model, whatever layout its input was built with."""
        return self.metadata.is_tflite and self.picture.channels_last

    def guess(self) -> LayoutName:
        if len(self.outputs) == len(_SSD_ORDERS[0]):
            return "ssd"
        _, first, second = self._rows().info.shape
        extra, classes = self._extra_values(), self.classes
        cells = {sum(grid[2] for grid in grids_of(each, self.picture)) for each in _STRIDES}
        has_anchors = first in {_ANCHORS * count for count in cells}
        if classes and extra is not None and first == 4 + classes + extra:
            return "yolov8"
        if first in cells and first > second:
            raise self._unknown("YOLOX and YOLOv6 share that shape, and differ in what it holds")
        if second in cells and second > first:
            return "yolov8"
        if not has_anchors and (second % 3 == 0 if extra is None else second == 6 + extra):
            return "end-to-end"
        if first > second and not has_anchors and second != 5 + classes + (extra or 0):
            raise self._unknown("Its shape is that of no layout that edgeinfer knows")
        return "yolov8" if first < second else "yolov5"

    def decoding(self, layout: LayoutName) -> Decoding:
        """The keys that the name stands for."""
        return self._ssd() if layout == "ssd" else self._yolo(layout)

    def _yolo(self, layout: LayoutName) -> Decoding:
        rows, prototypes = self._rows(), self._prototypes()
        name, is_final = rows.info.name, layout == "end-to-end"
        width = rows.info.shape[1 if layout == "yolov8" else 2]
        start = 4 if layout == "yolov8" else 5
        extra = self._extra_values()
        classes = 1 if is_final else self.classes or (1 if extra is None else width - start - extra)
        end = start + classes
        if classes < 1 or width < end or (extra is not None and width != end + extra):
            counted = f" with {self.classes} classes" if self.classes and not is_final else ""
            raise self._unknown(f"That is not the shape of the {layout} layout{counted}")
        keypoint_shape = self.metadata.keypoint_shape
        return Decoding(
            layout=layout,
            boxes=f"{name}[0:4]",
            objectness=f"{name}[4]" if layout in ("yolov5", "yolox") else None,
            scores=f"{name}[4]" if is_final else f"{name}[{start}:{end}]",
            classes=f"{name}[5]" if is_final else None,
            coefficients=f"{name}[{end}:]" if prototypes else None,
            prototypes=prototypes.info.name if prototypes else None,
            keypoints=f"{name}[{end}:]" if width > end and not prototypes else None,
            keypoint_values=keypoint_shape and keypoint_shape[1],
            fields_first=layout == "yolov8",
            box_format="xyxy" if is_final else "cxcywh",
            # So that one 8-bit scale suits boxes and scores. Ultralytics' converter from PyTorch,
            # which keeps channels first, leaves final boxes in pixels.
            normalised=self.metadata.is_tflite
            and layout != "yolox"
            and (self.is_channels_last or not is_final),
            strides=_STRIDES[0] if layout == "yolox" else None,
            suppress=not is_final,
        )

    def _ssd(self) -> Decoding:
        names = [port.info.name for port in self.outputs]
        lengths = [lengths_of(port, self.picture.batch) for port in self.outputs]
        orders = [o for o in _SSD_ORDERS if len(o) == len(names) and not lengths[o.index("count")]]
        roles = dict(zip(orders[0], names, strict=True)) if orders else {}
        words = {"boxes": "box", "classes": "class", "scores": "score", "count": "num"}
        called = {role: [n for n in names if word in n.lower()] for role, word in words.items()}
        if all(len(found) == 1 for found in called.values()):
            roles = {role: found[0] for role, found in called.items()}
        if stated := self.metadata.decoding:
            roles |= stated.model_dump(include=set(words), exclude_none=True)
        if len(roles) < len(words):
            raise self._unknown("Those are not an SSD's boxes, classes, scores and count")
        usual = {"layout": "ssd", "box_format": "yxyx", "normalised": True, "suppress": False}
        return Decoding.model_validate(roles | usual)

    def _rows(self) -> Port:
        found = [port for port in self.outputs if len(port.info.shape) == 3]
        if len(found) != 1:
            raise self._unknown("A YOLO has exactly one output with three axes")
        return found[0]

    def _prototypes(self) -> Port | None:
        found = [p for p in self.outputs if len(p.info.shape) == 4 and 0 not in p.info.shape]
        return found[0] if len(found) == 1 else None

    def _extra_values(self) -> int | None:
        """How many of a candidate's numbers are for its mask or keypoints. None: unknown."""
        if port := self._prototypes():
            is_last = prototypes_are_last(port, self.picture, if_unsure=self.is_channels_last)
            return port.info.shape[3 if is_last else 1]
        if shape := self.metadata.keypoint_shape:
            return shape[0] * shape[1]
        return None if self.task == "pose" else 0

    def _unknown(self, reason: str) -> UsageError:
        return UsageError(
            f"The model gives {', '.join(map(str, self.outputs))}. {reason}. Say where its boxes "
            "and scores are in a decoding table, or name a layout, as in --decoding layout=yolox."
        )
