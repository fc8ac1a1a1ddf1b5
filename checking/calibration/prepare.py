"""The part of a model that is built, at its pinned shapes, with its constants folded.

ONNX Runtime's own preprocessing renames nodes and merges constants of equal value, after which
the structure of a model would depend on its weights.
"""

from collections import ChainMap
from collections.abc import Collection, Sequence

from onnx import (
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    inliner,
    version_converter,
)

from edgeinfer.checking.calibration.draft import (
    Draft,
    attributes_of,
    set_attributes,
    unused_name,
)
from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.checks import LAST_OPSET
from edgeinfer.generator.frontend.functions import default_opset
from edgeinfer.generator.frontend.order import names_read, needed_in_order, node_name
from edgeinfer.generator.frontend.protos import type_of
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.translator import Scope, Translator
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.onnx_runtime import IR_VERSION

# The first in which a scale may differ by channel.
OPSET = 13


def prepare(
    model: ModelProto,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    keep_float: Collection[str],
) -> Draft:
    model = _trimmed(model, inputs, outputs)
    try:
        model = _upgraded(_inlined(model, keep_float), inputs)
        tensors = _tensors(model, inputs)
    except (RuntimeError, version_converter.ConvertError, Refusal) as error:
        raise ModelError(
            f"the model cannot be converted for quantising ({error}). Export it with opset "
            f"{OPSET} or later, and without functions."
        ) from error
    nodes = [
        node
        for node in model.graph.node
        if any(name in tensors and tensors[name].value is None for name in node.output)
    ]
    kept = _name_each(nodes, keep_float)
    shell = _with_graph(model, [], inputs, outputs)
    return Draft(shell, nodes, tensors, kept)


def _with_graph(
    model: ModelProto, nodes: list[NodeProto], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> ModelProto:
    def declared(tensors: Sequence[Tensor]) -> list[ValueInfoProto]:
        return [helper.make_value_info(tensor.name, type_of(tensor)) for tensor in tensors]

    graph = helper.make_graph(nodes, "quantised", declared(inputs), declared(outputs))
    opsets = {"": default_opset(model.opset_import) or LAST_OPSET}
    opsets |= {o.domain: o.version for o in model.opset_import if o.domain not in ("", "ai.onnx")}
    return ModelProto(
        ir_version=IR_VERSION,
        graph=graph,
        opset_import=[helper.make_opsetid(*each) for each in opsets.items()],
        functions=model.functions,
    )


def _trimmed(model: ModelProto, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> ModelProto:
    stored = model.graph.initializer
    given = {tensor.name for tensor in inputs} | {tensor.name for tensor in stored}
    wanted = [tensor.name for tensor in outputs]
    nodes = needed_in_order(model.graph.node, given, wanted)
    read = {name for node in nodes for name in names_read(node)}.union(wanted)
    trimmed = _with_graph(model, nodes, inputs, outputs)
    trimmed.graph.initializer.extend(tensor for tensor in stored if tensor.name in read)
    for node in trimmed.graph.node:
        node.name = node_name(node)
    return trimmed


def _inlined(model: ModelProto, keep_float: Collection[str]) -> ModelProto:
    """The quantiser does not look into functions, so those that stay whole stay in float."""
    if not model.functions:
        return model
    callers = {
        name.rsplit("/", cut)[0] for name in keep_float for cut in range(name.count("/") + 1)
    }
    whole = [(node.domain, node.op_type) for node in model.graph.node if node.name in callers]
    return inliner.inline_selected_functions(model, whole, exclude=True)


def _upgraded(model: ModelProto, inputs: Sequence[Tensor]) -> ModelProto:
    opset = model.opset_import[0].version
    if opset >= OPSET:
        return model
    # Without ranks, the converter wraps each Softmax in reshapes, which hides attention.
    tensors = _tensors(model, inputs)
    for name in (node.input[0] for node in model.graph.node if node.op_type == "Softmax"):
        open_sizes = [None] * len(tensors[name].shape)
        model.graph.value_info.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, open_sizes)
        )
    upgraded = version_converter.convert_version(model, OPSET)
    for node in upgraded.graph.node:
        # The converter leaves Resize with the defaults of opset 11, which sample elsewhere.
        if node.op_type == "Resize" and opset < 11:
            older = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            set_attributes(node, attributes_of(node) | older)
    return upgraded


def _tensors(model: ModelProto, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    translator, scope = Translator(model), Scope(ChainMap(), model.opset_import[0].version)
    translator.store(scope, model.graph.initializer)
    for tensor in inputs:
        translator.define(scope, tensor.name, tensor)
    for node in model.graph.node:
        translator.translate(node, scope)
    return {name: tensor for name, tensor in scope.tensors.items() if tensor}


def _name_each(nodes: list[NodeProto], keep_float: Collection[str]) -> set[str]:
    """The quantiser picks nodes by name. Returns the names of those that stay in float."""
    taken: set[str] = set()
    kept = set()
    for node in nodes:
        written = node_name(node)
        node.name = unused_name(written, taken)
        taken.add(node.name)
        if written in keep_float or node.name in keep_float:
            kept.add(node.name)
    return kept
