"""A TFLite file's first subgraph, with its tensors and operators under names of their own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import enum_name
from edgeinfer.generator.graph import FLOAT, Array, DType, Shape

DETECTIONS = "TFLite_Detection_PostProcess"

_NUMBERS = (
    *("FLOAT16", "FLOAT32", "FLOAT64", "BOOL", "INT8", "INT16", "INT32", "INT64"),
    *("UINT8", "UINT16", "UINT32", "UINT64"),
)


@dataclass(frozen=True)
class FileTensor:
    name: str
    # The schema's TensorT.
    table: Any = field(repr=False)
    # The bytes of a constant.
    data: Array | None = field(repr=False)

    @property
    def shape(self) -> Shape:
        """As declared. That of an operator's result may be stale."""
        return () if self.table.shape is None else tuple(map(int, self.table.shape))

    @property
    def type(self) -> str:
        return enum_name("TensorType", self.table.type)

    @property
    def dtype(self) -> DType:
        if self.type == "INT4" and self.data is not None:
            return np.dtype(np.int8)
        if self.type not in _NUMBERS:
            raise Refusal(f"the tensor {self.name!r} holds {self.type}, which is not supported")
        return np.dtype(self.type.lower())

    @property
    def is_complex(self) -> bool:
        return self.type == "COMPLEX64"

    @property
    def scales(self) -> Array:
        """Empty unless the tensor's integers stand for real numbers."""
        steps = self.table.quantization
        if steps is None or steps.scale is None or "INT" not in self.type:
            return np.zeros(0, FLOAT)
        return np.asarray(steps.scale, FLOAT)

    @property
    def zero_points(self) -> Array:
        given = self.table.quantization.zeroPoint
        return np.zeros(1, np.int64) if given is None else np.asarray(given, np.int64)

    @property
    def is_quantised(self) -> bool:
        # Converters leave a scale of 0 on tensors that are plain integers.
        return bool(self.scales.any())

    def is_encoded_like(self, other: "FileTensor") -> bool:
        return np.array_equal(self.scales, other.scales) and (
            not self.is_quantised or np.array_equal(self.zero_points, other.zero_points)
        )


@dataclass(frozen=True)
class FileOperator:
    # Operators have no names in the file, so each goes by its first result's.
    name: str
    # Such as CONV_2D, or a custom operator's own name.
    type: str
    # None is an omitted input.
    inputs: tuple[FileTensor | None, ...]
    outputs: tuple[FileTensor, ...]
    # The schema's OperatorT and OperatorCodeT.
    table: Any = field(repr=False)
    code: Any = field(repr=False)

    @property
    def custom_options(self) -> bytes:
        return b"" if self.table.customOptions is None else bytes(self.table.customOptions)


@dataclass(frozen=True)
class TfliteModel:
    content: bytes = field(repr=False)
    tensors: dict[str, FileTensor] = field(repr=False)
    # By name, in the file's order.
    operators: dict[str, FileOperator] = field(repr=False)
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    # The buffers that the file lists as metadata, by name.
    records: dict[str, Array] = field(repr=False)

    def constant_names(self) -> set[str]:
        """With them, the tensors that have no elements and the states that start at zero."""
        written = {tensor.name for each in self.operators.values() for tensor in each.outputs}
        return {
            name
            for name, tensor in self.tensors.items()
            if tensor.data is not None
            or (name not in written and (tensor.table.isVariable or 0 in tensor.shape))
        }.difference(self.inputs)
