"""Every integer kernel against integer arithmetic in NumPy, bit for bit, on each target."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.profiles import load_profile
from tests.support.compiled import (
    check_call,
    compile_model,
    onnxruntime_outputs,
    plan_model,
)
from tests.support.kernels import build_kernel_test
from tests.support.quantised import QuantisedNet

U8, S8 = np.uint8, np.int8
TARGETS = ["x86-avx512-vnni", "x86-avx2", "pi-cm4", "orin-nx"]
TARGETS += [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("x86-avx512", "portable", "pi-3", "rk3566")
]
NOT_LOWEST = list(range(-127, 128))


def extremes(net):
    """All products as large as they can be, in long runs of one sign."""
    for dtype, value, zero in ((S8, -128, 0), (U8, 255, 0), (U8, 0, 255), (S8, 127, -128)):
        x = net.input((1, 64, 3, 4), dtype, only=[value], zero=zero)
        for weight in (-128, -127, 127):
            net.conv(x, 20, (3, 3), only=[weight], dtype=np.float32)
        net.conv(x, 64, (3, 3), group=64, only=[-128], dtype=np.float32)
        net.conv(x, 16, weights=U8, only=[255], dtype=np.float32)


def convolutions(net):
    for dtype in (U8, S8):
        x = net.conv(net.input((2, 3, 13, 11), dtype), 32, (7, 7), (2, 2), dtype=dtype)
        net.conv(x, 88, only=NOT_LOWEST, dtype=dtype, clip=(0, 6))
        net.conv(x, 70, (3, 3), only=NOT_LOWEST, per_channel=False)
        net.conv(x, 5, (1, 1), (2, 2), dtype=S8)
        net.conv(x, 17, (3, 2), (2, 1), dilations=(1, 2), pads=(2, 0, 1, 3), weights=U8, zeros=None)
        net.conv(x, 32, (3, 3), group=8, zeros=None)
        net.conv(x, 64, group=2)
        net.conv(x, 64, (3, 3), group=32)
        net.conv(x, 19, dtype=np.float32, clip=(-1, 2))
    shuffled = net.input((1, 80, 3, 3))
    for start in (0, 1):
        net.conv(net.alternate_channels(net.conv(shuffled, 80), start), 8)
    net.conv(net.input((1, 1, 1, 2)), 4, (5, 5))
    net.conv(net.input((1, 5, 4, 1)), 3, (1, 1), pads=(1, 1, 1, 1))
    net.dense(net.input((1, 301)), 77)
    net.dense(net.input((9, 48), S8), 10, dtype=np.float32)


def winograd(net):
    """The last has weights too large for Winograd to be exact, and the one before, nearly so."""
    x = net.input((2, 37, 9, 14), S8)
    net.conv(x, 70, (3, 3), weights=U8, zeros=None, clip=(0, 6))
    net.conv(x, 12, (3, 3), pads=(0, 2, 0, 1), dtype=np.float32)
    for tiles in range(1, 7):
        x = net.input((1, 32, 2, 4 * tiles - 1))
        for channels in (68, 88, 108):
            net.conv(x, channels, (3, 3))
    for channels in (227, 228):
        x = net.input((1, channels, 4, 5), only=[0], zero=255)
        net.conv(x, 3, (3, 3), only=[-128], dtype=np.float32)


def depthwise(net):
    for dtype, channels in ((U8, 119), (S8, 3)):
        x = net.input((2, channels, 7, 9), dtype)
        layer = {"channels": channels, "group": channels}
        net.conv(x, kernel=(3, 3), dtype=dtype, clip=(0, 6), **layer)
        net.conv(x, kernel=(3, 3), strides=(2, 2), pads=(0, 0, 1, 1), **layer)
        net.conv(x, kernel=(5, 5), weights=U8, zeros=None, **layer)
        net.conv(x, kernel=(7, 2), strides=(1, 3), dilations=(1, 2), pads=(3, 4, 3, 5), **layer)
    net.conv(net.input((1, 512, 2, 21)), 512, (3, 3), group=512)
    # NEON's own kernels: odd sizes, an overlapping last vector, and several blocks each way.
    for shape, dtype in (((2, 20, 19, 7), S8), ((1, 8, 3, 131), U8), ((1, 12, 1, 1), S8)):
        x = net.input(shape, S8)
        layer = {"channels": shape[1], "group": shape[1], "only": NOT_LOWEST, "dtype": dtype}
        for kernel in ((3, 3), (5, 5)):
            net.conv(x, kernel=kernel, clip=(0, 6), **layer)
            net.conv(x, kernel=kernel, strides=(2, 2), pads=(2, 4, 6, 3), **layer)
    x = net.input((1, 8, 4, 5), S8, only=[-128, 127])
    for weights in ([-127, 127], [-128, 127]):
        net.conv(x, 8, (3, 3), group=8, only=weights)


def large_results(net):
    """Results of far more than 16 bits saturate, and so do sums of more than 22."""
    x = net.input((1, 512, 4, 5), S8, only=[-128, 127], zero=0)
    x.data[:, :, 0, :2] = 127, -128
    for scale in (5e-3, 1, 20):
        net.conv(x, 16, only=[127], dtype=S8, scale=scale)
    net.conv(x, 512, (3, 3), group=512, only=NOT_LOWEST, scale=1e-4)
    x = net.input((1, 64, 9, 9), S8, zero=0, scale=1)
    net.add(x, net.input(x.data.shape, scale=0.001), scale=0.002)
    net.multiply(x, net.input((1, 64, 1, 1), scale=1), scale=0.1)


def pools_and_sums(net):
    for dtype, channels in ((U8, 70), (S8, 3), (S8, 16)):
        x = net.input((2, channels, 7, 6), dtype)
        net.max_pool(x, (3, 3), (2, 2), (1, 1, 1, 1))
        net.max_pool(x, (2, 3), (1, 1), (0, 1, 1, 0), dilations=(2, 1))
        net.average_pool(x)
        for count_pads in (0, 1):
            net.average_pool(x, (3, 2), (2, 1), (1, 0, 1, 1), count_pads)
        net.add(x, net.input(x.data.shape), dtype, clip=(-1, 2))
        net.add(net.conv(x, channels), x)


def gates(net):
    for dtype, channels in ((U8, 70), (S8, 3), (S8, 16)):
        x = net.conv(net.input((2, 4, 5, 6)), channels, dtype=dtype)
        net.multiply(x, net.input((1, channels, 1, 1)), dtype, clip=(-1, 2))
        net.multiply(net.input((1, channels, 1, 1), S8), x)
        net.multiply(x, net.input((1, 1, 5, 1)), S8)


@cache
def cases():
    net = QuantisedNet()
    large_results(net)
    net.saturated = set(net.expected)
    for family in (extremes, convolutions, depthwise, pools_and_sums, gates):
        family(net)
    first = len(net.nodes)
    winograd(net)
    net.for_winograd = {node.name for node in net.nodes[first:]}
    return net


@cache
def built(target):
    net, tuning = cases(), {}
    for call in plan_model(net.model(), target).calls:
        for decision in call.decisions:
            algorithm = "winograd-4x4" if call.name in net.for_winograd else "direct"
            blocking = {name: decision.chosen[name] for name in ("split", "prefetch")}
            tuning[decision.key] = {**blocking, "algorithm": algorithm, "block": 7}
    return compile_model(net.model(), target, tuning=tuning)


@pytest.mark.parametrize("target", TARGETS)
def test_integer_layers_are_exact(target):
    net, compiled = cases(), built(target)
    kernels = [layer.kernel for layer in compiled.manifest.layers]
    assert all(kernel.startswith(("int8 ", "copy")) for kernel in kernels)
    assert sum("Winograd" in kernel for kernel in kernels) == 22
    for threads in (1, 3):
        actual = compiled.run(net.feeds, threads)
        for name, expected in net.expected.items():
            np.testing.assert_array_equal(actual[name], expected, err_msg=name, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_every_partial_tile_and_short_run_between_guard_pages(target):
    program = build_kernel_test(target, Path(__file__).with_name("edges_test.cpp"))
    int8 = microkernels(load_profile(target)).int8
    tiles = 13 * (2 * int8.tile_vectors * int8.lanes + 1)
    assert int(check_call(program)) == 2 * (tiles + 130 * 6)


def test_the_arithmetic_by_hand_is_what_onnx_means():
    """ONNX Runtime computes these layers in float, and so rounds some ties the other way."""
    net = cases()
    for name, theirs in onnxruntime_outputs(net.model(), net.feeds).items():
        ours = net.expected[name]
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max(), err_msg=name)
        else:
            difference = np.abs(ours.astype(int) - theirs)
            assert difference.max() <= 1 and difference.mean() < 0.02, name
            assert name in net.saturated or len(np.unique(ours)) > min(ours.size, 50) / 10, name
