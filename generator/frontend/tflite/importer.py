"""A TFLite model in, a graph with static shapes and no constant nodes out."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from edgeinfer.core.errors import ModelError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.generator import ops
from edgeinfer.generator.frontend import readers as onnx_readers
from edgeinfer.generator.frontend.checks import check_runtime_tensor
from edgeinfer.generator.frontend.importer import check_interface, output_names
from edgeinfer.generator.frontend.inputs import input_types, read_input, settled_sizes
from edgeinfer.generator.frontend.order import needed_in_order
from edgeinfer.generator.frontend.protos import check_size
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.refusals import Refusals
from edgeinfer.generator.frontend.tflite import readers
from edgeinfer.generator.frontend.tflite.model import FileOperator, FileTensor, TfliteModel
from edgeinfer.generator.frontend.tflite.outline import outline_of
from edgeinfer.generator.frontend.tflite.readers.spectrum import check_complex_use
from edgeinfer.generator.frontend.tflite.step import OPERATORS, Step
from edgeinfer.generator.frontend.tflite.values import TO_FILE, Value, Values
from edgeinfer.generator.graph import FLOAT, Graph, Node, Origin, Shape, Tensor, drop_dead_nodes

# LiteRT rounds these as we do. Others it computes in fixed point, and may be a step off.
_EXACT_TABLES = ("LOGISTIC", "TANH")


def import_tflite(
    model: TfliteModel,
    *,
    shapes: Mapping[str, Shape] = MappingProxyType({}),
    cut_at: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Graph:
    """`shapes` pins inputs; the tensors named in `cut_at` replace the model's outputs."""
    onnx_readers.load_all()
    readers.load_all()
    outline = GraphProto(
        node=map(outline_of, model.operators.values()),
        input=[_declaration(model.tensors[name], name in shapes) for name in model.inputs],
        output=[ValueInfoProto(name=name) for name in model.outputs],
    )
    wanted = output_names(outline, cut_at)
    inputs = _inputs(outline, shapes, progress)
    check_interface("inputs", inputs)
    constants = model.constant_names()
    _check_pool_indices(model, wanted)
    nodes = needed_in_order(outline.node, constants.union(model.inputs), wanted)

    values = Values()
    for tensor in inputs:
        empty = None if tensor.size else np.zeros(tensor.shape, tensor.dtype)
        known = tensor if empty is None else Tensor.constant(tensor.name, empty)
        values.known[tensor.name] = Value(known)
    if refusals := _read_all(model, nodes, constants, values, bool(shapes)):
        tensors = {name: value.tensor for name, value in values.known.items()}
        raise ModelError(refusals.message(tensors, inputs, wanted))

    graph = Graph(inputs, [], values.translator.nodes, values.translator.warnings)
    for name in wanted:
        try:
            if model.tensors[name].is_complex:
                raise Refusal("it holds complex numbers, which are not supported")
            _add_output(graph, name, values.of(model.tensors[name]))
        except Refusal as refusal:
            raise ModelError(f"output {name!r}: {refusal}") from None
    drop_dead_nodes(graph)
    check_interface("outputs", graph.outputs)
    return graph


def _inputs(outline: GraphProto, pins: Mapping[str, Shape], progress: Progress) -> list[Tensor]:
    sizes, inputs = settled_sizes(outline, pins, progress), []
    for name, declared in input_types(outline).items():
        try:
            inputs.append(read_input(name, tuple(map(int, sizes[name])), declared))
        except Refusal as refusal:
            raise ModelError(f"input {name!r}: {refusal}") from None
    return inputs


def _declaration(tensor: FileTensor, is_pinned: bool) -> ValueInfoProto:
    """An open size is the one that the interpreter reports, until it is pinned."""
    sizes: list[int | None] = list(tensor.shape)
    if is_pinned and tensor.table.shapeSignature is not None:
        sizes = [None if size < 0 else int(size) for size in tensor.table.shapeSignature]
    try:
        check_size(tensor.shape, tensor.dtype)
        element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    except Refusal as refusal:
        raise ModelError(f"input {tensor.name!r}: {refusal}") from None
    return helper.make_tensor_value_info(tensor.name, element, sizes)


def _check_pool_indices(model: TfliteModel, wanted: Sequence[str]) -> None:
    """Each engine stores them in a way of its own, so they mean nothing to other readers."""
    operators = model.operators.values()
    pools = (each for each in operators if each.type == "MaxPoolingWithArgmax2D")
    indices = {tensor.name for pool in pools for tensor in pool.outputs[1:]}
    strays = [name for name in wanted if name in indices] + [
        tensor.name
        for operator in operators
        for position, tensor in enumerate(operator.inputs)
        if tensor
        and (tensor.name in indices) != ((operator.type, position) == ("MaxUnpooling2D", 1))
    ]
    if strays:
        raise ModelError(
            f"the indices {strays[0]!r} must go from a MaxPoolingWithArgmax2D to a MaxUnpooling2D "
            "and nowhere else, since LiteRT and MediaPipe store them differently."
        )


def _read_all(
    model: TfliteModel,
    nodes: list[NodeProto],
    constants: set[str],
    values: Values,
    is_resized: bool,
) -> Refusals:
    """Carries on past a refusal, so that one run reports them all."""
    refusals = Refusals()
    for node in nodes:
        operator = model.operators[node.name]
        refusals.follow(node)
        read = [name for name in node.input if name and name not in constants]
        has_inputs = all(name in values.known for name in read)
        try:
            if operator.type not in OPERATORS:
                raise Refusal(_why_unsupported(operator))
            if has_inputs:
                _read(operator, values)
        except Refusal as refusal:
            refusals.add(node, str(refusal))
            on_data = has_inputs and any(values.known[name].tensor.value is None for name in read)
            if on_data and not is_resized:
                _stand_in(operator, values)
    return refusals


def _why_unsupported(operator: FileOperator) -> str:
    if operator.type == "edgetpu-custom-op":
        return "it is compiled for an Edge TPU; use the file that was given to that compiler"
    if operator.type.startswith("Flex"):
        return "it is one of the Select TF ops, which need TensorFlow; convert without them"
    is_stateful = any(tensor and tensor.table.isVariable for tensor in operator.inputs)
    if is_stateful or operator.type in ("VAR_HANDLE", "READ_VARIABLE"):
        return "it keeps state between calls; convert it with its state as inputs and outputs"
    return f"this {'custom operator' if operator.code.customCode else 'operator'} is not supported"


def _read(operator: FileOperator, values: Values) -> None:
    check_complex_use(operator)
    step = Step(operator, values)
    try:
        results = OPERATORS[operator.type].read(step)
    except (ValueError, IndexError, ArithmeticError) as error:
        raise Refusal(f"its options do not fit its inputs ({error})") from error
    results = [results] if isinstance(results, Tensor) else results
    if len(results) != len(operator.outputs):
        raise Refusal(f"expected {len(results)} outputs, got {len(operator.outputs)}")
    for declared, result in zip(operator.outputs, results, strict=True):
        tensor = step.rounded(result, declared)
        if tensor.dtype != (FLOAT if declared.is_complex else declared.dtype):
            raise Refusal(f"expected {declared.name!r} as {tensor.dtype}, got {declared.dtype}")
        is_image = step.on_images and len(tensor.shape) == 4
        # A tensor that was only passed through keeps the name that it has.
        if tensor.value is None and not tensor.in_model and not declared.is_complex:
            tensor.name, tensor.in_model = declared.name, True
            tensor.model_axes = TO_FILE if is_image else None
            tensor.ends_table = declared.is_quantised and operator.type not in _EXACT_TABLES
        values.known[declared.name] = Value(tensor, is_image, real_image=step.real_image)


def _stand_in(operator: FileOperator, values: Values) -> None:
    """Define a refused operator's results as the file declares them, if they could be held."""
    for declared in operator.outputs:
        with suppress(Refusal):
            tensor = Tensor(declared.name, declared.shape, declared.dtype)
            check_size(tensor.shape, tensor.dtype)
            check_runtime_tensor(tensor)
            # A result whose size depends on data is declared as a scalar or with open sizes.
            if tensor.shape and declared.table.shapeSignature is None:
                values.known[declared.name] = Value(tensor)


def _add_output(graph: Graph, name: str, value: Value) -> None:
    """Every output is a tensor of its own that a node writes, even a constant or an input."""
    tensor = value.tensor
    check_runtime_tensor(tensor)
    if value.is_image or tensor.name != name or tensor.value is not None or tensor in graph.inputs:
        axes = TO_FILE if value.is_image else tuple(range(len(tensor.shape)))
        result = Tensor(name, tuple(tensor.shape[axis] for axis in axes), tensor.dtype)
        graph.nodes.append(Node(ops.Transpose(axes), [tensor], [result], (Origin(name, "Output"),)))
        tensor = result
    graph.outputs.append(tensor)
