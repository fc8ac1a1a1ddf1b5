"""Finds layer normalisation where an exporter spelled it out, as all did before opset 17:

d = x - mean(x); d / sqrt(mean(d * d) + epsilon) * scale + bias
"""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Function, spans_line
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes, scalar_value


class _Match:
    def __init__(self, links: Links, quotient: Node) -> None:
        self.links = links
        self.nodes = [quotient]

    def writer(self, tensor: Tensor | None, *functions: Function) -> Node | None:
        node = self.links.writer.get(tensor) if tensor else None
        if node is None or node.op not in functions:
            return None
        self.nodes.append(node)
        return node

    def mean(self, tensor: Tensor) -> tuple[Tensor, tuple[int, ...]] | None:
        """What `tensor` is the mean of, and along which axes."""
        node = self.links.writer.get(tensor)
        if not is_a(node, ops.Reduce) or node.op.kind != "mean":
            return None
        self.nodes.append(node)
        return node.input(0), node.op.axes

    def centred(self, tensor: Tensor | None) -> tuple[Tensor, tuple[int, ...]] | None:
        node = self.writer(tensor, Function.SUB)
        mean = node and self.mean(node.input(1))
        return mean if node and mean and mean[0] is node.input(0) else None

    def squared(self, tensor: Tensor) -> Tensor | None:
        node = self.writer(tensor, Function.MUL, Function.POW)
        if node is None or node.input(0).shape != tensor.shape:
            return None
        base, other = node.input(0), node.input(1)
        is_square = other is base if node.op is Function.MUL else scalar_value(other) == 2
        return base if is_square else None

    def normalised(self) -> Node[ops.LayerNorm] | None:
        """The LayerNorm, with no scale or bias, that the quotient is."""
        quotient = self.nodes[0]
        centred = self.centred(quotient.input(0))
        root = self.writer(quotient.input(1), Function.SQRT)
        padded = root and self.writer(root.input(0), Function.ADD)
        if centred is None or padded is None:
            return None
        x, axes = centred
        variance, epsilon = sorted(filter(None, padded.inputs), key=lambda t: t.value is not None)
        squares, number = self.mean(variance), scalar_value(epsilon)
        if squares is None or squares[1] != axes or not axes or number is None:
            return None
        if self.centred(self.squared(squares[0])) != centred or quotient.output.shape != x.shape:
            return None
        return Node(ops.LayerNorm(axes, number), [x], quotient.outputs, ())

    def absorb(self, norm: Node[ops.LayerNorm], op: Function) -> None:
        """Take in the scale or bias that is applied next, or note that there is none."""
        y = norm.output
        reader = self.links.sole_reader(y)
        others = [t for t in reader.inputs if t and t is not y] if reader else []
        if reader and reader.op is op and spans_line(others[0], y.shape, norm.op.axes):
            norm.inputs.append(others[0])
            norm.outputs = reader.outputs
            self.nodes.append(reader)
        else:
            norm.inputs.append(None)


def recognise_layer_norm(graph: Graph) -> None:
    """A part that something else reads too is still computed, for that reader."""
    links = Links(graph)
    position = {node: index for index, node in enumerate(graph.nodes)}
    replacements = {}
    for node in graph.nodes:
        if node.op is not Function.DIV or node.output.dtype != FLOAT:
            continue
        match = _Match(links, node)
        if norm := match.normalised():
            match.absorb(norm, Function.MUL)
            match.absorb(norm, Function.ADD)
            norm.origins = origins_of(sorted(match.nodes, key=position.__getitem__))
            replacements[links.writer[norm.output]] = norm
    replace_nodes(graph, replacements)
