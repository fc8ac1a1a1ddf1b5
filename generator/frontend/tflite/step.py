"""A TFLite operator as its reader sees it, and the registry of readers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from onnx import helper

from edgeinfer.generator.frontend.protos import check_size
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import enum_name, schema
from edgeinfer.generator.frontend.tflite.model import FileOperator, FileTensor
from edgeinfer.generator.frontend.tflite.values import TO_FILE, TO_IMAGE, Value, Values
from edgeinfer.generator.graph import (
    BYTES,
    FLOAT,
    INT64,
    Array,
    DType,
    Node,
    Operation,
    Origin,
    Shape,
    Tensor,
    format_shape,
)
from edgeinfer.generator.limits import MAX_NODES

# A number takes the type of the first tensor beside it, and a sequence is of int64.
Operand = Tensor | Array | Sequence[int] | float | None
_Item = TypeVar("_Item")

BOUNDS = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


class Step:
    """A reader spells its operator in ONNX's, and the nodes keep the TFLite operator as origin.

    While `on_images` is set, tensors of four axes come and go as NCHW. Those of a chain of such
    operators then meet with no Transpose between them, as the passes expect.
    """

    def __init__(self, operator: FileOperator, values: Values) -> None:
        self.operator = operator
        self.type = operator.type
        self.on_images = False
        # For the first result; see Value.real_image.
        self.real_image: Tensor | None = None
        self._values = values
        self._origin = Origin(operator.name, operator.type)

    def options(self, kind: str) -> Any:
        """The schema's table of this name, with its defaults if the operator has none."""
        table, given = getattr(schema(), f"{kind}OptionsT"), self.operator.table.builtinOptions
        return given if isinstance(given, table) else table()

    def warn(self, text: str) -> None:
        self._values.translator.warnings.append(f"{self.operator.name!r} ({self.type}) {text}")

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def declared(self, index: int) -> FileTensor:
        tensor = self.operator.inputs[index] if self.has(index) else None
        if tensor is None:
            raise Refusal(f"expected an input at position {index}, got none")
        return tensor

    @property
    def result(self) -> FileTensor:
        return self.operator.outputs[0]

    @property
    def positions(self) -> range:
        return range(len(self.operator.inputs))

    def shape(self, index: int, *ranks: int) -> Shape:
        """In the file's order of axes. If `ranks` are given, it must have one of them."""
        value = self._value(index)
        shape = value.tensor.shape
        shape = tuple(shape[axis] for axis in TO_FILE) if value.is_image else shape
        if ranks and len(shape) not in ranks:
            raise Refusal(
                f"expected {self.declared(index).name!r} to have {' or '.join(map(str, ranks))} "
                f"axes, got {format_shape(shape)}"
            )
        return shape

    def is_constant(self, index: int) -> bool:
        return self._value(index).tensor.value is not None

    def constant(self, index: int, role: str) -> Array:
        value = self._value(index)
        if value.tensor.value is None:
            name = self.declared(index).name
            raise Refusal(f"expected constant {role}, got {name!r}, which depends on data")
        return value.tensor.data.transpose(TO_FILE) if value.is_image else value.tensor.data

    def integers(self, index: int, role: str) -> list[int]:
        values = self.constant(index, role)
        if values.dtype.kind not in "iu" or values.size > MAX_NODES:
            got = f"{values.dtype} {format_shape(values.shape)}"
            raise Refusal(f"expected a short list of integers as {role}, got {got}")
        return [int(value) for value in values.flat]

    def follow(self, *indices: int) -> None:
        """Work on images if any of these inputs is one."""
        self.on_images = any(self._value(index).is_image for index in indices)

    def axis(self, axis: int, rank: int) -> int:
        """Where one of the file's axes is now."""
        if not -rank <= axis < rank:
            raise Refusal(f"expected an axis from {-rank} to {rank - 1}, got {axis}")
        return TO_FILE[axis] if self.on_images else axis % rank

    def ordered(self, by_axis: Sequence[_Item]) -> list[_Item]:
        """One item for each of the file's axes, in the order that the axes have now."""
        return [by_axis[axis] for axis in TO_IMAGE] if self.on_images else list(by_axis)

    def leave_images(self, tensor: Tensor) -> Tensor:
        was_image, self.on_images = self.on_images, False
        return self.transpose(tensor, TO_FILE) if was_image else tensor

    def stored(self, index: int) -> Tensor:
        """An input with the file's element type."""
        value = self._value(index)
        if len(value.tensor.shape) != 4 or value.is_image == self.on_images:
            return value.tensor
        if value.reordered is None:
            value.reordered = self.transpose(value.tensor, TO_FILE if value.is_image else TO_IMAGE)
        return value.reordered

    def real(self, index: int) -> Tensor:
        """An input as the numbers that it stands for."""
        declared, value = self.declared(index), self._value(index)
        if self.on_images and value.real_image:
            return value.real_image
        x = self.stored(index)
        if not declared.is_quantised:
            return x
        scale, zero_point = self.encoding(declared)
        if scale.size == 1:
            return self.onnx("DequantizeLinear", x, scale, zero_point)
        # Converters give a depthwise layer's bias the axis of its weights.
        axis = declared.table.quantization.quantizedDimension if len(x.shape) > 1 else 0
        axis = self.axis(axis, 4) if len(x.shape) == 4 else axis
        return self.onnx("DequantizeLinear", x, scale, zero_point, axis=axis)

    def encoding(self, declared: FileTensor) -> tuple[Tensor, Tensor]:
        """The scales and zero points of a quantised tensor."""
        name, known = declared.name, self._values.encodings
        if name not in known:
            _check_encoding(declared)
            scales = declared.scales
            zero_points = np.broadcast_to(declared.zero_points, scales.shape)
            shape = () if scales.size == 1 else scales.shape
            known[name] = (
                Tensor.constant(f"{name}:scale", scales.reshape(shape)),
                Tensor.constant(
                    f"{name}:zero_point", zero_points.astype(declared.dtype).reshape(shape)
                ),
            )
        return known[name]

    def rounded(self, y: Tensor, declared: FileTensor) -> Tensor:
        """Real numbers as the integers of `declared`, if that is quantised."""
        if y.dtype != FLOAT or not declared.is_quantised:
            return y
        return self.onnx("QuantizeLinear", y, *self.encoding(declared))

    def activated(self, y: Tensor, options: Any) -> Tensor:
        kind = enum_name("ActivationFunctionType", options.fusedActivationFunction)
        if kind in BOUNDS:
            return self.onnx("Clip", y, *BOUNDS[kind])
        if kind not in ("NONE", "RELU"):
            raise Refusal(f"the fused activation {kind} is not supported")
        return y if kind == "NONE" else self.onnx("Relu", y)

    def onnx(self, op_type: str, *inputs: Operand, **attributes: Any) -> Tensor:
        return self.onnx_many(op_type, 1, *inputs, **attributes)[0]

    def onnx_many(
        self, op_type: str, count: int, *inputs: Operand, **attributes: Any
    ) -> list[Tensor]:
        # A condition comes first, and says nothing of the numbers' type.
        typed = (each for each in inputs[op_type == "Where" :] if isinstance(each, Tensor))
        like = next((tensor.dtype for tensor in typed), FLOAT)
        tensors = [
            each if each is None or isinstance(each, Tensor) else self.literal(each, like)
            for each in inputs
        ]
        return self._values.compute(self._origin, op_type, tensors, count, attributes)

    def literal(self, value: Array | Sequence[int] | float, like: DType = FLOAT) -> Tensor:
        if not isinstance(value, np.ndarray):
            value = np.asarray(value, INT64 if isinstance(value, Sequence) else like)
        return Tensor.constant(f"{self.operator.name}#constant", value)

    def emit(self, op: Operation, inputs: Sequence[Tensor], *shapes: Shape) -> list[Tensor]:
        """Add a node that no ONNX operator stands for. Its results are float32."""
        results = []
        for index, shape in enumerate(shapes):
            check_size(shape, FLOAT)
            results.append(Tensor(f"{self.operator.name}#result{index}", shape, FLOAT))
        self._values.translator.nodes.append(Node(op, list(inputs), results, (self._origin,)))
        return list(results)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """One size may be -1."""
        return x if x.shape == tuple(shape) else self.onnx("Reshape", x, shape, allowzero=1)

    def transpose(self, x: Tensor, perm: Sequence[int]) -> Tensor:
        return (
            x if list(perm) == list(range(len(x.shape))) else self.onnx("Transpose", x, perm=perm)
        )

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype == dtype:
            return x
        return self.onnx("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def part(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        return self.onnx("Slice", x, [start], [stop], [axis])

    def _value(self, index: int) -> Value:
        return self._values.of(self.declared(index))


def _check_encoding(declared: FileTensor) -> None:
    name, scales, zero_points = declared.name, declared.scales, declared.zero_points
    if declared.data is None and (declared.dtype not in BYTES or scales.size > 1):
        raise Refusal(
            f"expected {name!r} as INT8 or UINT8 with one scale, got {declared.type} with "
            f"{scales.size}; convert the model with 8-bit activations"
        )
    limits = np.iinfo(declared.dtype)
    in_range = ((zero_points >= limits.min) & (zero_points <= limits.max)).all()
    if zero_points.size not in (1, scales.size) or not in_range:
        raise Refusal(f"expected a zero point of {declared.type} for each scale of {name!r}")


# Returns the operator's results. Real numbers are then rounded for a quantised tensor.
Reader = Callable[[Step], Tensor | list[Tensor]]


@dataclass(frozen=True)
class Operator:
    read: Reader
    # What is refused, for the operator table in the docs.
    limits: str


OPERATORS: dict[str, Operator] = {}


def reads(*types: str, limits: str = "") -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        OPERATORS.update(dict.fromkeys(types, Operator(reader, limits)))
        return reader

    return register
