"""Joins a layer, sum, gate, pool or softmax with the Dequantize and the Quantize around it."""

import math
from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import (
    BYTES,
    Graph,
    Links,
    Node,
    Operation,
    Shape,
    drop_dead_nodes,
    is_a,
)
from edgeinfer.generator.ops import (
    Activation,
    Encoding,
    Encodings,
    Function,
    Window,
    encoding_of,
    gate_axis,
    is_plain,
    weights_obstacle,
)
from edgeinfer.generator.passes.rewrite import origins_of, splice_nodes
from edgeinfer.generator.symbolic import greatest

# A sum of more bytes than these might not fit in 32 bits.
_MOST_POOLED = 2**31 // 256


def use_integer_kernels(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.MaxPoolNd) and _is_image_of_bytes(node):
            node.op = ops.MaxPool2d(node.op.window)
        elif is_a(node, ops.Linear, ops.Reduce, ops.SumPool, ops.Softmax) or _is_binary(node):
            replacements |= _joined(node, links)
    splice_nodes(graph, replacements)
    drop_dead_nodes(graph)


def _is_binary(node: Node) -> bool:
    return node.op is Function.ADD or node.op is Function.MUL


def _has_gate_first(node: Node) -> bool:
    return node.op is Function.MUL and node.input(0).shape != node.output.shape


def _joined(node: Node, links: Links) -> dict[Node, list[Node]]:
    """What replaces `node` and the followers that it takes in, if integers can do its work."""
    inputs, encodings = list(node.inputs), []
    for index in range(2 if _is_binary(node) else 1):
        source = links.writer.get(node.input(index))
        if source is None or not (encoding := encoding_of(source, ops.Dequantize)):
            return {}
        inputs[index] = source.input(0)
        encodings.append(encoding)
    if _has_gate_first(node):
        inputs.reverse()
        encodings.reverse()
    covered, clip = [node], None
    reader = links.sole_reader(node.output)
    if is_a(reader, Activation) and reader.op.kind == "clip":
        covered.append(reader)
        clip = reader.op
    reader = links.sole_reader(covered[-1].output)
    result = encoding_of(reader, ops.Quantize)
    if reader and result:
        covered.append(reader)
    if (op := _integer_operation(node, encodings, result, clip)) is None:
        return {}
    joined = Node(op, inputs, covered[-1].outputs, origins_of(covered))
    return {each: [joined] if each is node else [] for each in covered}


def _integer_operation(
    node: Node, inputs: list[Encoding], result: Encoding | None, clip: Activation | None
) -> Operation | None:
    if is_plain(node) and not weights_obstacle(node):
        return replace(node.op, encodings=Encodings(inputs[0], result), activation=clip)
    if result is None:
        return None
    if node.op is Function.ADD and node.input(0).shape == node.input(1).shape:
        return ops.IntegerAdd(inputs[0], inputs[1], result, clip)
    if node.op is Function.MUL:
        x, gate = node.operands[::-1] if _has_gate_first(node) else node.operands
        axis = gate_axis(x.shape, gate.shape)
        return None if axis is None else ops.IntegerGate(axis, inputs[0], inputs[1], result, clip)
    if isinstance(node.op, ops.Softmax) and not (node.op.log or clip):
        return ops.IntegerSoftmax(node.op.axis, inputs[0], result)
    if pool := _average_pool(node):
        return ops.IntegerAveragePool(*pool, inputs[0], result, clip)
    return None


def _is_image_of_bytes(node: Node) -> bool:
    return len(node.outputs) == 1 and node.output.dtype in BYTES and len(node.output.shape) == 4


def _average_pool(node: Node) -> tuple[Window, Shape | None] | None:
    """The window, and the padding after it if padding counts towards the mean."""
    shape = node.input(0).shape
    match node.op:
        case ops.Reduce(kind="mean", axes=(2, 3)):
            window, counted = Window(shape[2:], (1, 1), (1, 1), (0, 0)), None
        case ops.SumPool(power=0) as pool:
            window, counted = pool.window, pool.pads_after if pool.count_pads else None
        case _:
            return None
    fits = len(shape) == 4 and 0 < greatest(math.prod(window.kernel)) < _MOST_POOLED
    return (window, counted) if fits else None
