"""Which layers of a quantised model get integer kernels, and that tensors stay 8-bit between."""

import numpy as np
import pytest
from onnx import helper, shape_inference

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.float_remainder import float_remainder
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.profiles import load_profile
from tests.support.compiled import IDENTITY, compile_model, onnxruntime_outputs, plan_model
from tests.support.quantised import F32, QuantisedNet

ACTIVATIONS = ["Relu", "LeakyRelu", "ThresholdedRelu", "Shrink", "Sigmoid", "Tanh", "HardSigmoid"]
ACTIVATIONS += ["HardSwish", "Gelu", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "Exp"]


def quantize(net, name, scale=0.04, zero=100, dtype=np.uint8):
    encoding = net.encoding(dtype, scale, zero)[2]
    return net.op("QuantizeLinear", name, *encoding), encoding


def rounded(net, name, **encoding):
    stored, names = quantize(net, name, **encoding)
    return net.op("DequantizeLinear", stored, *names)


def ending_in(net, *names):
    model = net.model()
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return shape_inference.infer_shapes(model)


def kernels(program):
    return [" ".join(call.kernel.split()[:2]) for call in program.calls if call.kernel != "copy"]


def assert_within_a_step(compiled, model, feeds):
    actual = compiled.run(feeds)
    for name, expected in onnxruntime_outputs(model, feeds).items():
        difference = np.abs(actual[name].astype(int) - expected)
        assert difference.max() <= 1 and difference.mean() < 0.02, name
        assert len(np.unique(expected)) > 10, name


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_any_function_of_one_tensor_is_one_table(target):
    net, results = QuantisedNet(), []
    for dtype, zero in ((np.uint8, 120), (np.int8, 5)):
        x = net.input((3, 257), dtype, zero=zero, scale=0.037)
        net.feeds[x.name].flat[:256] = np.arange(256).astype(dtype)
        x = net.real(x)
        results += [net.op(name, x) for name in ACTIVATIONS]
        results.append(net.op("Gelu", x, approximate="tanh"))
        results.append(net.op("Mul", x, net.op("Sigmoid", x)))
        results.append(net.op("Mul", x, rounded(net, net.op("Sigmoid", x), scale=1 / 255, zero=0)))
    model = ending_in(net, *(quantize(net, name)[0] for name in results))
    compiled = compile_model(model, target)
    assert kernels(compiled.program) == ["int8 table"] * len(results)
    assert_within_a_step(compiled, model, net.feeds)


def test_tensors_stay_8_bit_through_views_pools_and_concat():
    net = QuantisedNet()
    x = net.conv(net.input((1, 8, 6, 6)), 24, (3, 3))
    pooled = net.op("MaxPool", net.real(x), kernel_shape=(2, 2), strides=(2, 2))
    grown = net.op("Resize", pooled, "", net.constant(F32([1, 1, 2, 2])))
    other = net.conv(x, 5, dtype=np.int8)
    joined = net.op("Concat", grown, net.real(other), net.real(x), axis=1)
    flat = net.op("Reshape", net.op("Transpose", joined, perm=(0, 2, 3, 1)), net.constant([36, -1]))
    model = ending_in(net, net.op("QuantizeLinear", flat, *x.encoding))
    compiled = compile_model(model)
    # Only the part in another encoding needs a table, which its layer applies.
    tables = [each.buffer.name for each in compiled.program.weights if "table" in each.buffer.name]
    assert len(tables) == 1
    assert sorted(kernels(compiled.program)) == sorted(
        ["int8 direct", "int8 max", "resize: nearest", "int8 direct"]
    )
    assert {t.dtype.itemsize for call in compiled.program.calls for t, _ in call.writes} == {1}
    assert_within_a_step(compiled, model, net.feeds)


def trained_aware(net, weight_axis=0):
    """As quantisation-aware training leaves a layer: float weights and bias, and normalisation."""
    x = net.real(net.input((1, 6, 9), scale=0.02, zero=128))
    steps = [net.constant(F32(net.random.uniform(0.002, 0.004, 6))), net.constant(np.int8([0] * 6))]
    weights = net.constant(F32(net.random.normal(size=(6, 6, 3)) / 5))
    weights = net.op("QuantizeLinear", weights, *steps, axis=weight_axis)
    weights = net.op("DequantizeLinear", weights, *steps, axis=weight_axis)
    y = net.op("Conv", x, weights, net.constant(F32(net.random.normal(size=6))))
    factors = F32(net.random.uniform(0.5, 1.5, (4, 6)))
    factors[0, :2] = -1, 0
    y = net.op("BatchNormalization", y, *map(net.constant, factors))
    return ending_in(net, quantize(net, net.op("Relu", y), scale=0.02)[0])


def test_normalisation_and_a_float_bias_go_into_the_integer_layer():
    net = QuantisedNet()
    model = trained_aware(net)
    compiled = compile_model(model)
    assert kernels(compiled.program) == ["int8 direct"]
    assert_within_a_step(compiled, model, net.feeds)


def test_scales_by_input_channel_and_sums_too_long_for_32_bits_stay_in_float():
    long = QuantisedNet()
    long.dense(long.input((1, 33026)), 2)
    for model in (trained_aware(QuantisedNet(), weight_axis=1), long.model()):
        assert not any(name.startswith("int8") for name in kernels(plan_model(model)))


def test_a_float_result_with_another_reader_survives():
    net = QuantisedNet()
    net.conv(net.input((1, 8, 4, 4)), 8, dtype=F32)
    (real,) = net.expected
    model = ending_in(net, real, quantize(net, real)[0])
    assert kernels(plan_model(model)) == ["int8 direct", "elementwise"]


def test_other_weights_scales_and_zero_points_give_the_same_code(tmp_path):
    hashes = set()
    for seed, zeros in ((1, 0), (2, None)):
        net = QuantisedNet(seed)
        x = net.conv(net.input((1, 8, 6, 6)), 16, (3, 3), zeros=zeros)
        net.average_pool(net.add(x, net.conv(x, 16, (3, 3), group=16, zeros=zeros)))
        hashes.add(
            emit_bundle(plan_model(net.model()), tmp_path / str(seed), IDENTITY).structure_hash
        )
    assert len(hashes) == 1


def test_scales_that_would_overflow_are_refused():
    net = QuantisedNet()
    x = net.real(net.input((4,), scale=1e30))
    with pytest.raises(ModelError, match="times its result's"):
        plan_model(ending_in(net, quantize(net, net.op("Add", x, x), scale=1e-9)[0]))


def joined_without_quantize(net, second_scale):
    """As NNCF leaves a Concat: each part has a scale of its own, and they are usually equal."""
    parts = [net.input((1, 8, 5, 5), zero=99, scale=scale) for scale in (0.02, second_scale)]
    joined = net.op("Concat", *map(net.real, parts), axis=1)
    joined = net.op("Concat", joined, net.real(parts[0]), axis=1)
    weights = net.constant(net.integers((6, 24, 1, 1), np.int8))
    weights = net.op("DequantizeLinear", weights, net.constant(F32(0.002)))
    return ending_in(net, quantize(net, net.op("Conv", joined, weights))[0])


def test_a_layer_after_a_concat_of_one_encoding_runs_in_integers():
    net = QuantisedNet()
    model = joined_without_quantize(net, 0.02)
    compiled = compile_model(model)
    assert kernels(compiled.program) == ["int8 direct"]
    assert_within_a_step(compiled, model, net.feeds)


def remainder(model):
    graph, options = import_model(model), PlanOptions()
    return float_remainder(graph, compile_graph(graph, load_profile("pi-5"), options), options)


def test_the_float_remainder_is_told_with_its_reasons():
    assert remainder(joined_without_quantize(QuantisedNet(), 0.02)).startswith("0.0% of this")
    lines = remainder(joined_without_quantize(QuantisedNet(), 0.03)).splitlines()
    # 7,200 operations in the convolution, 600 to dequantise and 150 to quantise.
    assert lines[0] == "100.0% of this quantised model's arithmetic stays in float."
    assert lines[1].startswith("  90.6%  'conv6': its input joins parts that do not share one")
    assert "not by output channel" in remainder(trained_aware(QuantisedNet(), weight_axis=1))
