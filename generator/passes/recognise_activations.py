"""Finds SiLU, GELU, HardSwish and Mish where an exporter spelled them out.

Each is `scale * x * gate(x)`. Exporters order and bracket the factors differently, so products are
flattened before they are compared.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from edgeinfer.generator.graph import FLOAT, Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Activation, Function
from edgeinfer.generator.passes.rewrite import origins_of, replace_nodes, scalar_value

# No spelling nests its products deeper.
_DEPTH = 4


def _near(value: float | None, expected: float) -> bool:
    """Allows for the rounding of constants to float32, and no more."""
    return value is not None and math.isclose(value, expected, rel_tol=3e-7)


@dataclass
class _Match:
    """One attempt to read an expression as an activation of `x`."""

    links: Links
    x: Tensor
    nodes: list[Node] = field(default_factory=list)

    def writer(self, tensor: Tensor, *functions: Function) -> Node | None:
        """The node that writes `tensor`, if it is one of these; by default, an activation."""
        node = self.links.writer.get(tensor)
        if tensor is self.x or node is None or tensor.shape != self.x.shape:
            return None
        if not (node.op in functions if functions else is_a(node, Activation)):
            return None
        self.nodes.append(node)
        return node

    def product(self, tensor: Tensor, depth: int = _DEPTH) -> tuple[float, list[Tensor]]:
        """`tensor` as a number times other tensors."""
        if (value := scalar_value(tensor)) is not None:
            return value, []
        node = self.writer(tensor, Function.MUL, Function.DIV, Function.POW) if depth else None
        if node is None:
            return 1.0, [tensor]
        scale, factors = self.product(node.input(0), depth - 1)
        number = scalar_value(node.input(1))
        if node.op is Function.MUL:
            other_scale, others = self.product(node.input(1), depth - 1)
            return scale * other_scale, factors + others
        if node.op is Function.DIV and number:
            return scale / number, factors
        if node.op is Function.POW and number in (2, 3) and scale == 1:
            return 1.0, factors * int(number)
        return 1.0, [tensor]

    def plus(self, tensor: Tensor, number: float) -> Tensor | None:
        """The other term, if `tensor` is a sum with `number`."""
        return self.other_term(tensor, lambda term: _near(scalar_value(term), number))

    def other_term(self, tensor: Tensor, known: Callable[[Tensor], bool]) -> Tensor | None:
        if node := self.writer(tensor, Function.ADD):
            for index in (0, 1):
                if known(node.input(index)):
                    return node.input(1 - index)
        return None

    def is_power(self, tensor: Tensor | None, scale: float, exponent: int) -> bool:
        """Whether `tensor` is scale * x ** exponent."""
        if tensor is None:
            return False
        found, factors = self.product(tensor)
        return _near(found, scale) and factors == [self.x] * exponent

    def gate(self, tensor: Tensor) -> tuple[Activation, float] | None:
        """The activation that has this gate, and the scale that goes with it."""
        if inner := self.plus(tensor, 1):
            if erf := self.writer(inner, Function.ERF):
                found = self.is_power(erf.input(0), math.sqrt(0.5), 1)
                return (Activation("gelu"), 0.5) if found else None
            tanh = self.applied(inner, Activation("tanh"))
            return (Activation("gelu_tanh"), 0.5) if tanh and self.is_gelu_cubic(tanh) else None
        node = self.writer(tensor)
        if not is_a(node, Activation):
            return None
        gate, argument = node.op, node.input(0)
        if gate.kind == "sigmoid":
            if argument is self.x:
                return Activation("silu"), 1
            slope, factors = self.product(argument)
            if factors == [self.x] and abs(slope) < 1e30:
                return Activation("swish", slope, is_learned=True), 1
        if gate.kind == "hard_sigmoid" and argument is self.x:
            found = _near(gate.alpha, 1 / 6) and gate.beta == 0.5
            return (Activation("hard_swish"), 1) if found else None
        if gate == Activation.clip(0, 6) and self.plus(argument, 3) is self.x:
            return Activation("hard_swish"), 1 / 6
        if gate.kind == "tanh" and self.applied(argument, Activation("softplus")) is self.x:
            return Activation("mish"), 1
        return None

    def applied(self, tensor: Tensor, activation: Activation) -> Tensor | None:
        node = self.writer(tensor)
        return node.input(0) if node and node.op == activation else None

    def is_gelu_cubic(self, tensor: Tensor) -> bool:
        scale, factors = self.product(tensor)
        rest = [factor for factor in factors if factor is not self.x]
        if not _near(scale, math.sqrt(2 / math.pi)) or len(rest) != 1:
            return False
        if len(factors) == 2:
            return self.is_power(self.plus(rest[0], 1), 0.044715, 2)
        cube = self.other_term(rest[0], lambda term: term is self.x)
        return len(factors) == 1 and self.is_power(cube, 0.044715, 3)

    def is_private(self, result: Tensor) -> bool:
        """Whether nothing else needs what the matched nodes compute on the way."""
        return all(
            node.output not in self.links.outputs
            and all(reader in self.nodes for reader in self.links.readers[node.output])
            for node in self.nodes
            if node.output is not result
        )


def _candidates(node: Node, links: Links, depth: int = 2) -> list[Tensor]:
    """Tensors near the top of a product, one of which may be x."""
    found = [tensor for tensor in node.inputs if tensor and tensor.value is None]
    for tensor in found[:] if depth else ():
        if (inner := links.writer.get(tensor)) and inner.op in (Function.MUL, Function.DIV):
            found += _candidates(inner, links, depth - 1)
    return found


def _recognise(node: Node, links: Links) -> tuple[_Match, Activation] | None:
    for x in _candidates(node, links):
        match = _Match(links, x)
        scale, factors = match.product(node.output)
        if len(factors) == 2 and x in factors:
            factors.remove(x)
            found = match.gate(factors[0])
            if found and _near(scale, found[1]) and match.is_private(node.output):
                return match, found[0]
    return None


def recognise_activations(graph: Graph) -> None:
    links = Links(graph)
    position = {node: index for index, node in enumerate(graph.nodes)}
    replacements = {}
    for node in graph.nodes:
        is_product = node.op in (Function.MUL, Function.DIV) and node.output.dtype == FLOAT
        if is_product and (found := _recognise(node, links)):
            match, activation = found
            origins = origins_of(sorted(match.nodes, key=position.__getitem__))
            replacements[node] = Node(activation, [match.x], node.outputs, origins)
    replace_nodes(graph, replacements)
