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
    mix = links.sole_reader(softmax.output)
    if mix is None or mix.op != "MatMul" or mix.input(0) is not softmax.output:
        return None
    inputs = [*product.inputs, mix.input(1), mask]
    origins = origins_of([*chain, softmax, mix])
    return Node("ScaledAttention", inputs, mix.outputs, {"scale": scale}, origins)


def fuse_attention(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, Node] = {}
    for node in graph.nodes:
        if node.op == "MatMul" and node not in replacements and (fused := _attention(node, links)):
            replacements[links.writer[fused.output]] = fused
    replace_nodes(graph, replacements)
