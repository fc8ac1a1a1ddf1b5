"""Finds runs of layers that are better computed depth first, and sizes their rings."""

from collections.abc import Iterator, Sequence

from edgeinfer.generator.graph import Graph, Links, Node
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.arena import align
from edgeinfer.generator.plan.conv import direct, stem
from edgeinfer.generator.plan.conv.choose import ranked_candidates
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import Ring
from edgeinfer.profiles import Profile


def with_chains(graph: Graph, profile: Profile, options: PlanOptions) -> Graph:
    """A copy of `graph` in which each such run is one Chain node, with its `stages`."""
    if not options.enabled("depth_first"):
        return graph
    machine, links = Machine(profile), Links(graph)
    chain_of: dict[Node, list[Node]] = {}

    def may_join(node: Node | None) -> bool:
        if node is None or node.op != "Conv" or node in chain_of:
            return False
        layer = Layer(node)
        if layer.is_depthwise or layer.shortcut:
            return False
        return _algorithm(layer, machine, options) in ("direct", stem.ALGORITHM)

    # A depthwise convolution or a pool does little with each byte, so it is the one to feed.
    for node in graph.nodes:
        if node.op not in ("Conv", "MaxPool2d"):
            continue
        layer = Layer(node)
        if not (layer.is_depthwise or layer.is_pool):
            continue
        stages = [node]
        before, after = links.writer.get(node.input(0)), links.sole_reader(node.output)
        if before and may_join(before) and links.sole_reader(before.output) is node:
            stages.insert(0, before)
        if after and layer.is_depthwise and may_join(after) and after.input(0) is node.output:
            stages += [after] if Layer(after).taps == 1 else []
        if _pays([Layer(stage) for stage in stages], machine):
            chain_of.update(dict.fromkeys(stages, stages))

    nodes = []
    for node in graph.nodes:
        if node not in chain_of:
            nodes.append(node)
        elif node is chain_of[node][-1]:
            nodes.append(_chain_node(chain_of[node]))
    return Graph(graph.inputs, graph.outputs, nodes)


def rings(layers: Sequence[Layer], step_rows: int) -> list[Ring]:
    """What each stage but the last writes to, when the last makes `step_rows` at a time."""
    found: list[Ring] = []
    rows = step_rows
    for reader in reversed(layers[1:]):
        rows = min((rows - 1) * reader.window.strides[0] + reader.row_span, reader.input_shape[2])
        found.insert(0, Ring(reader.input_shape, rows))
    return found


def candidates(
    layers: Sequence[Layer], machine: Machine, options: PlanOptions
) -> Iterator[Candidate]:
    """Steps long enough to fill register tiles, as far as the rings stay in the cache."""
    _, _, height, width = layers[-1].output_shape
    rows = 1
    while rows < height and rows * width < 8 * machine.profile.tile_pixels:
        if _ring_bytes(layers, rows + 1) > machine.own_l2 * 0.6:
            break
        rows += 1
    if not layers[0].is_depthwise and _algorithm(layers[0], machine, options) == stem.ALGORITHM:
        rows = align(rows, stem.ROWS)
    traffic = _weight_bytes(layers, machine) + machine.activation_traffic(
        layers[0].node.input(0).nbytes, layers[-1].node.output.nbytes
    )
    for step in dict.fromkeys(
        min(max(n, 1), height) for n in (rows, rows * 2, rows // 2, rows * 4)
    ):
        yield Candidate({"rows": step}, 0.0, traffic)


def _algorithm(layer: Layer, machine: Machine, options: PlanOptions) -> int | str:
    return ranked_candidates(layer, machine, options)[0].choice["algorithm"]


def _pays(layers: Sequence[Layer], machine: Machine) -> bool:
    """Whether whole tensors would leave the cache, while rings and weights stay in it."""
    between = sum(layer.node.output.nbytes for layer in layers[:-1])
    held = _ring_bytes(layers, 1)
    # Each thread computes again the rows at the edges of its band.
    tall = layers[-1].output_shape[2] >= 3 * machine.profile.cores
    fits = held + _weight_bytes(layers, machine) <= machine.last_level * 0.75
    return tall and fits and between > max(machine.l2, 4 * held)


def _ring_bytes(layers: Sequence[Layer], step_rows: int) -> int:
    return sum(ring.nbytes for ring in rings(layers, step_rows))


def _weight_bytes(layers: Sequence[Layer], machine: Machine) -> int:
    products = (layer for layer in layers if not (layer.is_pool or layer.is_depthwise))
    return sum(direct.weight_bytes(layer, machine) for layer in products)


def _chain_node(stages: list[Node]) -> Node:
    inputs = [stages[0].inputs[0], *(tensor for stage in stages for tensor in stage.inputs[1:])]
    origins = tuple(origin for stage in stages for origin in stage.origins)
    return Node("Chain", inputs, stages[-1].outputs, {"stages": stages}, origins)
