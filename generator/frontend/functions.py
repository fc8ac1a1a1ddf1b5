"""The bodies of functions: a model's own, and those by which ONNX defines some operators."""

from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx.defs import OpSchema

from edgeinfer.generator.frontend.protos import type_of
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Tensor


def default_opset(imports: Iterable[onnx.OperatorSetIdProto]) -> int | None:
    return next((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), None)


def has_definition(schema: OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def definition(
    node: onnx.NodeProto, schema: OpSchema, opset: int, inputs: Sequence[Tensor | None]
) -> onnx.FunctionProto:
    """The operator in terms of simpler ones, as ONNX's standard spells it out."""
    fixed = [v for v in schema.function_opset_versions if v <= opset]  # type: ignore[attr-defined]
    built = [v for v in schema.context_dependent_function_opset_versions if v <= opset]  # type: ignore[attr-defined]
    body = b""
    if built:
        types = [(type_of(t) if t else onnx.TypeProto()).SerializeToString() for t in inputs]
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            max(built), node.SerializeToString(), types
        )
    elif fixed:
        body = schema.get_function_with_opset_version(max(fixed))  # type: ignore[attr-defined]
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise Refusal("this operator is not supported with these inputs and attributes")
    for formal in schema.attributes.values():
        if formal.default_value.name:
            function.attribute_proto.append(formal.default_value)
    return function


def bound_nodes(function: onnx.FunctionProto, call: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The function's nodes, with the call's attributes in place of references to them."""
    arguments = {item.name: item for item in (*function.attribute_proto, *call.attribute)}
    body = onnx.FunctionProto(node=function.node)
    _bind(body.node, arguments)
    return list(body.node)


def _bind(nodes: Iterable[onnx.NodeProto], arguments: Mapping[str, onnx.AttributeProto]) -> None:
    for node in nodes:
        for index in reversed(range(len(node.attribute))):
            attribute = node.attribute[index]
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in arguments:
                attribute.CopyFrom(arguments[reference])
                attribute.name = name
            elif reference:
                del node.attribute[index]
            elif attribute.HasField("g"):
                _bind(attribute.g.node, arguments)
