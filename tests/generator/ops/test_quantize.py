"""Quantised operators one at a time, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.ops import Linear
from tests.support.batched import run_together, text_model
from tests.support.compiled import onnxruntime_outputs, plan_model
from tests.support.operator_cases import TARGETS_WITH_ARM, case, labelled, normal, refusal

BYTES = (np.uint8, np.int8)


def integers(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    random = np.random.default_rng(shape)
    return random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 0.03, shape)


def conversions():
    halves = np.arange(-300, 300, dtype=np.float32) + 0.5
    extremes = [np.inf, -np.inf, np.nan, 1e30, -1e30, 2.0**22, -(2.0**23), -0.0, 1e-40]
    # Multiplying by the reciprocal of 0.3 rounds some of these the other way.
    hard = np.concatenate([extremes, halves * np.float32(0.3), halves]).astype(np.float32)
    both = "q = QuantizeLinear{0}(x, s, z) y = DequantizeLinear{0}(q, s, z)"
    for dtype in BYTES:
        for scale in (0.3, 1.0):
            yield case(hard.shape, both.format(""), "q y", feeds={"x": hard}, s=scale, z=dtype(3))
        for axis, last in ((1, False), (1, True), (-1, True), (0, False)):
            shape, body = (2, 19, 3, 17), both.format(f"<axis={axis}>")
            length = shape[axis]
            yield case(shape, body, "q y", last=last, s=scales(length), z=integers(dtype, length))
        blocked = both.format("<axis=1, block_size=4>")
        yield case((3, 10), blocked, "q y", opset=21, s=scales(3, 3), z=integers(dtype, 3, 3))
    yield case((5, 7), "q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", opset=10, s=[0.02])
    yield case((37,), "y = QuantizeLinear<output_dtype=3>(x, s)", opset=21, s=0.02)
    yield case((37,), "y = com.microsoft.QuantizeLinear(x, s, z)", s=0.02, z=np.int8(-9))
    yield case((37,), "y = DequantizeLinear(x, s)", dtype="int32", s=0.02)
    yield case((37,), "y = QuantizeLinear(x, s)", more="float s", feeds={"s": 0.01})
    # Into every third byte of the output.
    parts = "q = QuantizeLinear(x, s) y = Concat<axis=1>(q, c)"
    yield case((21, 1), parts, s=0.01, c=integers(np.uint8, 21, 2))
    for values in (normal(5, 7), -abs(normal(5, 7)), np.zeros((5, 7))):
        yield case((5, 7), "q, s, z = DynamicQuantizeLinear(x)", "q s z", feeds={"x": values})
    # A float32 could not hold these sums.
    large = {"w": integers(np.uint8, 777, 5) // 16 + 240, "z": np.uint8(1), "wz": np.uint8(2)}
    pixels = {"x": integers(np.uint8, 2, 3, 777) // 16 + 240}
    yield case((2, 3, 777), "y = MatMulInteger(x, w, z, wz)", dtype="uint8", feeds=pixels, **large)
    for shape, filters, attributes in [
        ((1, 40, 12, 12), (32, 40, 3, 3), "pads=[1,1,1,1]"),
        ((2, 10, 150), (4, 5, 128), "group=2, strides=[3]"),
        ((1, 2, 20, 40), (3, 2, 20, 20), "strides=[20,20]"),
    ]:
        large["w"] = integers(np.uint8, *filters) // 16 + 240
        pixels = {"x": integers(np.uint8, *shape) // 16 + 240}
        body = f"y = ConvInteger<{attributes}>(x, w, z, wz)"
        yield case(shape, body, dtype="uint8", feeds=pixels, **large)
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4, np.int16, np.uint16):
        faked = "q = QuantizeLinear<axis=0>(w, s, z) d = DequantizeLinear<axis=0>(q, s, z)"
        weights = {"w": normal(4, 6) / 8, "s": scales(4), "z": integers(dtype, 4)}
        yield case((4, 6), f"{faked} y = Add(x, d)", opset=21, **weights)


@pytest.mark.parametrize("target", TARGETS_WITH_ARM)
def test_conversions_give_the_bits_of_onnxruntime(target):
    cases = labelled(conversions())
    results = run_together(cases.values(), target)
    for (label, (model, feeds)), actual in zip(cases.items(), results, strict=True):
        for name, expected in onnxruntime_outputs(model, feeds).items():
            np.testing.assert_array_equal(actual[name], expected, label, strict=True)


def qlinear_operators(dtype):
    middle = 128 if dtype == np.uint8 else 0

    def one(shape, body, **more):
        feeds = {"x": integers(dtype, *shape)}
        steps = {"s": 0.02, "z": dtype(middle + 5), "t": 0.031, "u": dtype(middle - 20)}
        return case(shape, body, dtype=np.dtype(dtype).name, feeds=feeds, **steps | more)

    def weights(count, *shape):
        # Seven bits, since without VNNI ONNX Runtime's pairs of products saturate.
        values = integers(np.int8, *shape) // 2
        return {"w": values, "ws": scales(count) / 9, "wz": np.zeros(count, np.int8)}

    bias = integers(np.int16, 6).astype(np.int32) // 4
    conv = "y = QLinearConv<group=2, pads=[1,0,1,1], strides=[2,1]>(x, s, z, w, ws, wz, t, u, b)"
    yield one((1, 4, 7, 6), conv, b=bias, **weights(6, 6, 2, 3, 3))
    yield one((1, 4, 9), "y = QLinearConv(x, s, z, w, ws, wz, t, u)", **weights(1, 6, 4, 3))
    yield one((2, 3, 20), "y = QLinearMatMul(x, s, z, w, ws, wz, t, u)", **weights(6, 20, 6))
    yield one((5, 5), "y = QLinearMatMul(x, s, z, x, s, z, t, u)")
    gemm = "y = com.microsoft.QGemm<alpha=0.5, transB=1>(x, s, z, w, ws, wz, b, t, u)"
    yield one((3, 20), gemm, b=bias, **weights(6, 6, 20))
    yield one((3, 20), "y = com.microsoft.QGemm(x, s, z, w, ws, wz)", **weights(6, 20, 6))
    other = integers(dtype, 5, 1, 4)
    for op in ("Add", "Mul"):
        yield one((1, 5, 3, 4), f"y = com.microsoft.QLinear{op}(x, s, z, c, t, u, t, z)", c=other)
    for op in (
        "Sigmoid",
        "LeakyRelu<alpha=0.2>",
        "GlobalAveragePool",
        "GlobalAveragePool<channels_last=1>",
        "AveragePool<kernel_shape=[3,2], pads=[1,0,1,0], count_include_pad=1>",
        "AveragePool<kernel_shape=[2,2], strides=[2,2], channels_last=1>",
    ):
        yield one((1, 5, 6, 4), f"y = com.microsoft.QLinear{op}(x, s, z, t, u)", t=0.011)
    for opset in (11, 13):
        softmax = f"y = com.microsoft.QLinearSoftmax<axis=1, opset={opset}>(x, s, z, t, u)"
        yield one((2, 3, 4), softmax, t=1 / 256, u=dtype(middle - 128))
    yield one((5, 2, 4), "y = com.microsoft.QLinearConcat<axis=1>(t, z, x, s, z, c, t, u)", c=other)
    where = "y = com.microsoft.QLinearWhere(m, x, s, z, c, t, u, t, z)"
    yield one((5, 2, 4), where, c=other, m=normal(5, 2, 4) > 0)


def test_qlinear_operators_are_within_a_step_of_onnxruntime():
    cases = labelled(each for dtype in BYTES for each in qlinear_operators(dtype))
    results = run_together(cases.values())
    for (label, (model, feeds)), actual in zip(cases.items(), results, strict=True):
        y, expected = actual["y"], onnxruntime_outputs(model, feeds)["y"]
        assert (y.shape, y.dtype) == (expected.shape, expected.dtype), label
        assert len(np.unique(expected)) > 3, label
        error = np.abs(y.astype(float) - expected)
        assert error.max() <= (1e-4 if y.dtype == np.float32 else 1), label


@pytest.mark.parametrize(
    "body",
    [
        "y = Gemm<alpha=0.5, transB=1>(x, d, e)",
        "t = Transpose(d) y = MatMul(x, t)",
        "t = Reshape(d, filters) u = Transpose<perm=[1,0,2]>(t) p = Reshape(x, pixels) "
        "y = ConvTranspose<strides=[3]>(p, u, e)",
        "t = Reshape(d, filters) p = Reshape(x, pixels) y = Conv(p, t, e)",
    ],
)
def test_the_integers_behind_weights_reach_their_layer(body):
    faked = "q = QuantizeLinear<axis=0>(w, s, z) d = DequantizeLinear<axis=0>(q, s, z)"
    model = text_model(
        "float[1,6] x",
        f"{faked} e = DequantizeLinear<axis=0>(b, s) {body}",
        w=normal(4, 6),
        s=scales(4),
        z=integers(np.int8, 4),
        b=np.arange(4, dtype=np.int32),
        filters=[4, 3, 2],
        pixels=[1, 3, 2],
    )
    (layer,) = [node for node in import_model(model).nodes if isinstance(node.op, Linear)]
    for constant in filter(None, layer.inputs[1:]):
        behind = constant.quantised
        assert behind.values.shape == behind.scale.shape == behind.zero_point.shape
        values = (behind.values.astype(int) - behind.zero_point).astype(np.float32) * behind.scale
        np.testing.assert_array_equal(values, constant.value, strict=True)


def test_one_stored_scale_is_one_tensor():
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    first, second = import_model(text_model("float[3] x", body, s=[0.1], z=np.uint8([1]))).nodes
    assert first.inputs[1:] == second.inputs[1:]
    assert [tensor.shape for tensor in first.inputs[1:]] == [(), ()]


def test_rounding_ends_a_fused_layer():
    body = "a = Sin(x) q = QuantizeLinear(a, s) d = DequantizeLinear(q, s) y = Add(d, x)"
    program = plan_model(text_model("float[9] x", body, s=0.1))
    assert [[tensor.name for tensor, _ in call.writes] for call in program.calls] == [["q"], ["y"]]
    assert program.precision == "int8"


def test_quantised_weights_alone_leave_a_model_float():
    body = "d = DequantizeLinear(w, s) y = MatMul(x, d)"
    model, _ = case((2, 3), body, w=integers(np.int8, 3, 4), s=0.1)
    assert plan_model(model).precision == "fp32"


@pytest.mark.parametrize(
    ("body", "weights", "words"),
    [
        ("y = QuantizeLinear(x, s)", {"s": 0.0}, "finite, positive scales, got 0.0 in 's'"),
        ("y = QuantizeLinear(x, s)", {"s": -1.0}, "finite, positive scales"),
        ("y = QuantizeLinear(x, s)", {"s": [1, np.nan, 1]}, "got nan in 's'"),
        ("y = DequantizeLinear(w, s)", {"w": np.int8([1]), "s": np.inf}, "non-zero scales"),
        ("y = QuantizeLinear(x, s)", {"s": [1.0, 1.0]}, "expected 1 or 3 values in 's'"),
        ("y = QuantizeLinear(x, s, z)", {"s": 1.0, "z": np.int16(0)}, "int8 or uint8, got int16"),
        ("y = QuantizeLinear<output_dtype=17>(x, s)", {"s": 1.0}, "got float8_e4m3fn"),
        ("y = QuantizeLinear<block_size=2>(x, s)", {"s": np.ones((2, 3))}, "shape 2x2"),
        ("q = Cast<to=2>(x) y = ConvInteger(q, q)", {}, "1 to 3 spatial axes"),
        ("y = com.microsoft.QLinearAdd(x)", {}, "expected 7 to 8 inputs"),
        ("y = com.microsoft.QLinearSigmoid(x, s, s, s)", {"s": 1.0}, "as int8 or uint8"),
        ('y = com.microsoft.QuantizeLinear<axis="a">(x, s)', {"s": 1.0}, "axis as int"),
        ("y = com.microsoft.Relu(x)", {}, "unknown operator of the domain"),
    ],
)
def test_refusals(body, weights, words):
    assert words in refusal((2, 3), body, opset=21, **weights)
