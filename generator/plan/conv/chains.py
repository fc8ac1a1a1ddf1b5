"""Finds runs of layers that are better computed depth first, and sizes their rings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.conv import direct, stem
from edgeinfer.generator.plan.conv.choose import ranked_candidates
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.plan.conv.operands import ring, ring_bytes
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import Image
from edgeinfer.generator.symbolic import greatest, least
from edgeinfer.profiles import Profile

# chain.h's kMostLinks.
_MOST_LINKS = 4


@dataclass(frozen=True)
class Chain(ops.ImageOperation):
    """Layers that run depth first, each reading the result of the one before."""

    layers: tuple[Layer, ...]


def with_chains(graph: Graph, profile: Profile, options: PlanOptions) -> Graph:
    """A copy of `graph` in which each such run is one Chain node."""
    if not options.enabled("depth_first"):
        return graph
    machine, links = Machine(profile), Links(graph)
    runs: dict[Node, list[Layer]] = {}  # By their last node.
    for node in graph.nodes:
        if not is_a(node, ops.Conv, ops.MaxPool2d):
            continue
        layer = Layer.of(node, profile, options)
        if _works_by_rows(layer, machine, options):
            before = links.writer.get(node.input(0))
            linked = before and before in runs and links.sole_reader(before.output) is node
            joins = before and linked and _worth_a_ring(runs[before][-1], layer, machine)
            runs[node] = [*(runs.pop(before) if before and joins else []), layer]
    chain_of = {
        layer.node: layers
        for run in runs.values()
        for layers in _cut(run, machine)
        for layer in layers
    }

    nodes = []
    for node in graph.nodes:
        if node not in chain_of:
            nodes.append(node)
        elif node is chain_of[node][-1].node:
            nodes.append(_chain_node(chain_of[node]))
    return Graph(graph.inputs, graph.outputs, nodes)


def rings(layers: Sequence[Layer], step_rows: int) -> list[Image]:
    """What each link but the last writes to, when the last makes `step_rows` at a time."""
    found: list[Image] = []
    rows = step_rows
    for reader in reversed(layers[1:]):
        rows = min((rows - 1) * reader.window.strides[0] + reader.row_span, reader.input_shape[2])
        found.insert(0, ring(reader.node.input(0), rows))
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
    if not layers[0].is_channelwise and _algorithm(layers[0], machine, options) == stem.ALGORITHM:
        rows = align(rows, stem.ROWS)
    if layers[-1].format is Format.INT8:
        # With SDOT, a depthwise convolution makes two rows at once.
        rows = align(rows, 2)
    traffic = _weight_bytes(layers) + machine.activation_traffic(
        layers[0].node.input(0).nbytes, layers[-1].node.output.nbytes
    )
    for step in dict.fromkeys(
        min(max(n, 1), height) for n in (rows, rows * 2, rows // 2, rows * 4)
    ):
        yield Candidate({"rows": step}, 0.0, traffic)


def _algorithm(layer: Layer, machine: Machine, options: PlanOptions) -> int | str:
    return ranked_candidates(layer, machine, options)[0].choice["algorithm"]


def _works_by_rows(layer: Layer, machine: Machine, options: PlanOptions) -> bool:
    # Each thread computes again the rows at the edges of its band, so bands must not be thin.
    if layer.output_shape[2] < 3 * machine.profile.cores:
        return False
    by_rows = direct.ALGORITHM, stem.ALGORITHM
    return layer.is_channelwise or _algorithm(layer, machine, options) in by_rows


def _worth_a_ring(writer: Layer, reader: Layer, machine: Machine) -> bool:
    """Whether the tensor between them would otherwise leave the cache, or pass between cores.

    A depthwise convolution or a pool does little with each byte, and so feels that sooner.
    """
    if (writer.format is Format.INT8) != (reader.format is Format.INT8):
        return False
    # A chain computes only the rows that are read, and parity needs all of an 8-bit tensor.
    if reader.format is Format.INT8 and not _reads_every_row(reader):
        return False
    hungry = writer.is_channelwise or reader.is_channelwise
    share = 0.75 if not hungry else 0.45 if machine.profile.l2_shared else 0.25
    return writer.node.output.nbytes > machine.l2 * share


def _reads_every_row(layer: Layer) -> bool:
    stride, pad = layer.window.strides[0], layer.window.pads[0]
    reach = (layer.node.output.shape[2] - 1) * stride - pad + layer.row_span
    return stride <= layer.row_span and least(reach - layer.node.input(0).shape[2]) >= 0


def _cut(run: list[Layer], machine: Machine) -> Iterator[list[Layer]]:
    """Cut a run at its smallest tensors until each piece's rings and weights stay in the cache."""
    if len(run) < 2:
        return
    # GEMMs alone hide the wait for any cache, and gain only by what they keep out of DRAM.
    repays = any(layer.is_channelwise for layer in run) or all(
        layer.node.output.nbytes > machine.last_level * 0.75 for layer in run[:-1]
    )
    if repays and len(run) <= _MOST_LINKS and sum(layer.row_span > 2 for layer in run[1:]) <= 1:
        held = _ring_bytes(run, 1) + _weight_bytes(run)
        if held <= machine.last_level * 0.75:
            yield run
            return
    at = min(
        range(1, len(run)),
        key=lambda i: (greatest(run[i].node.input(0).size), abs(2 * i - len(run))),
    )
    yield from _cut(run[:at], machine)
    yield from _cut(run[at:], machine)


def _ring_bytes(layers: Sequence[Layer], step_rows: int) -> int:
    return sum(map(ring_bytes, rings(layers, step_rows)))


def _weight_bytes(layers: Sequence[Layer]) -> int:
    return sum(direct.weight_bytes(layer) for layer in layers if not layer.is_channelwise)


def _chain_node(layers: list[Layer]) -> Node:
    nodes = [layer.node for layer in layers]
    inputs = [nodes[0].inputs[0], *(tensor for node in nodes for tensor in node.inputs[1:])]
    origins = tuple(origin for node in nodes for origin in node.origins)
    return Node(Chain(tuple(layers)), inputs, nodes[-1].outputs, origins)
