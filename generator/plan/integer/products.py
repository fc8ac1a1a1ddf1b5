"""Lowers 8-bit convolutions and dense layers: their operands, and the choice of kernel."""

from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.choose import decide, rank
from edgeinfer.generator.plan.conv.layer import Layer, as_image
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import slide_fields
from edgeinfer.generator.plan.integer import depthwise, direct, winograd
from edgeinfer.generator.plan.integer.numbers import encoding_field
from edgeinfer.generator.plan.integer.operands import Product, image, pixel_pitch
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Decision
from edgeinfer.generator.view import View, channels_last


@lowers("IntegerProduct")
def _lower_product(builder: Builder, node: Node) -> None:
    layer = Layer(node.attributes["layer"])
    x, y = node.input(0), node.output
    order = tuple(range(len(x.shape))) if layer.node.op == "Dense" else channels_last(4)
    source = builder.contiguous(node, x, order)
    if as_image(layer.node, x, source) is None:
        source = builder.dense(node, x, order)
    target = builder.output(y, order)
    if (written := as_image(layer.node, y, target)) is None or pixel_pitch(written) is None:
        target = builder.output(y, order, dense=True)
    read, written = as_image(layer.node, x, source), as_image(layer.node, y, target)
    assert read is not None and written is not None

    _, channels, height, width = layer.output_shape
    (encoding,) = node.attributes["encodings"]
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
        kernel.description + ("" if node.attributes["result"] else ", float result"),
        [(x, source)],
        [(y, target)],
        scratch_bytes=kernel.scratch_bytes,
        flops=layer.flops,
        dram_bytes=traffic,
        strides=() if layer.node.op == "Dense" else layer.window.strides,
        decisions=decisions,
    )


def _decide(builder: Builder, node: Node, layer: Layer) -> tuple[Decision, int]:
    machine = Machine(builder.profile)
    found = list(direct.candidates(node, layer, machine))
    if builder.options.enabled("winograd") and winograd.applies(layer, builder.profile.lanes):
        found += winograd.candidates(node, layer, machine)
    return decide(f"{layer.key} int8", rank(found), builder.options)


def _output_fields(builder: Builder, node: Node, view: View) -> dict[str, Argument]:
    result, limits = node.attributes["result"], node.attributes["limits"]
    fields: dict[str, Argument] = {"output.data": view, "output.pixel_pitch": pixel_pitch(view)}
    if result:
        fields["output.encoding"] = encoding_field(builder, node.name, result, limits)
    elif limits:
        fields |= {"output.low": float(limits.alpha), "output.high": float(limits.beta)}
    return fields
