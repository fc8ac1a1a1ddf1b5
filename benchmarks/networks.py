"""Classifiers in the shapes of well-known ones, for timing with random weights."""

from functools import partial

from onnx import ModelProto, helper

from edgeinfer.networks import Network, Value, bottleneck, resnet

# Growth, channels, kernel, stride and depth.
_EFFICIENTNET_STAGES = [
    (1, 16, 3, 1, 1),
    (6, 24, 3, 2, 2),
    (6, 40, 5, 2, 2),
    (6, 80, 3, 2, 3),
    (6, 112, 5, 1, 3),
    (6, 192, 5, 2, 4),
    (6, 320, 3, 1, 1),
]
# Channels, stride and depth.
_MOBILENETV1_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 2, 6), (1024, 2, 2)]
# Kernel, inner channels, channels, stride, and whether it squeezes and excites.
_MOBILENETV3_BLOCKS = [
    (3, 16, 16, 1, False),
    (3, 64, 24, 2, False),
    (3, 72, 24, 1, False),
    (5, 72, 40, 2, True),
    (5, 120, 40, 1, True),
    (5, 120, 40, 1, True),
    (3, 240, 80, 2, False),
    (3, 200, 80, 1, False),
    (3, 184, 80, 1, False),
    (3, 184, 80, 1, False),
    (3, 480, 112, 1, True),
    (3, 672, 112, 1, True),
    (5, 672, 160, 2, True),
    (5, 960, 160, 1, True),
    (5, 960, 160, 1, True),
]


def vgg(net: Network, x: Value) -> dict[str, Value]:
    """VGG-11's convolutions. Its 500 MB of dense layers would time the memory bus alone."""
    for stage, (channels, depth) in enumerate([(64, 1), (128, 1), (256, 2), (512, 2), (512, 2)]):
        for index in range(depth):
            name = f"stage{stage}.{index}"
            x = net.relu(net.conv(x, f"{name}.conv", channels, 3, bias=True), f"{name}.relu")
        x = net.max_pool(x, f"stage{stage}.pool", 2, stride=2)
    x = net.flatten(net.global_average_pool(x, "avgpool"), "flatten")
    return {"logits": net.linear(net.relu(net.linear(x, "fc1", 4096), "relu"), "fc2", 1000)}


def resnext(net: Network, x: Value) -> dict[str, Value]:
    """ResNeXt-50 32x4d."""
    return resnet(net, x, partial(bottleneck, groups=32, widen=2), (3, 4, 6, 3))


def mobilenetv1(net: Network, x: Value) -> dict[str, Value]:
    x = net.relu6(net.conv(x, "stem", 32, 3, stride=2, bias=True), "stem.act")
    for stage, (channels, stride, depth) in enumerate(_MOBILENETV1_STAGES):
        for index in range(depth):
            name, step = f"stage{stage}.{index}", 1 if index else stride
            x = net.conv(x, f"{name}.dw", x.channels, 3, stride=step, groups=x.channels, bias=True)
            x = net.conv(net.relu6(x, f"{name}.dw.act"), f"{name}.pw", channels, 1, bias=True)
            x = net.relu6(x, f"{name}.pw.act")
    x = net.flatten(net.global_average_pool(x, "avgpool"), "flatten")
    return {"logits": net.linear(x, "fc", 1000)}


def mobilenetv3(net: Network, x: Value) -> dict[str, Value]:
    """MobileNetV3-Large, with batch normalisation folded."""

    def activated(y: Value, is_hard: bool = True) -> Value:
        if not is_hard:
            return net.relu(y, f"{y.name}.act")
        return net.mul(
            y, net.node("HardSigmoid", f"{y.name}.hard", y, alpha=1 / 6), f"{y.name}.act"
        )

    x = activated(net.conv(x, "stem", 16, 3, stride=2, bias=True))
    for index, (kernel, inner, channels, stride, excites) in enumerate(_MOBILENETV3_BLOCKS):
        name, is_hard, y = f"block{index}", channels >= 80, x
        if inner != x.channels:
            y = activated(net.conv(y, f"{name}.expand", inner, 1, bias=True), is_hard)
        y = net.conv(y, f"{name}.depthwise", inner, kernel, stride=stride, groups=inner, bias=True)
        y = activated(y, is_hard)
        if excites:
            gate = net.global_average_pool(y, f"{name}.pool")
            gate = net.conv(gate, f"{name}.fc1", -(-inner // 32) * 8, 1, bias=True)
            gate = net.conv(activated(gate, False), f"{name}.fc2", inner, 1, bias=True)
            y = net.mul(y, net.node("HardSigmoid", f"{name}.gate", gate, alpha=1 / 6), f"{name}.se")
        y = net.conv(y, f"{name}.project", channels, 1, bias=True)
        x = net.add(x, y, f"{name}.add") if y.shape == x.shape else y
    x = net.global_average_pool(activated(net.conv(x, "head", 960, 1, bias=True)), "avgpool")
    x = activated(net.linear(net.flatten(x, "flatten"), "fc1", 1280))
    return {"logits": net.linear(x, "fc2", 1000)}


def with_hard_swish(model: ModelProto) -> ModelProto:
    """Writes x * HardSigmoid(x) as today's exporters do. A `Network` has opset 13, which cannot."""
    nodes = model.graph.node
    for index in reversed(range(len(nodes) - 1)):
        gate, product = nodes[index : index + 2]
        if gate.op_type == "HardSigmoid" and list(product.input) == [*gate.input, *gate.output]:
            product.CopyFrom(
                helper.make_node("HardSwish", gate.input, product.output, product.name)
            )
            del nodes[index]
            model.opset_import[0].version = 14
    return model


def efficientnet(net: Network, x: Value) -> dict[str, Value]:
    """EfficientNet-B0, with batch normalisation folded."""
    x = conv_silu(net, x, "stem", 32, 3, stride=2)
    for stage, (growth, channels, kernel, stride, depth) in enumerate(_EFFICIENTNET_STAGES):
        for index in range(depth):
            name = f"stage{stage}.{index}"
            y = conv_silu(net, x, f"{name}.expand", growth * x.channels, 1) if growth > 1 else x
            step = 1 if index else stride
            y = conv_silu(net, y, f"{name}.depthwise", y.channels, kernel, step, y.channels)
            y = _squeeze_excite(net, y, f"{name}.se", x.channels // 4)
            y = net.conv(y, f"{name}.project", channels, 1, bias=True)
            x = net.add(x, y, f"{name}.add") if index else y
    x = net.global_average_pool(conv_silu(net, x, "head", 1280, 1), "avgpool")
    return {"logits": net.linear(net.flatten(x, "flatten"), "fc", 1000)}


def conv_silu(
    net: Network, x: Value, name: str, channels: int, kernel: int, stride: int = 1, groups: int = 1
) -> Value:
    x = net.conv(x, f"{name}.conv", channels, kernel, stride=stride, groups=groups, bias=True)
    return net.silu(x, f"{name}.act")


def _squeeze_excite(net: Network, x: Value, name: str, channels: int) -> Value:
    y = conv_silu(net, net.global_average_pool(x, f"{name}.pool"), f"{name}.fc1", channels, 1)
    y = net.conv(y, f"{name}.fc2", x.channels, 1, bias=True)
    return net.mul(x, net.sigmoid(y, f"{name}.gate"), name)
