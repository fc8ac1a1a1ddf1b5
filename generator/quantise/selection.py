"""What to quantise: the layers with weights, and what carries bytes from one to the next.

All else stays in float. That covers whatever follows the last layers, such as a detector's
decoding, where boxes and scores would share one scale; and softmax, normalisations and attention,
which no chain of the operations below passes through.
"""

from collections.abc import Collection
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import FLOAT, Links, Node, Tensor, is_a
from edgeinfer.generator.quantise.source import FloatSource
from edgeinfer.generator.quantise.units import Unit, units_of

# With the activations, these are left between their neighbours' roundings, so that a run of them
# is one look-up table.
_POINTWISE = frozenset(
    ops.Function[name]
    for name in ("ABS", "ADD", "DIV", "ERF", "MAX", "MIN", "MUL", "NEG", "POW", "PRELU", "SUB")
)


@dataclass(frozen=True)
class Selection:
    # The units that read 8-bit tensors, and among them those with weights.
    units: list[Unit]
    layers: list[Unit]
    # Each tensor that is rounded to 8 bits, and the one whose range gives its encoding.
    range_from: dict[Tensor, Tensor]
    # Those among them that exist as floats anyway, which float nodes should read as they are.
    floats: set[Tensor]


def select(source: FloatSource, keep_float: Collection[str]) -> Selection:
    units, named = units_of(source.graph), set(source.tensors.values())
    layers = {unit for unit in _layers(units) if named.issuperset(unit.inputs)}
    kept = {
        unit
        for unit in units
        if any(origin.is_covered_by(name) for origin in unit.origins for name in keep_float)
    }
    # Bytes start again behind a unit that is kept, or a whole residual stream would be float.
    carriers, passers = (each - kept for each in _between_layers(units, layers, named))
    layers -= kept
    needed: set[Tensor] = set()
    on_the_way: list[Unit] = []
    for unit in reversed(units):
        is_link = unit in carriers or unit in passers
        if unit in layers or (is_link and not needed.isdisjoint(unit.outputs)):
            needed.update(unit.inputs)
            on_the_way.insert(0, unit)
    chosen = [unit for unit in on_the_way if unit not in passers]
    range_from = _range_from(chosen, needed & named, Links(source.graph))
    floats = set(range_from).difference(*(unit.outputs for unit in on_the_way))
    return Selection(chosen, [unit for unit in chosen if unit in layers], range_from, floats)


def _layers(units: list[Unit]) -> set[Unit]:
    """But not a convolution of probabilities, which is how detectors take a distribution's mean."""
    probabilities: set[Tensor] = set()
    layers = set()
    for unit in units:
        is_of_probabilities = not probabilities.isdisjoint(unit.inputs)
        is_softmax = is_a(unit.main, ops.Softmax) and not unit.main.op.log
        if is_softmax or (is_of_probabilities and is_a(unit.main, *ops.VIEWS, ops.Gather)):
            probabilities.update(unit.outputs)
        elif unit.is_layer and not is_of_probabilities:
            layers.add(unit)
    return layers


def _between_layers(
    units: list[Unit], layers: set[Unit], named: set[Tensor]
) -> tuple[set[Unit], set[Unit]]:
    """Of the units fed by layers alone: those that can work on bytes, and those to pass through."""
    carriers, passers = set(), set()
    # For each tensor that comes from layers, the 8-bit tensor that it is a pointwise function of.
    roots: dict[Tensor, Tensor] = {}
    for unit in units:
        if unit not in layers:
            if not all(t in roots for t in unit.inputs) or unit.outputs[0].dtype != FLOAT:
                continue
            sources = {roots[tensor] for tensor in unit.inputs}
            if len(sources) == 1 and all(map(_is_pointwise, unit.nodes)):
                passers.add(unit)
                roots[unit.outputs[0]] = sources.pop()
                continue
            # A gate, or a Resize that computes in float and is best rounded as its reader needs.
            if unit.main.op is ops.Function.MUL or is_a(unit.main, ops.Interpolate):
                passers.add(unit)
            elif named.issuperset(unit.inputs + unit.outputs) and _carries_bytes(unit):
                carriers.add(unit)
            else:
                continue
        roots.update((tensor, tensor) for tensor in unit.outputs)
    return carriers, passers


def _is_pointwise(node: Node) -> bool:
    return is_a(node, ops.Activation) or (is_a(node, ops.Function) and node.op in _POINTWISE)


def _only_selects(unit: Unit) -> bool:
    """Whether each of its results is one of its input's values."""
    selecting = (*ops.VIEWS, ops.Gather, ops.ResizeNearest, ops.MaxPool2d, ops.MaxPoolNd)
    return len(unit.inputs) == 1 and all(
        is_a(node, *selecting)
        and len(node.outputs) == 1
        and not (is_a(node, ops.ResizeNearest) and node.optional(1))
        for node in unit.nodes
    )


def _carries_bytes(unit: Unit) -> bool:
    node = unit.main
    if sum(not is_a(each, ops.Reshape, ops.Activation) for each in unit.nodes) > 1:
        return _only_selects(unit)
    if is_a(node, ops.Concat):
        return all(tensor.value is None for tensor in node.operands)
    if is_a(node, ops.Reduce):
        return node.op.kind == "mean" and node.output.shape == (*node.input(0).shape[:2], 1, 1)
    if is_a(node, ops.SumPool):
        return node.op.power == 0
    if node.op is ops.Function.ADD:
        return node.input(0).shape == node.input(1).shape
    return _only_selects(unit)


def _range_from(chosen: list[Unit], needed: set[Tensor], links: Links) -> dict[Tensor, Tensor]:
    range_from: dict[Tensor, Tensor] = {}
    for unit in chosen:
        for tensor in unit.inputs:
            range_from.setdefault(tensor, tensor)
        # An activation or attention follows a dense layer on a sequence: rounding can wait.
        if is_a(unit.main, ops.Dense) and len(unit.main.output.shape) != 2:
            continue
        for tensor in (each for each in unit.outputs if each in needed):
            range_from[tensor] = range_from[unit.inputs[0]] if _only_selects(unit) else tensor
    # A part that only its Concat reads is then rounded once, and can be written in place.
    for concat in (unit for unit in reversed(chosen) if is_a(unit.main, ops.Concat)):
        for part in concat.inputs:
            if range_from[part] is part and links.sole_reader(part):
                range_from[part] = range_from[concat.outputs[0]]
    return range_from
