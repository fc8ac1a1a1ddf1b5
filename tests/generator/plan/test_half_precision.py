"""Plans at --precision fp16, against ONNX Runtime on the float model."""

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.emit.structure import structure_hash
from edgeinfer.generator.plan.conv import choose
from tests.generator.plan.test_convolutions import blocks, odd_windows, with_tiny_caches
from tests.support.batched import text_model
from tests.support.compiled import (
    IDENTITY,
    compile_model,
    onnxruntime_outputs,
    plan_model,
    random_feeds,
)
from tests.support.convnet import ConvNet


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def plan_half(model, target="orin-nx", **options):
    return plan_model(model, target, precision="fp16", **options)


def layers_of(program):
    return {call.name: call.kernel for call in program.calls if call.kernel != "copy"}


def assert_within_half_precision(model, target, precision="fp16", **options):
    """No value is out by 1% of the largest, and the noise is 40 dB down, on any threads."""
    compiled = compile_model(model, target, precision=precision, **options)
    feeds = random_feeds(compiled.manifest.inputs)
    actual, threaded = compiled.run(feeds), compiled.run(feeds, threads=5)
    for name, expected in onnxruntime_outputs(model, feeds).items():
        error = actual[name] - expected
        assert np.linalg.norm(error) <= np.linalg.norm(expected) / 100, name
        assert np.abs(error).max() <= np.abs(expected).max() / 100, name
        assert threaded[name].tobytes() == actual[name].tobytes(), name
    return compiled


@pytest.mark.parametrize("target", ["native", "orin-nx", *slow("x86-avx2", "pi-cm4", "portable")])
def test_fused_and_chained_blocks(target):
    compiled = assert_within_half_precision(blocks(), with_tiny_caches(target))
    kernels = [call.kernel for call in compiled.program.calls if call.kernel.startswith("fp16 ")]
    for algorithm in ("depth first", "Winograd", "direct", "dense"):
        assert any(algorithm in kernel for kernel in kernels), algorithm
    assert any("arithmetic" in kernel for kernel in kernels) == (target == "orin-nx")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "orin-nx", "pi-cm4", "portable"])
def test_any_kernel_stride_padding_dilation_and_groups(target):
    assert_within_half_precision(odd_windows(7, 40), target)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "orin-nx", "pi-cm4"])
@pytest.mark.parametrize("rank", range(1, 5))
def test_every_candidate_is_correct(rank, target, monkeypatch):
    monkeypatch.setattr(choose, "_HOPELESS", 1e9)
    profile = with_tiny_caches(target)
    decisions = [d for call in plan_half(blocks(), profile).calls for d in call.decisions]
    tuning = {d.key: d.candidates[rank % len(d.candidates)] for d in decisions}
    compiled = assert_within_half_precision(blocks(), profile, tuning=tuning)
    assert {d.key: d.chosen for call in compiled.program.calls for d in call.decisions} == tuning


def one_conv(weights):
    net = ConvNet()
    x = net.op("Conv", net.input(1, weights.shape[1], 8, 8), net.constant(weights))
    return net.model(x)


@pytest.mark.parametrize("target", ["orin-nx", *slow("native", "pi-cm4")])
def test_tiny_weights_keep_their_precision(target):
    """Each channel is far smaller than the last, and most lie below the least half."""
    net = ConvNet()
    sizes = 10.0 ** -np.arange(0, 32, 2).reshape(16, 1, 1, 1)
    x = net.input(1, 32, 12, 12)
    weights = [net.random.normal(size=(16, 16, k, k)) * sizes for k in (1, 3)]
    model = net.model(*(net.op("Conv", x, net.constant(w), group=2) for w in weights))
    compiled = compile_model(model, target, precision="fp16")
    assert all(kernel.startswith("fp16 ") for kernel in layers_of(compiled.program).values())
    feeds = random_feeds(compiled.manifest.inputs)
    actual = compiled.run(feeds)
    for name, expected in onnxruntime_outputs(model, feeds).items():
        error = np.abs(actual[name] - expected).max(axis=(0, 2, 3))
        assert (error <= np.abs(expected).max(axis=(0, 2, 3)) / 100).all(), name


@pytest.mark.parametrize("target", ["orin-nx", "pi-cm4"])
@pytest.mark.parametrize("weight", [7e4, -7e4])
def test_a_weight_beyond_the_range_is_refused(weight, target):
    weights = np.ones((16, 16, 3, 3))
    weights[3, 2, 1, 1] = weight
    with pytest.raises(ModelError, match=r"'conv0'.*--keep-float conv0$"):
        plan_half(one_conv(weights), target)
    kept = plan_half(one_conv(weights), target, keep_float=frozenset({"conv0"}))
    assert not layers_of(kept)["conv0"].startswith("fp16")


def test_no_activation_hides_an_overflow():
    """Every sum is 16 * 100 * 100 in size. Either NaN shows, or the answer is right."""
    net = ConvNet()
    x = net.input(1, 16, 2, 2)
    weights = net.constant(np.ones((16, 16, 1, 1)) * np.resize([100, -100], (16, 1, 1, 1)))
    shown = ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu", "Selu"]
    shown += ["Celu", "Softplus", "Softsign"]
    outputs = [net.op(each, net.op("Conv", x, weights)) for each in shown]
    outputs.append(net.relu6(net.op("Conv", x, weights)))
    exact = [net.op(each, net.op("Conv", x, weights)) for each in ("ThresholdedRelu", "Shrink")]
    model = net.model(*outputs, *exact)
    feeds = {x: np.full((1, 16, 2, 2), 100, np.float32)}
    actual = compile_model(model, "orin-nx", precision="fp16").run(feeds)
    assert [name for name in outputs if not np.isnan(actual[name]).all()] == []
    expected = onnxruntime_outputs(model, feeds)
    for name in exact:
        np.testing.assert_array_equal(actual[name], expected[name])


def test_what_is_sensitive_or_kept_stays_in_fp32():
    net = ConvNet()
    x = net.input(1, 16, 8, 8)
    plain, narrow, depthwise = net.conv(x, 16), net.conv(x, 1), net.conv(x, 16, 3, group=16)
    kept = net.conv(x, 16)
    folded = net.norm(kept)
    first = net.conv(net.input(1, 3, 8, 8), 16, 3)
    model = net.model(plain, narrow, depthwise, folded, first)
    kernels = layers_of(plan_half(model, keep_float=frozenset({folded})))
    assert kernels[plain].startswith("fp16 arithmetic")
    assert kernels[first].startswith("fp16 weights")
    assert kernels[narrow].startswith("fp16 weights")
    assert (kernels[depthwise], kernels[kept][:6]) == ("depthwise", "direct")
    assert layers_of(plan_half(model, accumulate="kahan"))[plain].startswith("fp16 weights")


def test_the_largest_winograd_tile_is_never_summed_in_halves():
    model = one_conv(np.ones((64, 64, 3, 3)))
    (decision,) = [d for call in plan_half(model).calls for d in call.decisions]
    for tile, kind in [("2x4", "fp16 arithmetic"), ("4x4", "fp16 weights")]:
        choice = {"algorithm": f"winograd-{tile}", "block": 5, "split": "tiles", "prefetch": 0}
        assert layers_of(plan_half(model, tuning={decision.key: choice}))["conv0"].startswith(kind)


@pytest.mark.parametrize("target", ["orin-nx", "pi-cm4", "x86-avx2"])
def test_weights_and_their_modelled_traffic_are_halved(target):
    model = one_conv(np.ones((1024, 1024, 1, 1)))
    half, full = plan_half(model, target), plan_model(model, target)
    stored = [sum(weight.value.nbytes for weight in each.weights) for each in (half, full)]
    moved = [max(call.dram_bytes for call in each.calls) for each in (half, full)]
    assert stored[0] < 0.51 * stored[1]
    assert moved[0] < 0.6 * moved[1]


@pytest.mark.parametrize(("rows", "header"), [(3, "widened"), (4, "staged")])
def test_avx2_never_widens_in_its_largest_tile_which_has_no_register_to_spare(rows, header):
    net = ConvNet()
    model = net.model(net.op("MatMul", net.input(rows, 64), net.constant(np.ones((64, 48)))))
    (call,) = plan_half(model, "x86-avx2").calls
    assert call.op.weights.microkernel.header == f"ei/gemm/fp16_{header}.h"


def test_retraining_keeps_the_structure():
    models = [one_conv(np.full((16, 16, 3, 3), size)) for size in (0, 1e-20, 1000)]
    assert len({structure_hash(plan_half(model), IDENTITY) for model in models}) == 1


@pytest.mark.parametrize(
    ("kept", "in_half"),
    [("a", {"b/y", "a/other"}), ("b/y", {"a/y", "a/other"}), ("a/other", {"a/y", "b/y"})],
)
def test_keeping_a_function_call_in_float_keeps_all_that_is_inside_it(kept, in_half):
    function = '<domain: "local", opset_import: ["": 20]> dense (x, w) => (y) { y = MatMul(x, w) }'
    body = "a = local.dense(x, w) b = local.dense(a, w) y = MatMul(b, w)"
    model = text_model("float[1, 32] x", body, functions=function, w=np.ones((32, 32)))
    model.graph.node[-1].name = "a/other"
    kernels = layers_of(plan_half(model, keep_float=frozenset({kept})))
    assert {name for name, kernel in kernels.items() if kernel.startswith("fp16")} == in_half
