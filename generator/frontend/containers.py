"""ONNX's sequences and optional values. They exist only while a model is imported."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgeinfer.generator.graph import DType, Tensor


@dataclass(eq=False)
class TensorSequence(Tensor):
    items: tuple[Tensor, ...] = ()

    @staticmethod
    def of(items: Sequence[Tensor], dtype: DType) -> "TensorSequence":
        return TensorSequence("sequence", (), dtype, items=tuple(items))


class Absent(Tensor):
    """An optional with no value. One that has a value is that value."""
