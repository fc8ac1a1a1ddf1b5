"""How a model's outputs become answers: `task` and the `decoding` table of edgeinfer.toml."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool

TaskName = Literal["classify", "detect", "segment", "pose"]
# The tasks whose answers have boxes.
DETECTING = ("detect", "segment", "pose")
LayoutName = Literal["yolov5", "yolov8", "yolox", "end-to-end", "ssd"]
BoxFormat = Literal["cxcywh", "xyxy", "yxyx", "xywh"]

# The same as kMaxGrids in kernels/ei/vision/layout.h.
_MAX_GRIDS = 8


class Decoding(BaseModel):
    """`layout` fills in the other keys for a known family. Those that are given replace its."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    layout: LayoutName | None = None
    # Each is an output's name, or some of each candidate's numbers in it: "output[4:84]".
    boxes: str | None = None
    objectness: str | None = None
    scores: str | None = None
    classes: str | None = None
    count: str | None = None
    coefficients: str | None = None
    prototypes: str | None = None
    keypoints: str | None = None

    keypoint_values: Literal[2, 3] | None = None
    fields_first: StrictBool | None = None
    box_format: BoxFormat | None = None
    normalised: StrictBool | None = None
    strides: (
        Annotated[tuple[Annotated[int, Field(gt=0)], ...], Field(max_length=_MAX_GRIDS)] | None
    ) = None
    sigmoid: StrictBool | None = None
    suppress: StrictBool | None = None

    def overridden_by(self, other: "Decoding") -> "Decoding":
        return self.model_copy(update=other.model_dump(exclude_none=True))
