"""What a model's nodes cost in total, since many that are each within the limits can be vast."""

import math
from collections.abc import Sequence

import onnx

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Node, Tensor, is_a
from edgeinfer.generator.limits import MAX_IMPORT_STEPS, MAX_LAID_OUT_BYTES, format_bytes
from edgeinfer.generator.ops import groups_of, inputs_of, is_depthwise

# A step is a multiply-add of a GEMM. These take about as long as so many.
_STEPS_PER_ELEMENT = 16
_STEPS_PER_TAP = 8
_STEPS_PER_BYTE_INLINED = 256

# The worst of any target, so that a model that is accepted for one is accepted for all.
_WIDEST_VECTOR = 16
_WINOGRAD_GROWTH = 4
_TABLE_ENTRY_BYTES = 8


class Budget:
    """Its errors end the import at once, where a Refusal would let it carry on spending."""

    def __init__(self) -> None:
        self._steps = 0
        self._weight_bytes = 0
        self._shared: set[Tensor] = set()

    def evaluate(self, node: onnx.NodeProto, operands: Sequence[Tensor | None]) -> None:
        """A constant node is about to run. `operands` are its inputs, then its outputs."""
        tensors = [tensor for tensor in operands if tensor]
        elements = sum(tensor.size for tensor in tensors)
        self._work(node_name(node), _STEPS_PER_ELEMENT * elements + _inner_steps(node, tensors))

    def inline(self, name: str, nbytes: int) -> None:
        self._work(name, _STEPS_PER_BYTE_INLINED * nbytes)

    def keep_tables(self, name: str, entries: int) -> None:
        self._keep(name, _TABLE_ENTRY_BYTES * entries)

    def keep_weights(self, node: Node) -> None:
        """Most layers get their own copy of a constant, in the order that their kernel reads."""
        constants = {tensor for tensor in node.inputs if tensor and tensor.value is not None}
        if is_a(node, ops.Elementwise, ops.Gather, ops.Concat):
            constants -= self._shared
            self._shared |= constants
        growth = _growth(node) if is_a(node, ops.Linear) else 1
        self._keep(node.name, growth * sum(tensor.nbytes for tensor in constants))

    def _work(self, name: str, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_IMPORT_STEPS:
            raise ModelError(
                f"at {name!r}, folding constants and inlining functions takes {self._steps:,} "
                f"steps, over the limit of {MAX_IMPORT_STEPS:,}. Export the model with its "
                "constants folded and its functions inlined."
            )

    def _keep(self, name: str, nbytes: float) -> None:
        self._weight_bytes += math.ceil(nbytes)
        if self._weight_bytes > MAX_LAID_OUT_BYTES:
            raise ModelError(
                f"at {name!r}, the weights and tables, as laid out for each layer that uses them, "
                f"take up to {format_bytes(self._weight_bytes)}, over the limit of "
                f"{format_bytes(MAX_LAID_OUT_BYTES)}. Export a smaller model, or its parts one by "
                "one."
            )


def _inner_steps(node: onnx.NodeProto, tensors: Sequence[Tensor]) -> int:
    """For the operators that read each input many times."""
    if any(word in node.op_type for word in ("MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN")):
        # For two matrices and their product, this is rows * depth * columns.
        return math.isqrt(math.prod(sorted(max(tensor.size, 1) for tensor in tensors)[-3:]))
    largest = max((tensor.size for tensor in tensors), default=0)
    if "Conv" in node.op_type:
        filters = [tensor for tensor in tensors[1:] if len(tensor.shape) > 2]
        return largest * math.prod(filters[0].shape[1:]) if filters else 0
    taps = [math.prod(item.ints) for item in node.attribute if item.name == "kernel_shape"]
    taps += [item.i for item in node.attribute if item.name == "size"]
    return _STEPS_PER_TAP * largest * max([0, *taps])


def _growth(node: Node) -> float:
    """From padding each group's output channels to whole vectors, and from Winograd."""
    if is_depthwise(node):
        return 1
    shape = inputs_of(node).weights.shape
    outputs = max(shape[0] // groups_of(node), 1)
    padding = (outputs + -outputs % _WIDEST_VECTOR) / outputs
    return float(padding * (_WINOGRAD_GROWTH if shape[2:] == (3, 3) else 1))
