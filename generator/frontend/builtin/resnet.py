"""ResNet, with torchvision's layer names."""

from collections.abc import Callable, Sequence

from edgeinfer.generator.frontend.builtin.network import Network, Value

# (network, input, name, width, stride) to the block's residual branch.
Branch = Callable[[Network, Value, str, int, int], Value]


def basic(net: Network, x: Value, name: str, width: int, stride: int) -> Value:
    x = net.conv(x, f"{name}.conv1", width, 3, stride=stride)
    x = net.relu(net.batch_norm(x, f"{name}.bn1"), f"{name}.relu1")
    return net.batch_norm(net.conv(x, f"{name}.conv2", width, 3), f"{name}.bn2")


def bottleneck(
    net: Network,
    x: Value,
    name: str,
    width: int,
    stride: int,
    *,
    stride_on_3x3: bool = True,
    groups: int = 1,
    widen: int = 1,
) -> Value:
    """torchvision and timm stride the 3x3; the original paper and Caffe stride the first 1x1."""
    first_stride, second_stride = (1, stride) if stride_on_3x3 else (stride, 1)
    x = net.conv(x, f"{name}.conv1", width * widen, 1, stride=first_stride)
    x = net.relu(net.batch_norm(x, f"{name}.bn1"), f"{name}.relu1")
    x = net.conv(x, f"{name}.conv2", width * widen, 3, stride=second_stride, groups=groups)
    x = net.relu(net.batch_norm(x, f"{name}.bn2"), f"{name}.relu2")
    return net.batch_norm(net.conv(x, f"{name}.conv3", width * 4, 1), f"{name}.bn3")


def resnet(net: Network, x: Value, branch: Branch, depths: Sequence[int]) -> dict[str, Value]:
    x = net.relu(net.batch_norm(net.conv(x, "conv1", 64, 7, stride=2), "bn1"), "relu")
    x = net.max_pool(x, "maxpool", 3, stride=2, padding=1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name = f"layer{stage + 1}.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            residual = branch(net, x, name, 64 << stage, stride)
            if stride > 1 or residual.channels != x.channels:
                x = net.conv(x, f"{name}.downsample.0", residual.channels, 1, stride=stride)
                x = net.batch_norm(x, f"{name}.downsample.1")
            x = net.relu(net.add(residual, x, f"{name}.add"), f"{name}.relu")
    x = net.flatten(net.global_average_pool(x, "avgpool"), "flatten")
    return {"logits": net.linear(x, "fc", net.classes("fc", 1000))}


def resnet18(net: Network, x: Value) -> dict[str, Value]:
    return resnet(net, x, basic, (2, 2, 2, 2))


def resnet50(net: Network, x: Value) -> dict[str, Value]:
    return resnet(net, x, bottleneck, (3, 4, 6, 3))
