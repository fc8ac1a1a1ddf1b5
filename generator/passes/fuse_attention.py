"""softmax(queries @ keys * scale + mask) @ values becomes one layer that stores no scores."""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Function
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes, scalar_value


def _other_operand(node: Node, tensor: Tensor) -> Tensor:
    return node.input(1) if node.input(0) is tensor else node.input(0)


def _scale(node: Node, scores: Tensor) -> float | None:
    if node.op not in (Function.MUL, Function.DIV):
        return None
    number = scalar_value(_other_operand(node, scores))
    if number is None or not 1e-30 < abs(number) < 1e30:
        return None
    if node.op is Function.MUL:
        return number
    return 1 / number if node.input(0) is scores else None


def _nan_guard(weights: Tensor, links: Links) -> list[Node]:
    """Where(IsNaN(weights), 0, weights), which PyTorch writes for rows that are masked whole."""
    readers = links.readers[weights]
    functions = [node.op for node in readers]
    if functions != [Function.IS_NAN, Function.WHERE] or weights in links.outputs:
        return []
    test, where = readers
    is_guard = (
        links.sole_reader(test.output) is where
        and where.input(2) is weights
        and scalar_value(where.input(1)) == 0
        and where.output.shape == weights.shape
    )
    return readers if is_guard else []


def _attention(matmul: Node, links: Links) -> Node | None:
    chain, shape = [matmul], matmul.output.shape

    def reader() -> Node | None:
        """The next node, if it alone needs the scores and keeps their shape."""
        node = links.sole_reader(chain[-1].output)
        return node if node and node.outputs[0].shape == shape else None

    scale, mask = 1.0, None
    if (node := reader()) and (found := _scale(node, chain[-1].output)):
        scale = found
        chain.append(node)
    if (node := reader()) and node.op is Function.ADD:
        mask = _other_operand(node, chain[-1].output)
        if mask.shape[-1:] != shape[-1:]:
            return None
        chain.append(node)
    softmax = reader()
    if not is_a(softmax, ops.Softmax):
        return None
    if softmax.op.log or softmax.op.axis != len(shape) - 1:
        return None
    guard = _nan_guard(softmax.output, links)
    chain += [softmax, *guard]
    mix = links.sole_reader(chain[-1].output)
    if not is_a(mix, ops.MatMul) or mix.input(0) is not chain[-1].output:
        return None
    inputs = [*matmul.inputs, mix.input(1), mask]
    attention = ops.ScaledAttention(scale, nan_is_zero=bool(guard))
    return Node(attention, inputs, mix.outputs, origins_of([*chain, mix]))


def fuse_attention(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, Node] = {}
    for node in graph.nodes:
        is_unfused_matmul = is_a(node, ops.MatMul) and node not in replacements
        if is_unfused_matmul and (fused := _attention(node, links)):
            replacements[links.writer[fused.output]] = fused
    replace_nodes(graph, replacements)
