"""Evaluates constant nodes at build time, within a budget of memory."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.defs import OpSchema

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.disputes import with_explicit_padding
from edgeinfer.generator.frontend.protos import check_size, static_tensor, type_of
from edgeinfer.generator.frontend.readers.size_arithmetic import follow_sizes
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Array, Node, Quantised, Tensor, is_a
from edgeinfer.generator.limits import MAX_FOLDED_BYTES, MAX_RANK, format_bytes
from edgeinfer.generator.onnx_runtime import IR_VERSION, open_session
from edgeinfer.generator.ops import integers_behind

# Shape inference cannot size their results, but the input bounds them.
_BOUNDED_BY_INPUT = ("Unique",)


def is_foldable(node: onnx.NodeProto) -> bool:
    """Whether constant inputs make the result constant, at a cost that its size shows."""
    random = node.op_type.startswith("Random")
    random |= node.op_type in ("Bernoulli", "Multinomial", "Dropout")
    return not random and not any(attribute.HasField("g") for attribute in node.attribute)


def infer_outputs(
    node: onnx.NodeProto, schema: OpSchema, inputs: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """The outputs as ONNX's own shape inference sees them, for nodes that no reader takes."""
    given = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if tensor}
    small = {
        name: numpy_helper.from_array(tensor.value)
        for name, tensor in given.items()
        if tensor.value is not None and tensor.size <= 2 * MAX_RANK
    }
    types = {name: type_of(tensor) for name, tensor in given.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, small)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        found = {}
    return [static_tensor(name, found[name]) if name in found else None for name in node.output]


class Folder:
    def __init__(self) -> None:
        self._spent = 0

    def _spend(self, nbytes: int) -> None:
        if self._spent + nbytes > MAX_FOLDED_BYTES:
            raise Refusal(
                f"its result brings the folded constants to {format_bytes(self._spent + nbytes)}, "
                f"over the limit of {format_bytes(MAX_FOLDED_BYTES)}"
            )
        self._spent += nbytes

    def fold(self, node: Node) -> bool:
        """Give values to the node's outputs if NumPy can; then the node is not needed."""
        if all(tensor.value is not None for tensor in node.outputs):
            return True
        if any(tensor.varies for tensor in node.outputs):
            if any(tensor.size == 0 for tensor in node.outputs):
                raise Refusal("expected no axis of length 0 beside one that varies")
            return False
        follow_sizes(node)
        if node.outputs[0].value is not None:
            return True
        if not any(tensor.size for tensor in node.outputs):
            for tensor in node.outputs:
                tensor.value = np.zeros(tensor.shape, tensor.dtype)
            return True
        if not node.op.can_fold or any(t and t.value is None for t in node.inputs):
            return False
        if not is_a(node, *ops.VIEWS):
            self._spend(node.output.nbytes)
        with np.errstate(all="ignore"):
            value = np.asarray(node.op.fold(node)).astype(node.output.dtype, copy=False)
        if is_a(node, *ops.VIEWS) and not np.may_share_memory(value, node.input(0).data):
            self._spend(value.nbytes)
        assert value.shape == node.output.shape, node.op
        node.output.value, node.output.quantised = value, _quantised(node)
        return True

    def evaluate(
        self,
        node: onnx.NodeProto,
        opset: int,
        inputs: Sequence[Tensor | None],
        expected: Sequence[Tensor | None],
    ) -> list[Tensor | None]:
        """Run one ONNX node on constants. `expected` has the sizes of its results, where known."""
        for name, tensor in zip(node.output, expected, strict=False):
            if tensor is not None:
                check_size(tensor.shape, tensor.dtype)
                self._spend(tensor.nbytes)
            elif name and node.op_type in _BOUNDED_BY_INPUT and inputs[0] is not None:
                self._spend(inputs[0].size * max(len(inputs[0].shape), 1) * 8)
            elif name:
                raise Refusal("the size of its result cannot be told from its constant inputs")
        values = iter(_run_in_onnxruntime(node, opset, inputs))
        return [Tensor.constant(name, next(values)) if name else None for name in node.output]


def _quantised(node: Node) -> Quantised | None:
    if is_a(node, ops.Dequantize):
        return integers_behind(node)
    integers = node.input(0).quantised if is_a(node, *ops.VIEWS) else None
    return integers and integers.rearranged(
        lambda array: node.op.fold(replace(node, inputs=[Tensor.constant("", array)]))
    )


def _run_in_onnxruntime(
    node: onnx.NodeProto, opset: int, inputs: Sequence[Tensor | None]
) -> list[Array]:
    # onnx.reference would be lighter, but it reads some older opsets by the newest rules.
    given = {name: tensor for name, tensor in zip(node.input, inputs, strict=True) if tensor}
    graph = helper.make_graph(
        [with_explicit_padding(node, [tensor.shape if tensor else () for tensor in inputs])],
        "constant",
        [helper.make_value_info(name, type_of(tensor)) for name, tensor in given.items()],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    feeds = {name: np.asarray(tensor.data, order="C") for name, tensor in given.items()}
    try:
        return list(open_session(model, is_one_node=True).run(None, feeds))
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise Refusal(f"its constant inputs could not be folded: {error}") from error
