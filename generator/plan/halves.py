"""For fp16-fast: chooses the tensors that are stored as halves.

A tensor is worth halving if it is on its way to a convolution or dense layer. So what only leads to
an output, a softmax or a normalisation, such as a detector's decoding, stays in fp32.
"""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BOOL, FLOAT, HALF, DType, Graph, Node, Tensor, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.bounded_sums import bounded_sums
from edgeinfer.generator.plan.conv.formats import allows_half_arithmetic, is_kept_float
from edgeinfer.profiles import Profile

# These give the type that they take.
_SAME_TYPE = (
    *ops.VIEWS,
    ops.Assume,
    ops.Expand,
    ops.Concat,
    ops.Interleave,
    ops.Pad,
    ops.ResizeNearest,
    ops.Interpolate,
    ops.MaxPool2d,
    ops.SumPool,
)
_ELEMENTWISE = (ops.Elementwise, ops.FusedElementwise)


def with_half_tensors(graph: Graph, profile: Profile, options: PlanOptions) -> Graph:
    """A copy of `graph`, with a Cast wherever a node cannot take a tensor as it is stored."""
    able = {node for node in graph.nodes if _handles_halves(node, profile, options)}
    rewriter = _Rewriter(_worth_halving(graph, able), set(graph.outputs))
    bounded = bounded_sums(graph)
    for node in graph.nodes:
        handles_halves = node in able
        if is_a(node, ops.Linear) and node in bounded:
            node = replace(node, op=replace(node.op, bounded=True))
        rewriter.add(node, handles_halves)
    return Graph(graph.inputs, graph.outputs, rewriter.nodes)


def _handles_halves(node: Node, profile: Profile, options: PlanOptions) -> bool:
    if is_a(node, ops.Linear):
        # One output channel in a vector of eight gains nothing, and is how detectors decode.
        has_few = ops.inputs_of(node).weights.shape[0] < profile.lanes
        return allows_half_arithmetic(node, profile, options) and not has_few
    types = {tensor.dtype for tensor in (*node.operands, *node.outputs)}
    if is_a(node, ops.FusedElementwise):
        types |= {step.dtype for step in node.op.steps}
    known = types <= {FLOAT, BOOL} and node.outputs[0].dtype == FLOAT
    return known and is_a(node, *_SAME_TYPE, *_ELEMENTWISE) and not is_kept_float(node, options)


def _is_global_pool(node: Node) -> bool:
    return is_a(node, ops.Reduce) and node.op.kind == "mean" and node.op.axes == (2, 3)


def _worth_halving(graph: Graph, able: set[Node]) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in reversed(graph.nodes):
        if node in able and is_a(node, ops.Linear):
            found.update(filter(None, (node.input(0), ops.inputs_of(node).shortcut)))
        # A global pool sums in fp32, but the layer before it need not.
        if (node in able or _is_global_pool(node)) and node.output in found:
            found.update(node.operands)
    return found - set(graph.outputs)


class _Rewriter:
    def __init__(self, worth_halving: set[Tensor], outputs: set[Tensor]) -> None:
        self.nodes: list[Node] = []
        self._worth_halving, self._outputs = worth_halving, outputs
        # What stands for each of the graph's tensors as it was written, and its other copy.
        self._written: dict[Tensor, Tensor] = {}
        self._converted: dict[Tensor, Tensor] = {}

    def add(self, node: Node, handles_halves: bool) -> None:
        reads_half = any(self._stored(tensor).dtype == HALF for tensor in node.operands)
        result = HALF if handles_halves and node.output in self._worth_halving else FLOAT
        types: list[DType | None]
        if _is_global_pool(node):
            types = [None]
        elif not handles_halves:
            types = [FLOAT] * len(node.inputs)
        elif is_a(node, ops.Linear):
            types = self._linear_types(node, result)
        elif is_a(node, *_ELEMENTWISE):
            result = result if reads_half else FLOAT
            types = [None] * len(node.inputs)
        else:
            # A view costs nothing, so its reader converts only what it needs.
            is_view = is_a(node, *ops.VIEWS) and node.output not in self._outputs
            result = FLOAT if not reads_half else HALF if is_view else result
            types = [result] * len(node.inputs)
        inputs = [
            t and self._as(t, dtype, node) for t, dtype in zip(node.inputs, types, strict=False)
        ]
        outputs = node.outputs
        if result == HALF:
            outputs = [replace(node.output, dtype=HALF)]
            self._written[node.output] = outputs[0]
        self.nodes.append(Node(node.op, inputs, outputs, node.origins))

    def _linear_types(self, node: Node, result: DType) -> list[DType | None]:
        """For each of LinearInputs. A GEMM can convert a pointwise layer's input as it goes."""
        is_pointwise = ops.inputs_of(node).weights.shape[2:] in ((), (1, 1))
        source = self._stored(node.input(0)).dtype
        if ops.is_depthwise(node) or (result == HALF and not is_pointwise):
            source = result
        return [source, None, None, result, source, None, None, None]

    def _stored(self, tensor: Tensor) -> Tensor:
        return self._written.get(tensor, tensor)

    def _as(self, tensor: Tensor, dtype: DType | None, reader: Node) -> Tensor:
        """None takes the tensor as it is stored."""
        stored = self._stored(tensor)
        if tensor.dtype != FLOAT or dtype is None or stored.dtype == dtype:
            return stored
        if tensor not in self._converted:
            self._converted[tensor] = Tensor(f"{tensor.name}#{dtype}", tensor.shape, dtype)
            cast = Node(ops.Cast(), [stored], [self._converted[tensor]], reader.origins[:1])
            self.nodes.append(cast)
        return self._converted[tensor]
