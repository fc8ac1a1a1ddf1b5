"""Folds a per-channel scale or shift, such as BatchNormalization, into the layer before it."""

from dataclasses import replace

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Array, Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.ops import Function, bias_of, inputs_of, is_plain
from edgeinfer.generator.passes.rewrite import absorb

_LEAST_NORMAL = 2.0**-126
_PRECISION = 2.0**-24


def fold_into_weights(graph: Graph) -> None:
    links = Links(graph)
    folded: set[Node] = set()
    for node in filter(is_plain, graph.nodes):
        if node.op.exact:
            continue
        shift = bias_of(node).astype(np.float64)
        scale = np.ones_like(shift)
        count, is_scaled = len(folded), False
        while (reader := links.sole_reader(node.output)) and (step := _affine(node, reader)):
            with np.errstate(all="ignore"):
                if reader.op is not Function.ADD and (
                    inputs_of(node).weights.shared or _underflows(node, scale * step[0])
                ):
                    break
                scale, shift = scale * step[0], shift * step[0] + step[1]
            # Not by the factors' values: unscaled weights may be shared with another layer.
            is_scaled |= reader.op is not Function.ADD
            absorb(node, reader)
            folded.add(reader)
        if len(folded) > count:
            _apply(node, scale, shift, is_scaled)
    graph.nodes = [node for node in graph.nodes if node not in folded]


def _affine(node: Node, reader: Node) -> tuple[Array | float, Array | float] | None:
    """The factor and the addend, if `reader` applies no more than those to each channel."""
    if reader.op not in ops.ARITHMETIC or reader.output.shape != node.output.shape:
        return None
    first = reader.input(0) is node.output
    other = reader.input(1 if first else 0)
    rank = len(node.output.shape)
    channel_axis = 1 if is_a(node, ops.Conv) else rank - 1
    lengths = enumerate(other.shape, rank - len(other.shape))
    if other.value is None or any(n != 1 and axis != channel_axis for axis, n in lengths):
        return None
    values = other.value.astype(np.float64).reshape(-1)
    if reader.op is Function.ADD:
        return 1.0, values
    if reader.op is Function.SUB:
        return (1.0, -values) if first else (-1.0, values)
    # An infinite factor means something on a result, and nothing on the weights.
    divides_by_zero_or_data = reader.op is Function.DIV and not (first and values.all())
    if divides_by_zero_or_data or not np.isfinite(values).all():
        return None
    return (values if reader.op is Function.MUL else 1 / values), 0.0


def _underflows(node: Node, scale: Array) -> bool:
    """Whether a weight would count as zero, though a large input could make it matter."""
    magnitudes = np.abs(inputs_of(node).weights.data).reshape(len(scale), -1)
    # Weight decay leaves some that are next to nothing already, and beside their neighbours too.
    floors = np.minimum(magnitudes.max(1, initial=0) * _PRECISION, _LEAST_NORMAL / _PRECISION)
    counted = magnitudes >= np.maximum(floors, _LEAST_NORMAL)[:, None]
    least = magnitudes.min(1, where=counted, initial=np.inf)
    return bool(((least * np.abs(scale) < _LEAST_NORMAL) & (scale != 0)).any())


def _apply(node: Node, scale: Array, shift: Array, is_scaled: bool) -> None:
    weights = inputs_of(node).weights
    with np.errstate(all="ignore"):
        bias = shift.astype(np.float32)
        scaled = weights.data
        if is_scaled:
            scaled = np.empty(weights.shape, np.float32)
            np.multiply(weights.data.T, scale, out=scaled.T, casting="same_kind")
    if np.isnan(bias).any() or not np.isfinite(scaled).all():
        names = ", ".join(repr(origin.name) for origin in node.origins[1:])
        raise ModelError(
            f"Node {node.name!r}: its weights {weights.name!r} hold NaN or Inf once {names} is "
            "folded into them. Check that layer's scale and variance."
        )
    folded = Tensor.constant(weights.name, scaled)
    folded.shared = weights.shared
    if integers := weights.quantised:
        folded.quantised = replace(integers, scale=_scaled_steps(integers.scale, scale))
    node.inputs = [node.input(0), folded, Tensor.constant(f"{node.name}:bias", bias)]


def _scaled_steps(steps: Array, scale: Array) -> Array:
    """The scales of quantised weights, which stay broadcast along the axes where they were."""
    distinct = steps[tuple(slice(None if stride else 1) for stride in steps.strides)]
    return np.broadcast_to((distinct.T * scale).T.astype(np.float32), steps.shape)
