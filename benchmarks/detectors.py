"""Detectors in the shapes of well-known ones, for timing with random weights.

Each is as it is exported: batch normalisation folded, boxes decoded, 80 classes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.networks import conv_silu
from edgeinfer.networks import Network, Value

_Block = Callable[[Network, Value, str], Value]
_CLASSES = 80


def yolov8(net: Network, x: Value) -> dict[str, Value]:
    """YOLOv8n."""
    side = x.shape[2]
    residual, plain = partial(_bottleneck, shortcut=True), partial(_bottleneck, shortcut=False)
    x = conv_silu(net, x, "model.0", 16, 3, stride=2)
    levels = []
    for index, channels, depth in [(1, 32, 1), (3, 64, 2), (5, 128, 2), (7, 256, 1)]:
        x = conv_silu(net, x, f"model.{index}", channels, 3, stride=2)
        x = _stage(net, [x], f"model.{index + 1}", channels, [residual] * depth)
        levels.append(x)
    x = _pyramid_pool(net, conv_silu(net, x, "model.9.cv1", 128, 1), "model.9")
    rows = []
    levels = _neck(net, [*levels[1:3], x], plain, plain)
    for index, x in enumerate(levels):
        name = f"head.{index}"
        branches = [
            _branch(net, x, f"{name}.box", 64, 64),
            _branch(net, x, f"{name}.class", 80, 80),
        ]
        rows.append(_reshape(net, net.concat(branches, f"{name}.both"), f"{name}.rows", 144, -1))
    bins, classes = net.split(net.concat(rows, "head.all", axis=2), "head.split", [64, _CLASSES])

    # Each distance from a cell's centre to a box's side is a mean over 16 bins.
    bins = _reshape(net, bins, "dfl.bins", 4, 16, -1)
    bins = net.softmax(
        net.node("Transpose", "dfl.transpose", bins, perm=[0, 2, 1, 3]), "dfl.softmax"
    )
    steps = np.arange(16, dtype=np.float32).reshape(1, 16, 1, 1)
    distances = net.node("Conv", "dfl.conv", bins, steps, kernel_shape=[1, 1])
    low, high = _corners(net, _reshape(net, distances, "dfl", 4, -1), levels)
    centre = net.node("Div", "centre", net.add(low, high, "twice"), np.array(2, np.float32))
    boxes = _in_pixels(net, [centre, net.node("Sub", "size", high, low)], levels, side)
    return {"output0": net.concat([boxes, net.sigmoid(classes, "scores")], "output")}


def yolo26(net: Network, x: Value) -> dict[str, Value]:
    """YOLO26n, up to every cell's box and scores: ncnn cannot pick the best 300 of them."""
    side = x.shape[2]
    narrow = partial(_bottleneck, shortcut=True, narrowing=2)

    def attending(net: Network, x: Value, name: str) -> Value:
        return _transformer(net, narrow(net, x, f"{name}.0"), f"{name}.1")

    x = conv_silu(net, x, "model.0", 16, 3, stride=2)
    levels = []
    for index, before, channels in [(1, 32, 64), (3, 64, 128), (5, 128, 128), (7, 256, 256)]:
        x = conv_silu(net, x, f"model.{index}", before, 3, stride=2)
        block: _Block = narrow if before < channels else _two_paths
        x = _stage(net, [x], f"model.{index + 1}", channels, [block], before // 2)
        levels.append(x)
    pooled = _pyramid_pool(net, net.conv(x, "model.9.cv1", 128, 1, bias=True), "model.9")
    x = conv_silu(net, net.add(x, pooled, "model.9.add"), "model.10.cv1", 256, 1)
    kept, x = net.split(x, "model.10.split", [128, 128])
    x = net.concat([kept, _transformer(net, x, "model.10.m")], "model.10.concat")
    x = conv_silu(net, x, "model.10.cv2", 256, 1)

    levels = _neck(net, [*levels[1:3], x], _two_paths, attending)
    distances, classes = [], []
    for index, x in enumerate(levels):
        name = f"head.{index}"
        distances.append(
            _reshape(net, _branch(net, x, f"{name}.box", 16, 4), f"{name}.sides", 4, -1)
        )
        for step in range(2):
            x = conv_silu(net, x, f"{name}.depthwise{step}", x.channels, 3, groups=x.channels)
            x = conv_silu(net, x, f"{name}.pointwise{step}", _CLASSES, 1)
        x = net.conv(x, f"{name}.class", _CLASSES, 1, bias=True)
        classes.append(_reshape(net, x, f"{name}.classes", _CLASSES, -1))
    corners = _corners(net, net.concat(distances, "distances", axis=2), levels)
    scores = net.sigmoid(net.concat(classes, "classes", axis=2), "scores")
    return {"output0": net.concat([_in_pixels(net, corners, levels, side), scores], "output")}


def _neck(net: Network, levels: list[Value], block: _Block, last_block: _Block) -> list[Value]:
    fine, middle, coarse = levels
    middle = _stage(net, [_upsample(net, coarse, "up.0"), middle], "neck.0", 128, [block])
    fine = _stage(net, [_upsample(net, middle, "up.1"), fine], "neck.1", 64, [block])
    middle = _stage(net, [conv_silu(net, fine, "down.0", 64, 3, 2), middle], "neck.2", 128, [block])
    halved = conv_silu(net, middle, "down.1", 128, 3, 2)
    return [fine, middle, _stage(net, [halved, coarse], "neck.3", 256, [last_block])]


def _stage(
    net: Network, inputs: list[Value], name: str, channels: int, blocks: list[_Block], half: int = 0
) -> Value:
    """Half of the channels pass through `blocks`, and every step on the way is joined."""
    x = net.concat(inputs, f"{name}.input") if len(inputs) > 1 else inputs[0]
    half = half or channels // 2
    parts = net.split(conv_silu(net, x, f"{name}.cv1", 2 * half, 1), f"{name}.split", [half, half])
    for index, block in enumerate(blocks):
        parts.append(block(net, parts[-1], f"{name}.m.{index}"))
    return conv_silu(net, net.concat(parts, f"{name}.concat"), f"{name}.cv2", channels, 1)


def _bottleneck(net: Network, x: Value, name: str, shortcut: bool, narrowing: int = 1) -> Value:
    y = conv_silu(net, x, f"{name}.cv1", x.channels // narrowing, 3)
    y = conv_silu(net, y, f"{name}.cv2", x.channels, 3)
    return net.add(x, y, f"{name}.add") if shortcut else y


def _two_paths(net: Network, x: Value, name: str) -> Value:
    deep, direct = (conv_silu(net, x, f"{name}.cv{n}", x.channels // 2, 1) for n in (1, 2))
    for index in range(2):
        deep = _bottleneck(net, deep, f"{name}.m.{index}", shortcut=True)
    return conv_silu(
        net, net.concat([deep, direct], f"{name}.concat"), f"{name}.cv3", x.channels, 1
    )


def _transformer(net: Network, x: Value, name: str) -> Value:
    x = net.add(x, _attention(net, x, f"{name}.attention"), f"{name}.attended")
    y = conv_silu(net, x, f"{name}.ffn.0", 2 * x.channels, 1)
    return net.add(x, net.conv(y, f"{name}.ffn.1", x.channels, 1, bias=True), f"{name}.add")


def _attention(net: Network, x: Value, name: str) -> Value:
    """Between pixels. A head has queries and keys of 32 channels, and values of 64."""

    def transposed(y: Value) -> Value:
        return net.node("Transpose", f"{y.name}.transposed", y, perm=[0, 1, 3, 2])

    y = net.conv(x, f"{name}.qkv", 2 * x.channels, 1, bias=True)
    y = _reshape(net, y, f"{name}.heads", x.channels // 64, 128, -1)
    queries, keys, values = net.split(y, f"{name}.split", [32, 32, 64], axis=2)
    queries = net.node("Mul", f"{name}.scaled", queries, np.array(32**-0.5, np.float32))
    scores = net.node("MatMul", f"{name}.scores", transposed(queries), keys)
    shares = transposed(net.softmax(scores, f"{name}.softmax", axis=-1))
    y = net.node("MatMul", f"{name}.mix", values, shares)
    values = _reshape(net, values, f"{name}.values", *x.shape[1:])
    positions = net.conv(values, f"{name}.position", x.channels, 3, groups=x.channels, bias=True)
    y = net.add(_reshape(net, y, f"{name}.picture", *x.shape[1:]), positions, f"{name}.add")
    return net.conv(y, f"{name}.project", x.channels, 1, bias=True)


def _pyramid_pool(net: Network, x: Value, name: str) -> Value:
    parts = [x]
    for index in range(3):
        parts.append(net.max_pool(parts[-1], f"{name}.m.{index}", 5, stride=1, padding=2))
    return conv_silu(net, net.concat(parts, f"{name}.concat"), f"{name}.cv2", 2 * x.channels, 1)


def _branch(net: Network, x: Value, name: str, width: int, channels: int) -> Value:
    x = conv_silu(net, conv_silu(net, x, f"{name}.0", width, 3), f"{name}.1", width, 3)
    return net.conv(x, f"{name}.2", channels, 1, bias=True)


def _corners(net: Network, distances: Value, levels: list[Value]) -> list[Value]:
    centres = [np.indices(x.shape[2:])[::-1].reshape(2, -1) + 0.5 for x in levels]
    cells = net.constant("anchors", np.hstack(centres).astype(np.float32)[None])
    before, after = net.split(distances, "sides", [2, 2])
    return [net.node("Sub", "low", cells, before), net.add(cells, after, "high")]


def _in_pixels(net: Network, parts: list[Value], levels: list[Value], side: int) -> Value:
    strides = np.hstack([np.full(x.shape[2] * x.shape[3], side / x.shape[2]) for x in levels])
    return net.node("Mul", "boxes", net.concat(parts, "cells"), strides.astype(np.float32)[None])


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
