"""softmax(queries @ keys * scale + mask) @ values becomes one layer that stores no scores.

Exporters fold the heads into the batch and back, scale the keys, and repeat the keys and values
that a group of heads shares. The layer reads them from before all that, so a cache is not copied.
"""

import math
from dataclasses import dataclass, replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Shape, Tensor, drop_dead_nodes, is_a
from edgeinfer.generator.ops import Function
from edgeinfer.generator.ops.rules import broadcast
from edgeinfer.generator.passes.rewrite import origins_of, scalar_value, splice_nodes
from edgeinfer.generator.symbolic import greatest


@dataclass(frozen=True)
class _Matrices:
    """`tensor` broadcast to `batch` matrices, each perhaps transposed, and scaled."""

    tensor: Tensor
    batch: Shape
    is_transposed: bool = False
    scale: float = 1.0
    # The nodes that did so.
    steps: tuple[Node, ...] = ()

    @property
    def repeats(self) -> bool:
        return math.prod(self.tensor.shape[:-2]) != math.prod(self.batch)

    def own_batch(self, batch: Shape) -> Shape | None:
        """The tensor's leading axes when the same matrices, in order, are counted as `batch`."""
        own = (1,) * (len(self.batch) + 2 - len(self.tensor.shape)) + self.tensor.shape[:-2]
        if batch == self.batch or not self.repeats:
            return self.tensor.shape[:-2] if batch == self.batch else batch
        found: list[int] = []
        for length, whole in zip(own, self.batch, strict=True):
            covered = 1
            while greatest(covered) < greatest(whole) and len(found) < len(batch):
                covered *= batch[len(found)]
                found.append(batch[len(found)] if length == whole else 1)
            if covered != whole:
                return None
        return (*found, *batch[len(found) :])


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


def _keeps_matrices(node: Node | None) -> bool:
    return is_a(node, ops.Reshape) and node.output.shape[-2:] == node.input(0).shape[-2:]


def _traced(tensor: Tensor, batch: Shape, links: Links) -> _Matrices:
    """An operand of a MatMul over `batch`, from as far back as its matrices are the same."""
    found = _Matrices(tensor, batch)
    while not found.repeats and (node := links.writer.get(found.tensor)):
        x, y = node.operands[0] if node.operands else found.tensor, found.tensor
        *leading, row, column = range(len(y.shape))
        if node.op is Function.MUL and x.value is not None:
            x = node.input(1)
        if is_a(node, ops.Transpose) and tuple(node.op.perm) == (*leading, column, row):
            found = replace(found, is_transposed=not found.is_transposed)
        elif x.shape == y.shape and (scale := _scale(node, x)):
            found = replace(found, scale=found.scale * scale)
        elif not _keeps_matrices(node) and not (
            is_a(node, ops.Expand) and x.shape[-2:] == y.shape[-2:]
        ):
            break
        batch = y.shape[:-2] if is_a(node, ops.Expand) else x.shape[:-2]
        found = replace(found, tensor=x, batch=batch, steps=(*found.steps, node))
    return found


@dataclass
class _Pattern:
    # From the first MatMul to the second.
    nodes: list[Node]
    scale: float = 1.0
    mask: _Matrices | None = None
    is_guarded: bool = False
    # The softmax's result, if the model gives that out too.
    shown: Tensor | None = None


def _pattern(matmul: Node, links: Links) -> _Pattern | None:
    found = _Pattern(chain := [matmul])

    def reader() -> Node | None:
        """The next node, if it alone needs the scores and keeps their shape."""
        while (node := links.sole_reader(chain[-1].output)) and _keeps_matrices(node):
            chain.append(node)
        return node if node and node.outputs[0].shape == chain[-1].output.shape else None

    if (node := reader()) and (scale := _scale(node, chain[-1].output)):
        found.scale = scale
        chain.append(node)
    if (node := reader()) and node.op is Function.ADD:
        found.mask = _Matrices(_other_operand(node, chain[-1].output), node.output.shape[:-2])
        if found.mask.tensor.shape[-1:] != node.output.shape[-1:]:
            return None
        chain.append(node)
    softmax = reader()
    if not is_a(softmax, ops.Softmax):
        return None
    if softmax.op.log or softmax.op.axis != len(softmax.output.shape) - 1:
        return None
    guard = _nan_guard(softmax.output, links)
    found.is_guarded = bool(guard)
    chain += [softmax, *guard]
    while len(readers := links.readers[weights := chain[-1].output]) == 1:
        if weights in links.outputs:
            if found.shown:
                break
            found.shown = weights
        chain.append(readers[0])
        if not _keeps_matrices(readers[0]):
            is_mix = is_a(readers[0], ops.MatMul) and readers[0].input(0) is weights
            return found if is_mix else None
    return None


def _attention(pattern: _Pattern, links: Links) -> list[Node]:
    """The layer, between the views that it needs."""
    matmul, *chain, mix = pattern.nodes
    scale, mask = pattern.scale, pattern.mask
    scored, mixed = matmul.output.shape[:-2], mix.output.shape[:-2]
    given = [*(_Matrices(each, scored) for each in matmul.operands), _Matrices(mix.input(1), mixed)]
    if math.prod(scored) != math.prod(mixed):
        # The values alone are broadcast, which only the model's own axes can say.
        if pattern.shown or any(is_a(node, ops.Reshape) for node in chain):
            return []
        given = [replace(each, batch=mixed) for each in given]
        mask, scored = mask and replace(mask, batch=mixed), mixed

    queries, keys, values = traced = [_traced(each.tensor, each.batch, links) for each in given]
    can_scale = values.scale == 1 and 1e-30 < abs(scale * queries.scale * keys.scale) < 1e30
    for matrices in (traced, given) if can_scale else (given,):
        operands = [*matrices, mask] if mask else matrices
        for batch in [*(each.batch for each in operands if each.repeats), mixed]:
            owns = [own for each in operands if (own := each.own_batch(batch)) is not None]
            if len(owns) == len(operands) and broadcast(*owns) == batch:
                scale *= matrices[0].scale * matrices[1].scale
                op = ops.ScaledAttention(scale, nan_is_zero=pattern.is_guarded)
                return _layer(op, operands, batch, pattern)
    return []


def _layer(
    op: ops.ScaledAttention, operands: list[_Matrices], batch: Shape, pattern: _Pattern
) -> list[Node]:
    chain = pattern.nodes
    origins = origins_of(chain)
    nodes: list[Node] = []

    def view(op: ops.Reshape | ops.Transpose, x: Tensor, shape: Shape) -> Tensor:
        y = Tensor(f"{x.name}#{len(nodes)}", shape)
        nodes.append(Node(op, [x], [y], origins[:1]))
        return y

    inputs: list[Tensor | None] = []
    for each in operands:
        x, own = each.tensor, each.own_batch(batch)
        assert own is not None
        if own != x.shape[:-2]:
            shape = (*own, *(1, *x.shape)[-2:])
            is_constant = x.value is not None
            x = (
                Tensor.constant(x.name, x.data.reshape(shape))
                if is_constant
                else view(ops.Reshape(), x, shape)
            )
        if each.is_transposed:
            perm = (*range(len(own)), len(own) + 1, len(own))
            x = view(ops.Transpose(perm), x, (*own, x.shape[-1], x.shape[-2]))
        inputs.append(x)
    scalings = (n for each in operands for n in each.steps if isinstance(n.op, Function))
    origins = origins_of([*chain, *scalings])
    inputs += [None] * (4 - len(inputs))
    nodes.append(layer := Node(op, inputs, [], origins))
    for result in filter(None, (chain[-1].output, pattern.shown)):
        y = result
        if batch != result.shape[:-2]:
            y = Tensor(f"{result.name}#heads", (*batch, *result.shape[-2:]))
            nodes.append(Node(ops.Reshape(), [y], [result], origins[:1]))
        layer.outputs.append(y)
    return nodes


def fuse_attention(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        is_unfused_matmul = is_a(node, ops.MatMul) and node not in replacements
        pattern = _pattern(node, links) if is_unfused_matmul else None
        if pattern and (fused := _attention(pattern, links)):
            replacements |= {each: [] for each in pattern.nodes} | {pattern.nodes[-1]: fused}
    splice_nodes(graph, replacements)
    drop_dead_nodes(graph)
