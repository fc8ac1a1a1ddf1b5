"""Writes docs/operators.md: `python -m tests.conformance.table`."""

from pathlib import Path

from edgeinfer.generator.frontend import readers
from edgeinfer.generator.frontend.readers.source import OPERATORS
from edgeinfer.generator.frontend.tflite import readers as tflite_readers
from edgeinfer.generator.frontend.tflite import step

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

_INTRODUCTION = """\
# Operators

<!-- Written by `python -m tests.conformance.table`. Do not edit. -->

Each operator is read as the model's opset defines it. An attribute or value that is not
implemented is refused by name at build time, never ignored. "Constant" means known at build time:
a weight, or anything computed from weights and shapes. Most shapes and positions may also follow
from [sizes that vary](sizes.md).

Besides those in the table:

- `If` is settled at build time if it can be, and otherwise [at run time](state.md#branches).
- `Scan` is unrolled, and so is `Loop` where its trip count and conditions are constant. Each trip
  has its own code and its own copy of the weights, so LSTM and GRU nodes are far cheaper.
- A model's own functions are inlined. So is an operator that ONNX defines as a function, and it
  builds if the operators in that definition do.
- Other standard operators build where all their inputs are constant, except `Multinomial`.

[Your own model](own-model.md) has the element types, the limits and what to do about a refusal.

| Operators | Limits |
| --- | --- |
"""
_TFLITE = """
## TFLite

[TFLite models](tflite.md) has the element types and what is refused.

| Operators | Limits |
| --- | --- |
"""


def _rows(operators):
    """One row for all the operators that have the same limits."""
    by_limits = {}
    for name, operator in sorted(operators.items()):
        by_limits.setdefault(operator.limits, []).append(name)
    return "".join(f"| {', '.join(names)} | {limits} |\n" for limits, names in by_limits.items())


def operator_table() -> str:
    readers.load_all()
    tflite_readers.load_all()
    return _INTRODUCTION + _rows(OPERATORS) + _TFLITE + _rows(step.OPERATORS)


if __name__ == "__main__":
    PAGE.write_text(operator_table(), encoding="utf-8")
