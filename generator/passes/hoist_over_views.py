"""Moves per-channel arithmetic and activations up to the convolution that can apply them.

Between the two may stand the Transpose of an NHWC model, the Reshape that ends a one-dimensional
convolution, or the steps that put a transposed convolution's pixels in their places.
Past that Reshape, a residual Add moves up too.
"""

from dataclasses import replace

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Tensor, is_a
from edgeinfer.generator.passes.rewrite import splice_nodes


def hoist_over_views(graph: Graph) -> None:
    links = Links(graph)
    replacements: dict[Node, list[Node]] = {}
    place = {tensor: index for index, node in enumerate(graph.nodes) for tensor in node.outputs}
    for conv in graph.nodes:
        if is_a(conv, ops.Conv) and (views := _views_after(conv, links)):
            replacements |= _hoisted(conv, views, links, place)
    splice_nodes(graph, replacements)


def _views_after(conv: Node, links: Links) -> list[Node]:
    views, tensor = [], conv.output
    # The convolution's own steps leave the channels on axis 1.
    while (node := links.sole_reader(tensor)) and (
        is_a(node, ops.Transpose)
        or (is_a(node, *ops.VIEWS, ops.Interleave) and node.origins[0] is conv.origins[0])
    ):
        views.append(node)
        tensor = node.output
    return views


def _residual(add: Node, x: Tensor, views: list[Node], place: dict[Tensor, int]) -> Tensor | None:
    """What is added to `x`, if it exists by the time that a signal's convolution runs."""
    if add.op is not ops.Function.ADD or len(views) != 1 or not is_a(views[0], ops.Reshape):
        return None
    other = add.input(1 if add.input(0) is x else 0)
    is_ready = other.value is None and place.get(other, -1) < place[views[0].output]
    return other if is_ready and other.shape == x.shape else None


def _hoisted(
    conv: Node, views: list[Node], links: Links, place: dict[Tensor, int]
) -> dict[Node, list[Node]]:
    axis, groups = 1, 1
    for view in views:
        if is_a(view, ops.Transpose):
            axis = view.op.perm.index(axis)
        elif is_a(view, ops.Interleave):
            groups = view.op.groups

    replacements: dict[Node, list[Node]] = {}
    moved: list[Node] = []
    early, late = conv.output, views[-1].output
    has_residual = False
    while node := links.sole_reader(late):
        inputs: list[Tensor | None]
        if is_per_channel(node, late, axis):
            inputs = [
                early if tensor is late else _for_channels(tensor, conv.output.shape[1], groups)
                for tensor in filter(None, node.inputs)
            ]
        elif not has_residual and (other := _residual(node, late, views, place)):
            planar = Tensor(f"{other.name}#planar", early.shape)
            moved.append(Node(ops.Reshape(), [other], [planar], node.origins))
            inputs, has_residual = [early, planar], True
        else:
            break
        late = node.output
        early = Tensor(f"{late.name}#hoisted", early.shape)
        moved.append(replace(node, inputs=inputs, outputs=[early]))
        replacements[node] = []
    if not moved:
        return {}
    # The views now hold other values, so only the last is still the model's tensor.
    for index, view in enumerate(views):
        shape = view.output.shape
        result = late if view is views[-1] else Tensor(f"{late.name}#view{index}", shape)
        shifted = replace(view, inputs=[early], outputs=[result])
        replacements[view] = [*moved, shifted] if index == 0 else [shifted]
        early = result
    return replacements


def is_per_channel(node: Node, x: Tensor, axis: int) -> bool:
    if node.op not in ops.ARITHMETIC:
        return is_a(node, ops.Activation)
    other = node.input(1 if node.input(0) is x else 0)
    if other.value is None or node.output.shape != x.shape:
        return False
    lengths = enumerate(other.shape, len(x.shape) - len(other.shape))
    return all(length == 1 or index == axis for index, length in lengths)


def _for_channels(constant: Tensor, channels: int, groups: int) -> Tensor:
    """A transposed convolution's channels go by group, then phase, then channel."""
    values = constant.data
    if constant.size > 1:
        values = np.tile(values.reshape(groups, -1), channels // constant.size)
    return Tensor.constant(constant.name, values.reshape(-1, 1, 1))
