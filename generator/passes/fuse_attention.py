"""softmax(queries @ keys * scale + mask) @ values becomes one layer that stores no scores."""

from edgeinfer.generator.graph import Graph, Links, Node, Tensor
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes, scalar_value


def _other_operand(node: Node, tensor: Tensor) -> Tensor:
    return node.input(1) if node.input(0) is tensor else node.input(0)


def _scale(node: Node, scores: Tensor) -> float | None:
    number = scalar_value(_other_operand(node, scores)) if node.op in ("Mul", "Div") else None
    if number is None or not 1e-30 < abs(number) < 1e30:
        return None
    if node.op == "Mul":
        return number
    return 1 / number if node.input(0) is scores else None


def _nan_guard(weights: Tensor, links: Links) -> list[Node]:
    """Where(IsNaN(weights), 0, weights), which PyTorch writes for rows that are masked whole."""
    readers = links.readers[weights]
    if [node.op for node in readers] != ["IsNaN", "Where"] or weights in links.outputs:
        return []
    test, where = readers
    is_guard = (
        links.sole_reader(test.output) is where
        and where.input(2) is weights
        and scalar_value(where.input(1)) == 0
        and where.output.shape == weights.shape
    )
    return readers if is_guard else []


def _attention(product: Node, links: Links) -> Node | None:
    chain, shape = [product], product.output.shape

    def reader() -> Node | None:
        """The next node, if it alone needs the scores and keeps their shape."""
        node = links.sole_reader(chain[-1].output)
        return node if node and node.outputs[0].shape == shape else None

    scale, mask = 1.0, None
    if (node := reader()) and (found := _scale(node, chain[-1].output)):
        scale = found
        chain.append(node)
    if (node := reader()) and node.op == "Add":
        mask = _other_operand(node, chain[-1].output)
        if mask.shape[-1:] != shape[-1:]:
            return None
        chain.append(node)
    softmax = reader()
    if softmax is None or softmax.op != "Softmax":
        return None
    if softmax.attributes["log"] or softmax.attributes["axis"] != len(shape) - 1:
        return None
    guard = _nan_guard(softmax.output, links)
    chain += [softmax, *guard]
    mix = links.sole_reader(chain[-1].output)
    if mix is None or mix.op != "MatMul" or mix.input(0) is not chain[-1].output:
        return None
    inputs = [*product.inputs, mix.input(1), mask]
    attributes = {"scale": scale, "nan_is_zero": bool(guard)}
    return Node("ScaledAttention", inputs, mix.outputs, attributes, origins_of([*chain, mix]))


def fuse_attention(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, Node] = {}
    for node in graph.nodes:
        if node.op == "MatMul" and node not in replacements and (fused := _attention(node, links)):
            replacements[links.writer[fused.output]] = fused
    replace_nodes(graph, replacements)
