"""What calibration makes of a float model. ONNX Runtime runs both, so nothing is compiled."""

from collections import Counter

import numpy as np
import onnx
import pytest

from edgeinfer.checking import calibration
from edgeinfer.checking.accuracy_loss.float_names import float_names
from edgeinfer.checking.calibration import Recipe
from edgeinfer.checking.parity.noise import snr_db
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.generator.emit.structure import structure_hash
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.quantise import source
from edgeinfer.generator.quantise.float_names import recorded_float_names
from tests.support.batched import text_model
from tests.support.compiled import IDENTITY, onnxruntime_outputs, plan_model, random_feeds
from tests.support.convnet import ConvNet
from tests.support.operator_cases import normal


def quantised(model, keep_float=(), seeds=range(8), recipe=None, **options):
    graph = import_model(model, **options)
    infos = input_infos(graph)
    samples = (random_feeds(infos, seed) for seed in seeds)
    return calibration.quantise_model(
        model, graph.inputs, graph.outputs, samples, keep_float, recipe
    )


def input_infos(graph):
    return [TensorInfo(name=t.name, shape=t.shape, dtype=t.dtype.name) for t in graph.inputs]


def checked(model, keep_float=(), **options):
    """A valid model, whose results are those of 8 bits and not of a mistake."""
    result = quantised(model, keep_float, **options)
    onnx.checker.check_model(result, full_check=True)
    feeds = random_feeds(input_infos(import_model(model, **options)))
    actual = onnxruntime_outputs(result, feeds)
    expected = Oracle(model).evaluate(feeds, list(actual))
    for name, values in actual.items():
        assert 25 < snr_db(values, expected[name]) < 100, name
    return result


def on_bytes(model):
    """The nodes all of whose data comes straight from 8-bit tensors, and whose weights do."""
    dequantised = {n.output[0] for n in model.graph.node if n.op_type == "DequantizeLinear"}
    settings = {each.name for each in model.graph.initializer if np.prod(each.dims) <= 4}
    return [
        node.name
        for node in model.graph.node
        if "uantizeLinear" not in node.op_type and set(node.input) <= dequantised | settings | {""}
    ]


def rounded(model):
    """The float model's tensors that are rounded to 8 bits."""
    names = recorded_float_names(model)
    return [names[n.output[0]] for n in model.graph.node if n.op_type == "QuantizeLinear"]


def operators(model):
    return Counter(n.op_type for n in model.graph.node if "uantizeLinear" not in n.op_type)


def residual_network(seed=0):
    net = ConvNet(seed)
    x = net.relu(net.norm(net.conv(net.input(1, 3, 12, 12), 8, 3)))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net.relu6(net.conv(x, 8, 3, group=8)), 8)
    x = net.relu(net.op("Add", x, y))
    x = net.op("Concat", net.relu(net.conv(x, 4)), net.conv(x, 4, 3), axis=1)
    x = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(net.op("Gemm", x, net.constant(net.random.normal(size=(8, 5)))))


def test_a_whole_network_stays_in_bytes_under_its_own_names():
    model = residual_network()
    result = checked(model)
    merged = ("BatchNormalization", "Relu", "Clip")
    assert on_bytes(result) == [n.name for n in model.graph.node if n.op_type not in merged]
    assert "BatchNormalization" not in operators(result)
    calls = plan_model(result).calls
    assert "int8 table" not in [call.kernel for call in calls]
    written = [tensor for call in calls for tensor, _ in call.writes]
    assert [tensor.name for tensor in written if tensor.dtype != np.uint8] == ["gemm15"]


@pytest.mark.parametrize("name", ["conv0", "batchnormalization1", "relu2"])
def test_any_node_of_a_layer_keeps_it_in_float(name):
    before, after = (set(on_bytes(checked(residual_network(), kept))) for kept in ((), [name]))
    assert before - after == {"conv0"}


def test_other_weights_and_data_give_the_same_structure():
    retrained = residual_network(seed=1)
    # Values that could tempt a tool to drop or share something.
    for stored in retrained.graph.initializer:
        if len(stored.dims) == 1:
            stored.CopyFrom(onnx.numpy_helper.from_array(np.zeros(stored.dims, "f"), stored.name))
    first, again = quantised(residual_network()), quantised(residual_network())
    others = [quantised(retrained), quantised(residual_network(), seeds=[9])]
    assert first == again
    assert first not in others
    assert len({structure_hash(plan_model(each), IDENTITY) for each in (first, *others)}) == 1


def stored_after(model, values, recipe=None):
    graph = import_model(model)
    samples = ({"x": np.float32(x)} for x in values)
    result = calibration.quantise_model(model, graph.inputs, graph.outputs, samples, (), recipe)
    return {each.name: onnx.numpy_helper.to_array(each) for each in result.graph.initializer}


def range_of(name, stored):
    return (np.array([0, 255]) - stored[f"{name}_zero_point"]) * stored[f"{name}_scale"]


def test_min_max_ranges_cover_every_sample():
    model = text_model("float[1,4] x", "y = MatMul(x, w)", w=normal(4, 3))
    values = np.zeros((200, 1, 4), np.float32)
    values[3], values[64], values[199] = 7, -5, 20.5
    stored = stored_after(model, values, Recipe("min-max"))
    assert (stored["x_scale"], stored["x_zero_point"]) == (np.float32(0.1), 50)


def wide_input():
    return text_model("float[1,1,500,500] x", "y = Conv(x, w)", w=normal(2, 1, 1, 1))


def test_a_percentile_leaves_out_one_value_in_100_000_at_each_end():
    values = np.random.default_rng(0).laplace(size=(4, 1, 1, 500, 500))
    values[1, 0, 0, 0, :2] = -900, 700
    actual = range_of("x", stored_after(wide_input(), values, Recipe("percentile")))
    np.testing.assert_allclose(actual, np.quantile(values, [1e-5, 1 - 1e-5]), rtol=0.02)


def test_the_default_range_has_the_least_squared_error():
    values = np.random.default_rng(0).laplace(size=(4, 1, 1, 500, 500)).astype(np.float32)
    values[1, 0, 0, 0, :2] = -25, 22

    def error(low, high):
        step = (high - low) / 255
        return np.mean(np.square(np.rint(values.clip(low, high) / step) * step - values))

    best = min(error(-reach, reach) for reach in range(6, 26, 2))
    assert error(*range_of("x", stored_after(wide_input(), values))) < 1.05 * best
    assert best < 0.6 * error(-25, 22)


@pytest.mark.parametrize("method", ["percentile", "mse"])
def test_pictures_and_sparse_values_keep_their_whole_range(method):
    levels = np.random.default_rng(0).integers(0, 256, (1, 1, 1, 500, 500))
    sparse = np.zeros_like(levels)
    sparse.flat[7] = 255
    for values in (levels, sparse):
        stored = stored_after(wide_input(), values, Recipe(method))
        assert (stored["x_scale"], stored["x_zero_point"]) == (1, 0)


@pytest.mark.parametrize(
    ("between", "lowest"),
    [
        ("g = Sigmoid(a) b = Mul(a, g)", (-9, -4)),
        ("p = Add(a, three) c = Clip(p, zero, six) m = Mul(a, c) b = Div(m, six)", (-3.3, -2.5)),
        ("g = Sigmoid(a) f = Mul(a, g) b = Concat<axis=2>(a, f)", (-61, -59)),
    ],
)
def test_no_steps_are_spent_where_an_activation_is_flat(between, lowest):
    body = f"a = Conv(x, w) {between} y = Conv(b, w)"
    numbers = {"w": np.ones((1, 1, 1, 1)), "three": 3.0, "six": 6.0, "zero": 0.0}
    model = text_model("float[1,1,50,50] x", body, **numbers)
    stored = stored_after(model, [np.linspace(-60, 10, 2500).reshape(1, 1, 50, 50)])
    low, high = range_of("a", stored)
    assert lowest[0] < low < lowest[1] and high == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(
    ("shape", "layer", "weights"),
    [
        ((1, 40, 3, 3), "Conv<pads=[1,1,1,1]>", (6, 40, 3, 3)),
        ((1, 40, 4, 4), "Conv<group=2, strides=[2,2], pads=[1,1,0,0]>", (6, 20, 3, 3)),
        ((1, 40, 5), "Conv<pads=[2,2], dilations=[2]>", (6, 40, 3)),
        ((2, 40), "Gemm", (40, 6)),
    ],
)
def test_corrected_biases_give_each_channel_its_float_mean(shape, layer, weights):
    declared = f"float[{','.join(map(str, shape))}] x"
    model = text_model(declared, f"y = {layer}(x, w, b)", w=normal(*weights), b=normal(6))
    # On the 8-bit grid, so that the weights alone err.
    levels = np.linspace(0, 255, 40).round().reshape(-1, *[1] * (len(shape) - 2))
    feeds = {"x": np.broadcast_to(levels, shape).astype(np.float32)}
    graph, expected = import_model(model), onnxruntime_outputs(model, feeds)["y"]

    def drift(is_corrected):
        recipe = Recipe("min-max", is_corrected)
        result = calibration.quantise_model(model, graph.inputs, graph.outputs, [feeds], (), recipe)
        errors = onnxruntime_outputs(result, feeds)["y"] - expected
        return np.abs(errors.mean((0, *range(2, len(shape))))).max()

    # Half a step of the bias is left.
    assert drift(True) < 0.03 and drift(False) > 1


def test_a_detectors_decoding_stays_in_float():
    body = """
        a = Conv(x, w) g = Sigmoid(a) f = Mul(a, g)
        bins = Conv(f, wb) scores = Conv(f, ws) both = Concat<axis=1>(bins, scores)
        b, s = Split<axis=1>(both, sizes) spread = Reshape(b, by_bin) p = Softmax<axis=1>(spread)
        mean = Conv(p, steps) edges = Reshape(mean, by_edge) boxes = Mul(edges, stride)
        classes = Sigmoid(s) y = Concat<axis=1>(boxes, classes)
    """
    weights = {"w": normal(8, 3, 1, 1), "wb": normal(16, 8, 1, 1) / 4, "ws": normal(5, 8, 1, 1) / 4}
    shapes = {"sizes": [16, 5], "by_bin": [1, 8, 2, 36], "by_edge": [1, 2, 6, 6]}
    steps = np.arange(8.0).reshape(1, 8, 1, 1)
    model = text_model("float[1,3,6,6] x", body, steps=steps, stride=640.0, **weights | shapes)
    result = checked(model)
    assert rounded(result) == list("xaf")
    feeds = {"x": normal(1, 3, 6, 6)}
    actual, expected = (onnxruntime_outputs(each, feeds)["y"][:, 2:] for each in (result, model))
    assert snr_db(actual, expected) > 25


def test_attention_and_its_mask_stay_in_float():
    body = """
        m = MatMul(x, w) q = Add(m, b) k = MatMul(x, w) t = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, t) masked = Add(s, mask) p = Softmax<axis=2>(masked) c = MatMul(p, k)
        o = MatMul(c, w) y = Add(o, x)
    """
    mask = np.float32([0, 0, 0, 0, -1e30])
    weights = {"w": normal(8, 8) / 5, "b": normal(8), "mask": mask}
    result = checked(text_model("float[1,5,8] x", body, opset=11, **weights))
    assert rounded(result) == ["x", "c"]
    assert [node.input for node in result.graph.node if node.name == "y"] == [["o", "x"]]
    assert "attention" in [call.kernel for call in plan_model(result).calls]


MATRICES = "f = Flatten(x) m = Reshape(flat, matrix)"
WEIGHTS = {"w": normal(6, 4, 3, 3), "v": normal(6, 6, 1, 1), "c": normal(6, 1, 1)}


@pytest.mark.parametrize(
    ("opset", "body", "left"),
    [
        (9, "p = Pad<pads=[0,0,1,0,0,0,2,1]>(x) y = Conv<pads=[0,1,0,0]>(p, w)", "Conv"),
        (9, "p = Pad<pads=[0,0,1,0,0,0,2,1], value=1.0>(x) y = Conv(p, w)", "Pad Conv"),
        (8, "a = Conv(x, w) b = Mul(c, a) d = Sub(c, b) e = Dropout(d) y = Div(e, c)", "Conv"),
        (8, "a = Conv(x, w) b = Clip<min=1.0, max=4.0>(a) y = Conv(b, v)", "Conv Clip Conv"),
        (9, "a = Conv(x, w) b = Upsample(a, thrice) y = Conv(b, v)", "Conv Resize Conv"),
        (10, 'a = Conv(x, w) y = Resize<mode="linear">(a, thrice)', "Conv Resize"),
        (13, "a = Conv(x, w) b = Add(a, c) y = Add(a, b)", "Conv Add Add"),
        (13, f"{MATRICES} a = MatMul(f, m) y = Add(a, row)", "Flatten Gemm"),
        (13, f"{MATRICES} y = Gemm<alpha=2.0, beta=3.0>(f, m, row)", "Flatten Gemm"),
        (13, "a = Conv(x, w, bias) b = Conv(a, v, bias) y = Conv(b, v, bias)", "Conv Conv Conv"),
        (13, "a = ConvTranspose<strides=[2,2]>(x, up) y = Mul(a, c)", "ConvTranspose Mul"),
        (13, "a = ConvTranspose<pads=[0,0,2,2]>(x, up) y = Mul(a, c)", "ConvTranspose Mul"),
        (13, 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)', "Conv"),
        (13, "y = Conv<pads=[1,0,0,2], strides=[3,2], dilations=[2,1]>(x, w)", "Conv"),
        (
            13,
            f"{MATRICES} t = Transpose(f) y = Gemm<transA=1>(t, m, row)",
            "Flatten Transpose Gemm",
        ),
        (13, "a = Conv(x, w) s = Shape(a) b = Mul(a, c) y = Reshape(b, s)", "Conv Reshape"),
        (13, "a = Conv(x, w) b = Sum(a, c, c, c) y = Conv(b, v)", "Conv Conv"),
        (13, "a = Conv(x, w) d = Conv(x, w) b = Sum(a, c, d) y = Conv(b, v)", "Conv Conv Sum Conv"),
        (13, "a = Conv(x, w) b = Sum(a, c) y = Conv(b, v)", "Conv Conv"),
        (13, "y = local.Layer(x, w)", "Conv Tanh"),
    ],
)
def test_layers_as_exporters_spell_them(opset, body, left):
    more = {"flat": normal(720), "matrix": [144, 5], "row": normal(1, 5) * 9, "bias": normal(6)}
    function = '<domain: "local", opset_import: ["": 13]> Layer (a, k) => (b) '
    function += "{ t = Conv(a, k) b = Tanh(t) }"
    model = text_model(
        "float[1,4,6,6] x",
        body,
        opset=opset,
        functions=function if "local" in body else "",
        up=normal(4, 6, 3, 3),
        thrice=[1.0, 1.0, 3.0, 3.0],
        **WEIGHTS | more | ({"w": WEIGHTS["w"] / 6} if "local" in body else {}),
    )
    assert operators(checked(model)) == Counter(left.split())


def test_shapes_are_pinned_and_what_follows_a_cut_is_left_out():
    body = "a = Conv(x, w) b = Relu(a) y = Unique(b)"
    model = text_model("float[n,4,h,6] x", body, **WEIGHTS)
    result = checked(model, shapes={"x": (2, 4, 5, 6)}, cut_at=["b", "a"])
    assert [(t.name, t.shape) for t in import_model(result).outputs] == [
        (name, (2, 6, 3, 4)) for name in "ba"
    ]


def test_an_input_or_a_constant_may_be_an_output_too():
    model = text_model("float[1,4,6,6] x", "y = Conv(x, w) s = Shape(y)", "x s y", **WEIGHTS)
    result = onnxruntime_outputs(quantised(model), {"x": normal(1, 4, 6, 6)})
    assert (list(result), result["s"].tolist()) == (["x", "s", "y"], [1, 6, 4, 4])
    np.testing.assert_array_equal(result["x"], normal(1, 4, 6, 6))


def test_a_preparation_that_changes_the_results_is_refused(monkeypatch):
    def lose_the_bias(graph):
        del graph.nodes[0].inputs[2:]

    monkeypatch.setattr(source, "fold_into_weights", lose_the_bias)
    with pytest.raises(ModelError, match="changes when the model is prepared"):
        quantised(residual_network())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = Relu(x)", "no convolution or dense layer"),
        ("a = Sub(x, x) b = Reciprocal(a) y = Conv(b, w)", "makes 'b' NaN or infinite"),
    ],
)
def test_what_cannot_be_quantised_is_explained(body, words):
    with pytest.raises(UsageError, match=words):
        quantised(text_model("float[1,4,6,6] x", body, **WEIGHTS))


@pytest.mark.parametrize(
    ("between", "copies"),
    [
        ("b = Pad(a, none) c = Cast<to=1>(b)", 0),
        (
            "d = Concat<axis=1>(a, a, a, a) b = DepthToSpace<blocksize=2>(d) c = Elu(b)",
            1,
        ),
        ("c = ConvTranspose<strides=[2,2], pads=[1,1,0,0]>(a, w)", 0),
    ],
)
def test_upsampling_stays_in_bytes(between, copies):
    body = f"a = Conv(x, w) {between} y = Conv(c, w)"
    model = text_model("float[1,6,9,9] x", body, w=normal(6, 6, 3, 3) / 7, none=[0] * 8)
    _, *inner, _, _ = plan_model(checked(onnx.shape_inference.infer_shapes(model))).calls
    assert {tensor.dtype.name for call in inner for tensor, _ in call.writes} == {"uint8"}
    assert [call.kernel for call in inner[1:] if call.operator != "Concat"].count("copy") == copies


def test_a_linear_resize_is_rounded_once_as_its_concat():
    body = """a = Conv(x, w) b = Resize<mode="linear">(a, "", twice)
        c = Conv(z, w) d = Concat<axis=2>(b, c) y = Conv(d, w)"""
    weights = {"w": normal(6, 6, 1, 1) / 2, "twice": [1.0, 1.0, 2.0, 2.0]}
    model = text_model("float[1,6,9,9] x, float[1,6,18,18] z", body, **weights)
    program = plan_model(checked(onnx.shape_inference.infer_shapes(model)))
    assert "int8 table" not in [call.kernel for call in program.calls]


@pytest.mark.parametrize(
    ("shape", "layer", "weights"),
    [("1,6,9", "Conv", (6, 6, 3)), ("1,6,5,5", "ConvTranspose<strides=[2,2]>", (6, 6, 2, 2))],
)
def test_a_layer_that_ends_in_a_view_rounds_once_after_its_normalisation(shape, layer, weights):
    body = f"a = {layer}(x, w) n = BatchNormalization(a, g, g, g, v) r = Relu(n) y = {layer}(r, w)"
    model = text_model(f"float[{shape}] x", body, w=normal(*weights), g=normal(6), v=np.ones(6))
    result = checked(onnx.shape_inference.infer_shapes(model))
    assert rounded(result) == ["x", "r"]
    first, _ = (call for call in plan_model(result).calls if call.kernel.startswith("int8"))
    assert first.operator.endswith("+BatchNormalization+Relu+QuantizeLinear")


def test_a_bias_survives_weights_that_are_tiny_or_zero():
    weights = normal(3, 4, 1, 1) * np.float32([1, 1e-12, 0]).reshape(3, 1, 1, 1)
    model = text_model("float[1,4,2,2] x", "y = Conv(x, w, b)", w=weights, b=[0.5, 1.234, -0.001])
    y = onnxruntime_outputs(quantised(model), {"x": normal(1, 4, 2, 2)})["y"]
    np.testing.assert_allclose(y[0, 1:, 0, 0], [1.234, -0.001], rtol=1e-6)


def test_the_record_holds_names_that_suffixes_would_mistake():
    body = "a = Conv(x, w) a_quantized = Conv(a, v) y = Conv(a_quantized, v)"
    model = text_model("float[1,4,6,6] x", body, **WEIGHTS)
    result = checked(model)
    names = float_names(result, model)
    assert rounded(result) == ["x", "a", "a_quantized"]
    feeds = {"x": normal(1, 4, 6, 6)}
    ours, exact = Oracle(result).evaluate(feeds, list(names)), Oracle(model)
    for name, original in names.items():
        expected = exact.evaluate(feeds, [original])[original]
        assert np.corrcoef(ours[name].ravel(), expected.ravel())[0, 1] > 0.99, name


@pytest.mark.parametrize(
    ("record", "words"), [('{"format_version": 2}', "Upgrade edgeinfer"), ("[", "is damaged")]
)
def test_a_record_that_cannot_be_read_is_explained(record, words):
    result = quantised(residual_network())
    result.metadata_props[0].value = record
    with pytest.raises(UsageError, match=words):
        recorded_float_names(result)
