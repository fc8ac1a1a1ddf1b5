"""Which models race on which boards."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.arm.boards import BOARDS
from benchmarks.models import expand_groups


class Row(NamedTuple):
    board: str
    # As a user writes it.
    model: str
    # For a float model.
    precision: str


def _rows(board: str, *models: str) -> list[Row]:
    precision = "fp16-fast" if BOARDS[board].has_half_arithmetic else "fp32"
    return [Row(board, model, precision) for model in models]


def _with_int8(*models: str) -> list[str]:
    return [model + ending for model in models for ending in ("", "-int8")]


_MOBILENET = _with_int8("mobilenetv2-shaped")
_OTHERS = _with_int8(
    "yolov8n-shaped-256",
    "yolo26n-shaped-416",
    "mobilenetv1-shaped-192",
    "mobilenetv2-shaped-160",
    "mobilenetv3-shaped",
)
SUITES = {
    "standard": [
        *_rows("pi-5", *_with_int8("yolo26n-shaped-320"), "yolo26n-shaped-640", "resnet18-shaped"),
        *_rows("orin-nx", *_MOBILENET, "resnet50-shaped-int8"),
        *_rows("pi-cm4", "yolo26n-shaped-320", *_MOBILENET, *_with_int8("resnet50-shaped")),
        *_rows("pi-3", *_MOBILENET),
        *_rows("rk3566", *_MOBILENET),
    ],
    "others": [*_rows("pi-5", *_OTHERS), *_rows("orin-nx", *_OTHERS)],
}


def find_rows(models: Sequence[str], boards: Sequence[str], precisions: Sequence[str]) -> list[Row]:
    """`boards` narrows a suite, and is where any other model races."""

    def usual() -> Iterator[Row]:
        for model in expand_groups(models):
            if model in SUITES:
                yield from (row for row in SUITES[model] if row.board in (boards or BOARDS))
            else:
                yield from (row for board in boards or ["pi-5"] for row in _rows(board, model))

    rows = (row._replace(precision=p) for row in usual() for p in precisions or [row.precision])
    return list(dict.fromkeys(rows))
