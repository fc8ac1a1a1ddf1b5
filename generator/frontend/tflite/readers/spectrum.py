"""The spectrum at the start of an audio model.

The graph has no complex numbers. A transform gives its magnitudes at once, which is right as long
as they are only moved on their way to COMPLEX_ABS.
"""

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.model import FileOperator
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import INT64, Tensor

_MOVES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE")


def check_complex_use(operator: FileOperator) -> None:
    reads_one = any(tensor and tensor.is_complex for tensor in operator.inputs)
    writes_one = any(tensor.is_complex for tensor in operator.outputs)
    expected = {"RFFT2D": (False, True), "COMPLEX_ABS": (True, False)}
    usual = (reads_one, reads_one) if operator.type in _MOVES else (False, False)
    if (reads_one, writes_one) != expected.get(operator.type, usual):
        raise Refusal("complex numbers may only be moved from an RFFT2D to a COMPLEX_ABS")


@reads(
    "RFFT2D", limits="Constant lengths, the first of them 1. Only COMPLEX_ABS may use the result."
)
def read_rfft(step: Step) -> Tensor:
    rows, length = step.integers(1, "lengths")
    *outer, height, width = step.shape(0)
    if (rows, height) != (1, 1):
        raise Refusal(f"expected a transform of one row, got {rows} of {height}")
    signals = step.reshape(step.stored(0), (-1, width, 1))
    bins = step.onnx("DFT", signals, step.literal(length, INT64), onesided=1)
    return step.reshape(step.onnx("ReduceL2", bins, [2]), (*outer, 1, -1))


@reads("COMPLEX_ABS")
def read_magnitude(step: Step) -> Tensor:
    step.follow(0)
    return step.stored(0)
