"""Plans at --precision fp16-fast, against ONNX Runtime on the float model."""

from functools import cache

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.emit.structure import structure_hash
from edgeinfer.generator.plan.conv import choose
from tests.generator.plan.test_convolutions import blocks, odd_windows, with_tiny_caches
from tests.generator.plan.test_half_precision import assert_within_half_precision, one_conv
from tests.support.compiled import IDENTITY, compile_model, onnxruntime_outputs, plan_model
from tests.support.convnet import ConvNet

FAST = {"precision": "fp16-fast"}


def detector():
    """A neck with each way of moving tensors, a squeeze and excitation, and a decoding head."""
    net = ConvNet()

    def silu(x):
        return net.op("Mul", x, net.op("Sigmoid", x))

    def resized(x, mode):
        return net.op("Resize", x, "", net.constant([1, 1, 2, 2]), mode=mode)

    fine = silu(net.conv(net.input(1, 3, 40, 36), 20, 3, 2))
    coarse = silu(net.conv(fine, 28, 3, 2))
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", coarse), 28))
    coarse = net.op("Mul", coarse, gate)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    pooled = [net.op(kind, coarse, **window) for kind in ("MaxPool", "AveragePool")]
    joined = net.op(
        "Concat", fine, resized(pooled[0], "nearest"), resized(pooled[1], "linear"), axis=1
    )
    net.channels[joined] = 76
    features = silu(net.conv(joined, 44, 3))
    scores = net.op("Softmax", net.conv(features, 9), axis=1)
    boxes = net.op(
        "Mul", net.conv(features, 4), net.op("Exp", net.op("Abs", net.conv(features, 4)))
    )
    return net.model(scores, boxes, features)


def written(program):
    """By operator, the types of the model's own tensors that its layers write."""
    types = {}
    for call in program.calls:
        for tensor, _ in call.writes:
            if tensor.in_model:
                types.setdefault(call.operator, set()).add(tensor.dtype.name)
    return types


def test_a_detector_is_right_and_decodes_in_floats():
    types = written(assert_within_half_precision(detector(), "orin-nx", **FAST).program)
    for operator in ("Mul", "MaxPool", "AveragePool", "Resize"):
        assert types[operator] == {"float16"}, operator
    for operator in ("GlobalAveragePool", "Softmax", "Abs+Exp+Mul"):
        assert types[operator] == {"float32"}, operator


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul"])
def test_a_gate_is_applied_in_halves_and_its_pool_reads_them(operator):
    net = ConvNet()
    x = net.conv(net.input(2, 3, 13, 11), 37, 3)
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), 37))
    model = net.model(net.conv(net.op(operator, x, gate), 8))
    calls = assert_within_half_precision(model, "orin-nx", **FAST).program.calls
    kernels = [type(call.op).__name__ for call in calls]
    assert kernels.count("MeanOfHalves") == kernels.count("HalfElementwise") == 1


@pytest.mark.parametrize("rank", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_fused_and_chained_blocks(rank, monkeypatch):
    monkeypatch.setattr(choose, "_HOPELESS", 1e9)
    profile = with_tiny_caches("orin-nx")
    decisions = [d for call in plan_model(blocks(), profile, **FAST).calls for d in call.decisions]
    tuning = {d.key: d.candidates[rank % len(d.candidates)] for d in decisions}
    compiled = assert_within_half_precision(blocks(), profile, tuning=tuning, **FAST)
    kernels = [call.kernel for call in compiled.program.calls if "fp16 tensors" in call.kernel]
    for algorithm in ("depth first", "max pool", "depthwise", "direct"):
        assert any(algorithm in kernel for kernel in kernels), algorithm


def test_any_kernel_stride_padding_dilation_and_groups():
    """A pointwise layer behind each gives it a reason to write halves."""
    model, net = odd_windows(11, 24), ConvNet()
    net.nodes, net.inputs = list(model.graph.node), list(model.graph.input)
    net.constants = list(model.graph.initializer)
    for output in model.graph.output:
        net.channels[output.name] = output.type.tensor_type.shape.dim[1].dim_value
    model = net.model(*(net.conv(output.name, 8) for output in model.graph.output))
    program = assert_within_half_precision(model, "orin-nx", **FAST).program
    assert sum("fp16 tensors" in call.kernel for call in program.calls) > 12


ACTIVATIONS = {
    "silu": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "gelu": lambda net, x: net.op("Gelu", x),
    "gelu_tanh": lambda net, x: net.op("Gelu", x, approximate="tanh"),
    "hard_swish": lambda net, x: net.op("HardSwish", x),
    "leaky_relu": lambda net, x: net.op("LeakyRelu", x, alpha=0.1),
    "sigmoid": lambda net, x: net.op("Sigmoid", x),
    "relu6": lambda net, x: net.relu6(x),
}


@cache
def activations(depthwise):
    """Each activation of twice the input, between two layers that change nothing else."""
    net = ConvNet()
    x, same = net.input(1, 8, 1, 7936), net.constant(np.eye(8)[:, :, None, None])
    twice = np.full((8, 1, 1, 1), 2) if depthwise else 2 * np.eye(8)[:, :, None, None]
    outputs = []
    for apply in ACTIVATIONS.values():
        doubled = net.op("Conv", x, net.constant(twice), group=8 if depthwise else 1)
        outputs.append(net.op("Conv", apply(net, doubled), same, dilations=[1, len(outputs) + 1]))
    model = net.model(*outputs)
    model.opset_import[0].version = 20
    return model, compile_model(model, "orin-nx", disabled=frozenset({"merge_heads"}), **FAST)


def test_activations_of_every_half_are_as_good_as_halves():
    model, compiled = activations(depthwise=False)
    magnitudes = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float16) / 2
    feeds = {"input0": x.astype(np.float32).reshape(1, 8, 1, -1)}
    actual, expected = compiled.run(feeds), onnxruntime_outputs(model, feeds)
    small = np.abs(feeds["input0"]) < 0.05
    for kind, name in zip(ACTIVATIONS, expected, strict=True):
        # A half has 11 bits, and small values keep theirs.
        error, ulp = np.abs(actual[name] - expected[name]), np.abs(expected[name]) * 2.0**-10
        assert np.all(error <= ulp + 7e-4), kind
        assert np.all(error[small] <= 2 * ulp[small] + 2.0**-24), kind


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("size", [40_000, -40_000])
def test_no_activation_hides_an_overflow(size, depthwise):
    _, compiled = activations(depthwise)
    x = np.zeros((1, 8, 1, 7936), np.float32)
    x[0, 3, 0, 100] = size
    for kind, values in zip(ACTIVATIONS, compiled.run({"input0": x}).values(), strict=True):
        assert not np.isfinite(values[0, 3, 0, 100]), kind
        assert np.isfinite(np.delete(values, 100, axis=3)).all(), kind


def behind_relu6(weight):
    """Sums of 8 x 6 x weight, then of 9 x 6 x weight, each into a ReLU6."""
    net = ConvNet()
    same = net.constant(np.eye(8)[:, :, None, None])
    x = net.relu6(net.op("Conv", net.input(1, 8, 5, 5), same))
    pointwise = net.op("Conv", x, net.constant(np.full((8, 8, 1, 1), weight)))
    depthwise = net.op("Conv", x, net.constant(np.full((8, 1, 3, 3), weight)), group=8)
    return net.model(*(net.op("Conv", net.relu6(y), same) for y in (pointwise, depthwise)))


def test_only_weights_that_cannot_overflow_go_unchecked():
    small, large = (compile_model(behind_relu6(w), "orin-nx", **FAST) for w in (0.0625, 2000))
    feeds = {"input0": np.full((1, 8, 5, 5), 100, np.float32)}
    assert [np.unique(y).tolist() for y in small.run(feeds).values()] == [[3], [3.375]]
    assert all(np.isnan(y).all() for y in large.run(feeds).values())

    def flags(program):
        return [w.value.item() for w in program.weights if w.buffer.name.endswith(":bounded")]

    assert (flags(small.program), flags(large.program)) == ([0, 1, 1], [0, 0, 0])
    assert len({structure_hash(each.program, IDENTITY) for each in (small, large)}) == 1


def test_a_long_sum_keeps_fifty_decibels():
    """Summed in halves from end to end, these 9,216 positive terms would keep under 30."""
    net, random = ConvNet(), np.random.default_rng(0)
    weights = net.constant(random.uniform(0, 0.01, (32, 1024, 3, 3)))
    sums = net.op("Conv", net.input(1, 1024, 3, 9), weights)
    model = net.model(net.op("Conv", sums, net.constant(np.eye(32)[:, :, None, None])))
    feeds = {"input0": random.uniform(0, 1, (1, 1024, 3, 9)).astype(np.float32)}
    compiled = compile_model(model, "orin-nx", disabled=frozenset({"winograd"}), **FAST)
    (actual,), (expected,) = (
        compiled.run(feeds).values(),
        onnxruntime_outputs(model, feeds).values(),
    )
    assert np.linalg.norm(actual - expected) < np.linalg.norm(expected) * 10 ** (-50 / 20)


def test_a_layer_that_is_kept_float_reads_and_writes_floats():
    net = ConvNet()
    kept = net.conv(net.conv(net.input(1, 8, 6, 6), 16), 16)
    model = net.model(net.conv(net.conv(kept, 16), 16))
    program = plan_model(model, "pi-5", keep_float=frozenset({kept}), **FAST)
    (call,) = (call for call in program.calls if call.name == kept)
    assert call.precision == "fp32"
    assert {tensor.dtype.name for tensor, _ in call.reads + call.writes} == {"float32"}


def test_weights_too_small_for_halves_are_refused():
    net = ConvNet()
    tiny = net.op("Conv", net.input(1, 8, 4, 4), net.constant(np.full((8, 8, 1, 1), 1e-6)))
    with pytest.raises(ModelError, match=f"1e-06 and less.*--keep-float {tiny}"):
        plan_model(net.model(net.conv(tiny, 8)), "pi-5", **FAST)


@pytest.mark.parametrize("target", ["pi-cm4", "x86-avx2"])
def test_without_half_arithmetic_it_is_fp16(target):
    model = one_conv(np.ones((16, 16, 1, 1)))
    fast, plain = plan_model(model, target, **FAST), plan_model(model, target, precision="fp16")
    assert fast.precision == "fp16"
    assert [call.kernel for call in fast.calls] == [call.kernel for call in plain.calls]
