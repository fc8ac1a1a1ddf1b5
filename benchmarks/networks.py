"""Networks in the shapes of well-known ones, for timing with random weights."""

from functools import partial

import numpy as np

from edgeinfer.networks import Network, Value, bottleneck, resnet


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


def yolo(net: Network, x: Value) -> dict[str, Value]:
    """YOLOv8n as it is exported: batch normalisation folded, boxes decoded, 80 classes."""
    side = x.shape[2]
    x = _unit(net, x, "model.0", 16, 3, stride=2)
    levels = []
    for index, channels, depth in [(1, 32, 1), (3, 64, 2), (5, 128, 2), (7, 256, 1)]:
        x = _unit(net, x, f"model.{index}", channels, 3, stride=2)
        x = _c2f(net, [x], f"model.{index + 1}", channels, depth, shortcut=True)
        levels.append(x)
    coarse = _pyramid_pool(net, x, "model.9")
    middle = _c2f(net, [_upsample(net, coarse, "model.10"), levels[2]], "model.12", 128)
    fine = _c2f(net, [_upsample(net, middle, "model.13"), levels[1]], "model.15", 64)
    middle = _c2f(net, [_unit(net, fine, "model.16", 64, 3, 2), middle], "model.18", 128)
    coarse = _c2f(net, [_unit(net, middle, "model.19", 128, 3, 2), coarse], "model.21", 256)
    return {"output0": _detect(net, [fine, middle, coarse], "model.22", side)}


def _unit(net: Network, x: Value, name: str, channels: int, kernel: int, stride: int = 1) -> Value:
    x = net.conv(x, f"{name}.conv", channels, kernel, stride=stride, bias=True)
    return net.silu(x, f"{name}.act")


def _c2f(
    net: Network,
    inputs: list[Value],
    name: str,
    channels: int,
    depth: int = 1,
    shortcut: bool = False,
) -> Value:
    x = net.concat(inputs, f"{name}.input") if len(inputs) > 1 else inputs[0]
    half = channels // 2
    parts = net.split(_unit(net, x, f"{name}.cv1", channels, 1), f"{name}.split", [half, half])
    for index in range(depth):
        block = f"{name}.m.{index}"
        x = _unit(net, _unit(net, parts[-1], f"{block}.cv1", half, 3), f"{block}.cv2", half, 3)
        parts.append(net.add(parts[-1], x, f"{block}.add") if shortcut else x)
    return _unit(net, net.concat(parts, f"{name}.concat"), f"{name}.cv2", channels, 1)


def _pyramid_pool(net: Network, x: Value, name: str) -> Value:
    parts = [_unit(net, x, f"{name}.cv1", x.channels // 2, 1)]
    for index in range(3):
        parts.append(net.max_pool(parts[-1], f"{name}.m.{index}", 5, stride=1, padding=2))
    return _unit(net, net.concat(parts, f"{name}.concat"), f"{name}.cv2", x.channels, 1)


def _upsample(net: Network, x: Value, name: str) -> Value:
    return net.node(
        "Resize",
        name,
        x,
        np.zeros(0, np.float32),
        np.array([1, 1, 2, 2], np.float32),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _reshape(net: Network, x: Value, name: str, *shape: int) -> Value:
    return net.node("Reshape", name, x, np.array([x.shape[0], *shape], np.int64))


def _detect(net: Network, levels: list[Value], name: str, side: int) -> Value:
    rows, centres, strides = [], [], []
    for index, x in enumerate(levels):
        branches = []
        for branch, channels in [(f"{name}.cv2.{index}", 64), (f"{name}.cv3.{index}", 80)]:
            y = _unit(net, _unit(net, x, f"{branch}.0", channels, 3), f"{branch}.1", channels, 3)
            branches.append(net.conv(y, f"{branch}.2", channels, 1, bias=True))
        both = net.concat(branches, f"{name}.level.{index}")
        rows.append(_reshape(net, both, f"{name}.rows.{index}", 144, -1))
        centres.append(np.indices(x.shape[2:])[::-1].reshape(2, -1) + 0.5)
        strides += [side / x.shape[2]] * centres[-1].shape[1]
    bins, classes = net.split(net.concat(rows, f"{name}.all", axis=2), f"{name}.split", [64, 80])

    # Each distance from a cell's centre to a box's side is a mean over 16 bins.
    bins = _reshape(net, bins, f"{name}.dfl.bins", 4, 16, -1)
    bins = net.node("Transpose", f"{name}.dfl.transpose", bins, perm=[0, 2, 1, 3])
    bins = net.softmax(bins, f"{name}.dfl.softmax")
    steps = np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)
    distances = net.node("Conv", f"{name}.dfl.conv", bins, steps, kernel_shape=[1, 1])
    distances = _reshape(net, distances, f"{name}.dfl", 4, -1)
    before, after = net.split(distances, f"{name}.sides", [2, 2])

    cells = net.constant(f"{name}.anchors", np.hstack(centres).astype(np.float32)[None])
    low, high = net.node("Sub", f"{name}.low", cells, before), net.add(cells, after, f"{name}.high")
    twice = net.add(low, high, f"{name}.twice")
    centre = net.node("Div", f"{name}.centre", twice, np.array(2, np.float32))
    boxes = net.concat([centre, net.node("Sub", f"{name}.size", high, low)], f"{name}.cells")
    boxes = net.node("Mul", f"{name}.boxes", boxes, np.array([strides], np.float32))
    return net.concat([boxes, net.sigmoid(classes, f"{name}.scores")], f"{name}.output")
