"""Kernels that Clang builds give the right answers too. Every other test uses GCC."""

import numpy as np
import pytest

import edgeinfer
from tests.support.compiled import (
    assert_matches_onnxruntime,
    compile_model,
    onnxruntime_outputs,
    random_feeds,
)
from tests.support.convnet import ConvNet
from tests.support.measured import make_bundle
from tests.support.onnxruntime_quantiser import quantised_by_onnxruntime


def targets(*quick):
    """pi-5 has half arithmetic and int8 dot products, and pi-cm4 has neither."""
    names = ("x86-avx2", "pi-cm4", "pi-5", "x86-avx512-vnni", "portable")
    cases = [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("target", cases)


def network():
    """Each kind of convolution, in sizes that fill no tile evenly."""
    net = ConvNet()
    x = net.relu(net.conv(net.input(1, 3, 61, 53), 35, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.relu(net.op("Add", net.conv(x, 35, 3), x))
    x = net.conv(net.relu6(net.conv(net.relu6(net.conv(x, 70)), 70, 3, group=70)), 41)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(x, net.op("Gemm", pooled, net.constant(net.random.normal(size=(41, 19)))))


def uses(compiled, word):
    assert b"clang version" in (compiled.directory / "bin/runner").read_bytes()
    return any(word in layer.kernel for layer in compiled.manifest.layers)


@targets("x86-avx2", "pi-5")
def test_fp32(target):
    assert uses(assert_matches_onnxruntime(network(), target=target, clang=True), "Winograd")


@targets("pi-5")
def test_fp16(target):
    compiled = compile_model(network(), target, clang=True, precision="fp16")
    assert uses(compiled, "fp16 arithmetic" if target == "pi-5" else "fp16 weights")
    feeds = random_feeds(compiled.manifest.inputs)
    actual = compiled.run(feeds, threads=3)
    for name, expected in onnxruntime_outputs(network(), feeds).items():
        assert np.linalg.norm(actual[name] - expected) <= np.linalg.norm(expected) / 100, name


@targets("pi-5")
def test_int8(target, tmp_path):
    feeds = {"input0": np.random.default_rng(0).standard_normal((1, 3, 61, 53), np.float32)}
    model = quantised_by_onnxruntime(network(), feeds)
    compiled = compile_model(model, target, clang=True)
    assert uses(compiled, "int8 ")
    result = edgeinfer.verify(make_bundle(tmp_path, compiled, model), feeds, layers=True)
    assert result.passed and result.details["parity"]["layers"], result.failures
