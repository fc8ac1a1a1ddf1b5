"""Checks that a graph is well formed, so that a fault shows in the pass that made it."""

from edgeinfer.generator.graph import Graph, MalformedGraph, Node, Tensor
from edgeinfer.generator.graph_text import node_text
from edgeinfer.generator.ops.rules import expect


def verify(graph: Graph, step: str) -> None:
    """`step` is what last changed the graph. Takes linear time."""
    defined = _Defined({tensor for node in graph.nodes for tensor in node.outputs})
    node = None
    try:
        for tensor in graph.inputs:
            defined.add(tensor)
        for node in graph.nodes:
            _check_signature(node)
            for tensor in node.operands:
                defined.read(tensor)
            for tensor in node.outputs:
                defined.add(tensor)
            node.op.check(node)
        node = None
        for tensor in graph.outputs:
            expect(tensor in defined.written, f"a node that writes the output {tensor.name!r}")
    except MalformedGraph as fault:
        where = f", in\n  {node_text(node)}" if node else "."
        raise MalformedGraph(f"The graph is malformed after {step}: {fault}{where}") from None


def _check_signature(node: Node) -> None:
    least, most = node.op.arity
    has_needed = len(node.inputs) >= least and all(node.inputs[:least])
    expect(has_needed, f"{least} input{'s' * (least > 1)} at least")
    expect(len(node.inputs) <= most, f"{most} input{'s' * (most > 1)} at most")
    expect(bool(node.outputs), "a result")
    expect(bool(node.origins), "an origin in the model")


class _Defined:
    """The tensors that exist so far, as the nodes run in order."""

    def __init__(self, written: set[Tensor]) -> None:
        self.written = written
        self._tensors: set[Tensor] = set()
        self._names: set[str] = set()

    def add(self, tensor: Tensor) -> None:
        expect(tensor not in self._tensors, f"{tensor.name!r} to be written once")
        expect(tensor.value is None, f"no writer for the constant {tensor.name!r}")
        self._tensors.add(tensor)
        # Parity finds the model's tensors by name. Other names are only for people to read.
        if tensor.in_model:
            expect(tensor.name not in self._names, f"one tensor named {tensor.name!r}")
            self._names.add(tensor.name)

    def read(self, tensor: Tensor) -> None:
        if tensor.value is not None:
            is_as_declared = (tensor.value.shape, tensor.value.dtype) == (
                tensor.shape,
                tensor.dtype,
            )
            expect(is_as_declared, f"the value of {tensor.name!r} to have its shape and type")
        elif tensor not in self._tensors:
            expect(tensor in self.written, f"something to define {tensor.name!r}")
            raise MalformedGraph(f"expected {tensor.name!r} to be written before it is read")
