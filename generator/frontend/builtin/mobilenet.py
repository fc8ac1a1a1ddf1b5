"""MobileNetV2 at width 1.0, with torchvision's layer names."""

from edgeinfer.generator.frontend.builtin.network import Network, Value

# Expansion, output channels, blocks, and the first block's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _unit(
    net: Network, x: Value, name: str, channels: int, kernel: int, stride: int = 1, groups: int = 1
) -> Value:
    x = net.conv(x, f"{name}.0", channels, kernel, stride=stride, groups=groups)
    return net.relu6(net.batch_norm(x, f"{name}.1"), f"{name}.2")


def inverted_residual(
    net: Network, x: Value, name: str, expansion: int, channels: int, stride: int
) -> Value:
    hidden = x.channels * expansion
    y = _unit(net, x, f"{name}.conv.0", hidden, 1) if expansion > 1 else x
    index = 1 if expansion > 1 else 0
    y = _unit(net, y, f"{name}.conv.{index}", hidden, 3, stride, groups=hidden)
    y = net.conv(y, f"{name}.conv.{index + 1}", channels, 1)
    y = net.batch_norm(y, f"{name}.conv.{index + 2}")
    return net.add(x, y, f"{name}.add") if stride == 1 and channels == x.channels else y


def mobilenetv2(net: Network, x: Value) -> dict[str, Value]:
    x = _unit(net, x, "features.0", 32, 3, stride=2)
    blocks = [
        (expansion, channels, stride if block == 0 else 1)
        for expansion, channels, count, stride in _STAGES
        for block in range(count)
    ]
    for index, block in enumerate(blocks, start=1):
        x = inverted_residual(net, x, f"features.{index}", *block)
    x = _unit(net, x, "features.18", 1280, 1)
    x = net.flatten(net.global_average_pool(x, "avgpool"), "flatten")
    return {"logits": net.linear(x, "classifier.1", net.classes("classifier.1", 1000))}
