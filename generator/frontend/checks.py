"""What holds for every node, whatever its operator: ONNX's schema, and what kernels can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.defs import OpSchema

from edgeinfer.generator.frontend.containers import Absent, TensorSequence
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import DType, Tensor
from edgeinfer.generator.limits import MAX_LONG_AXES
from edgeinfer.generator.symbolic import at_most

FIRST_OPSET = 7
# The newest that ONNX Runtime, the reference for parity, loads.
LAST_OPSET = 28

_INTEGERS = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
RUNTIME_TYPES = tuple(map(np.dtype, ("float16", "float32", "float64", *_INTEGERS, "bool")))


def is_runtime_tensor(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and tensor.dtype in RUNTIME_TYPES


def check_runtime_tensor(tensor: Tensor) -> None:
    if type(tensor) is not Tensor:
        raise Refusal("expected a tensor, got a sequence or an empty optional")
    if tensor.dtype not in RUNTIME_TYPES:
        raise Refusal(
            f"expected IEEE floats, integers of 8 to 64 bits or bool, got {tensor.dtype}; "
            "export the model in float32"
        )
    if (long := sum(length > 1 for length in at_most(tensor.shape))) > MAX_LONG_AXES:
        raise Refusal(f"expected at most {MAX_LONG_AXES} axes longer than 1, got {long}")


def find_schema(node: onnx.NodeProto, opset: int) -> OpSchema | None:
    if node.domain not in ("", "ai.onnx") or not onnx.defs.has(node.op_type):
        return None
    # ONNX Runtime's optimiser writes this operator into models of any opset.
    opset = max(opset, 17) if node.op_type == "LayerNormalization" else opset
    try:
        return onnx.defs.get_schema(node.op_type, opset)
    except onnx.defs.SchemaError:
        raise Refusal(f"ONNX has no such operator in opset {opset}") from None


def check_signature(
    node: onnx.NodeProto, schema: OpSchema, inputs: Sequence[Tensor | None]
) -> None:
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise Refusal(
            f"expected {_span(schema.min_input, schema.max_input)} inputs, got {len(inputs)}"
        )
    if not schema.min_output <= len(node.output) <= schema.max_output:
        expected = _span(schema.min_output, schema.max_output)
        raise Refusal(f"expected {expected} outputs, got {len(node.output)}")
    known = schema.attributes
    for attribute in node.attribute:
        if attribute.name not in known:
            raise Refusal(f"the attribute {attribute.name!r} is not defined in this opset")
        defined: Any = known[attribute.name].type
        if attribute.type != int(defined):
            raise Refusal(
                f"expected the attribute {attribute.name} as {defined.name}, "
                f"got {onnx.AttributeProto.AttributeType.Name(attribute.type)}"
            )
    _check_types(schema, inputs)


def _span(least: int, most: int) -> str:
    return (
        str(least) if least == most else f"{least} to {most}" if most < 100 else f"{least} or more"
    )


def _check_types(schema: OpSchema, inputs: Sequence[Tensor | None]) -> None:
    formals = schema.inputs
    bound: dict[str, DType] = {}
    for index, tensor in enumerate(inputs):
        formal = formals[min(index, len(formals) - 1)]
        if tensor is None:
            if formal.option != OpSchema.FormalParameterOption.Optional:
                raise Refusal(f"expected the input {formal.name}, got none")
            continue
        element = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(tensor.dtype))
        kind = f"tensor({element.lower()})"
        kind = f"seq({kind})" if isinstance(tensor, TensorSequence) else kind
        if f"optional({kind})" in formal.types:
            continue
        if isinstance(tensor, Absent) or kind not in formal.types:
            allowed = sorted(name[7:-1] for name in formal.types if name.startswith("tensor("))
            raise Refusal(
                f"expected {formal.name} as {', '.join(allowed) or 'a sequence'}, "
                f"got {tensor.dtype if type(tensor) is Tensor else 'a sequence or an optional'}"
            )
        expected = bound.setdefault(formal.type_str, tensor.dtype)
        if formal.is_homogeneous and expected != tensor.dtype:
            raise Refusal(f"expected {tensor.name!r} as {expected}, got {tensor.dtype}")
