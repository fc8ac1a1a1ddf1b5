"""Lowers 8-bit convolutions and dense layers: their operands, and the choice of kernel."""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.choose import decide, rank
from edgeinfer.generator.plan.conv.layer import Layer, as_image
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import slide_fields
from edgeinfer.generator.plan.integer import depthwise, direct, winograd
from edgeinfer.generator.plan.integer.numbers import encoding_field, encodings_of
from edgeinfer.generator.plan.integer.operands import Product, image, pixel_pitch
from edgeinfer.generator.program import Argument, Decision
from edgeinfer.generator.view import View, channels_last


def lower_layer(builder: Builder, node: Node[ops.Linear]) -> None:
    layer = Layer(node)
    x, y = node.input(0), node.output
    order = tuple(range(len(x.shape))) if is_a(layer.node, ops.Dense) else channels_last(4)
    source = builder.contiguous(node, x, order)
    if as_image(layer.node, x, source) is None:
        source = builder.dense(node, x, order)
    target = builder.output(y, order)
    if (written := as_image(layer.node, y, target)) is None or pixel_pitch(written) is None:
        target = builder.output(y, order, dense=True)
    read, written = as_image(layer.node, x, source), as_image(layer.node, y, target)
    assert read is not None and written is not None

    _, channels, height, width = layer.output_shape
    encoding = encodings_of(node).input
    fields: dict[str, Argument] = {
        "input": image(read),
        "input_encoding": encoding_field(builder, f"{node.name}:input", encoding),
        **slide_fields(layer.window),
        "extent": (height, width, channels),
        **_output_fields(builder, node, written),
    }
    product = Product(node, layer, read, fields)
    decisions: tuple[Decision, ...] = ()
    if layer.is_channelwise:
        kernel = depthwise.kernel(builder, product)
        traffic = Machine(builder.profile).activation_traffic(x.nbytes, y.nbytes)
    else:
        decision, traffic = _decide(builder, node, layer)
        is_direct = decision.chosen["algorithm"] == "direct"
        kernel = (direct.kernel if is_direct else winograd.kernel)(
            builder, product, decision.chosen
        )
        decisions = (decision,)
    builder.call(
        node,
        kernel.op,
        kernel.description + ("" if encodings_of(node).result else ", float result"),
        [(x, source)],
        [(y, target)],
        scratch_bytes=kernel.scratch_bytes,
        flops=layer.flops,
        dram_bytes=traffic,
        strides=() if is_a(layer.node, ops.Dense) else layer.window.strides,
        decisions=decisions,
    )


def _decide(builder: Builder, node: Node, layer: Layer) -> tuple[Decision, int]:
    machine = Machine(builder.profile)
    found = list(direct.candidates(node, layer, machine))
    if builder.options.enabled("winograd") and winograd.applies(layer, builder.profile.lanes):
        found += winograd.candidates(node, layer, machine)
    return decide(f"{layer.key} int8", rank(found), builder.options)


def _output_fields(builder: Builder, node: Node[ops.Linear], view: View) -> dict[str, Argument]:
    result, limits = encodings_of(node).result, node.op.activation
    fields: dict[str, Argument] = {"output.data": view, "output.pixel_pitch": pixel_pitch(view)}
    if result:
        fields["output.encoding"] = encoding_field(builder, node.name, result, limits)
    elif limits:
        fields |= {"output.low": float(limits.alpha), "output.high": float(limits.beta)}
    return fields
