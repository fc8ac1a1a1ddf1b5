"""The operators that ONNX Runtime's optimisers and quantisers write."""

import numpy as np
import onnx
import pytest

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.generator.onnx_runtime import load_onnxruntime
from tests.support.batched import run_together
from tests.support.compiled import assert_close
from tests.support.operator_cases import case, labelled, normal, refusal

TARGETS = ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)]
MS = "com.microsoft"
RANDOM = np.random.default_rng(0)


def integers(*shape, dtype=np.int8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def layers():
    conv = {"w": normal(4, 3, 3, 3), "b": normal(4)}
    yield case((1, 3, 6, 6), f'y = {MS}.FusedConv<activation="Relu">(x, w)', **conv)
    body = f"""y = {MS}.FusedConv<activation="Clip", activation_params=[-1.0,2.0],
                                  strides=[2,1]>(x, w, b, z)"""
    yield case((1, 3, 6, 6), body, more="float[1,4,2,4] z", **conv)
    body = f'y = {MS}.FusedGemm<activation="LeakyRelu", activation_alpha=0.3, transB=1>(x, w, b)'
    yield case((2, 5), body, w=normal(4, 5), b=normal(4))
    body = f"y = {MS}.FusedMatMul<alpha=0.5, transA=1, transBatchB=1>(x, m)"
    yield case((2, 5, 3), body, more="float[5,2,4] m")
    body = f"""a = {MS}.QuickGelu(x) b = {MS}.QuickGelu<alpha=1.0>(x) c = {MS}.FastGelu(x, v)
               d = {MS}.BiasGelu(x, v) e = {MS}.Gelu(x)"""
    yield case((2, 5), body, "a b c d e", v=normal(5))
    body = f"""a, "", "", b = {MS}.SkipLayerNormalization(x, s, u, v, w)
               c, "", "", d = {MS}.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, s, u, w)
               e = SimplifiedLayerNormalization(x, u) f = LayerNormalization(x, u, v)"""
    vectors = dict(zip("uvw", normal(3, 8), strict=True))
    yield case((2, 3, 8), body, "a b c d e f", more="float[1,3,8] s", opset=14, **vectors)


def transformers():
    tokens, weights = (2, 5, 8), {"w": normal(8, 24) / 3, "b": normal(24)}
    masks = [[4, 2], [5, 4, 1, 2], [[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]]]
    for mask in masks:
        body, more = (
            f"y = {MS}.Attention<num_heads=2>(x, w, b, m)",
            f"int32{list(np.shape(mask))} m",
        )
        yield case(tokens, body, more=more, feeds={"m": mask}, **weights)
    body = f'y, now = {MS}.Attention<num_heads=2, unidirectional=1>(x, w, b, "", past)'
    yield case(tokens, body, "y now", more="float[2,2,2,3,4] past", **weights)
    body = f'y = {MS}.MultiHeadAttention<num_heads=2, scale=0.3>(x, k, v, b, "", a)'
    more = "float[2,3,8] k, float[2,3,8] v, float[1,2,5,3] a"
    yield case(tokens, body, more=more, b=normal(24))
    tables = {"c": normal(9, 2), "s": normal(9, 2) ** 2}
    yield case(tokens, f"y = {MS}.RotaryEmbedding(x, p, c, s)", p=[3], **tables)
    body = (
        f"y = {MS}.RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=4>(x, p, c, s)"
    )
    yield case((1, 2, 3, 6), body, p=[[8, 0, 2]], **tables)
    body = f"y, n = {MS}.EmbedLayerNormalization(x, m, words, places, kinds, g, g, m)"
    feeds = {"x": [[3, 0, 6], [1, 1, 5]], "m": [[1, 1, 0], [1, 0, 0]]}
    tables = {"words": normal(7, 8), "places": normal(4, 8), "kinds": normal(2, 8), "g": normal(8)}
    yield case((2, 3), body, "y n", dtype="int32", more="int32[2,3] m", feeds=feeds, **tables)


def quantised():
    scales = {"s": np.float32(0.01), "each": abs(normal(24)) / 100, "b": normal(24)}
    given = {
        "w": integers(8, 24),
        "z": np.int8(0),
        "zs": integers(24) // 8,
        "u": np.uint8(99),
        **scales,
    }
    yield case((2, 5, 8), f"y = {MS}.DynamicQuantizeMatMul(x, w, each, zs, b)", **given)
    body = f"""y = {MS}.MatMulIntegerToFloat(x, w, s, each, u, zs, b)
               a = {MS}.QAttention<num_heads=2>(x, w, b, s, s, "", u, z)"""
    yield case((2, 5, 8), body, "y a", dtype="uint8", **given)
    for inputs in ("x, w, s", "x, w, s, z"):
        body = f"y = {MS}.MatMulNBits<K=40, N=3, block_size=16, accuracy_level=4>({inputs})"
        packed = {"w": integers(3, 3, 8, dtype=np.uint8), "z": integers(3, 2, dtype=np.uint8)}
        yield case((2, 40), body, s=normal(3, 3), **packed)
    body = f"""c = {MS}.QLinearConv<channels_last=1>(x, s, u, w, s, z, big, u)
               y = {MS}.NhwcMaxPool<kernel_shape=[2,2]>(c)"""
    yield case(
        (1, 5, 6, 3), body, dtype="uint8", **given | {"w": integers(4, 3, 2, 2), "big": 0.0311}
    )
    for direction, count, scale in (("forward", 1, (1,)), ("bidirectional", 2, (2, 16))):
        body = f"""y, h, c = {MS}.DynamicQuantizeLSTM<hidden_size=4, direction="{direction}">(
                       x, w, r, b, n, "", "", "", s, z, s, z)"""
        lstm = {"w": integers(count, 3, 16), "r": integers(count, 4, 16), "b": normal(count, 32)}
        encoding = {"s": abs(normal(*scale)) / 100, "z": np.zeros(scale, np.int8)}
        yield case((5, 1, 3), body, "y h c", n=np.int32([7 - 2 * count]), **lstm, **encoding)


def optimised(folder, level="ORT_ENABLE_EXTENDED"):
    body = """c = Conv(x, w) r = Relu(c) s = Sigmoid(r) m = Mul(r, s)
              t = Transpose<perm=[0,1,3,2]>(m) p = MatMul(t, m)
              f = Flatten(p) g = Gemm(f, d, b) y = Tanh(g)"""
    weights = {"w": normal(16, 16, 3, 3) / 20, "d": normal(64, 5) / 20, "b": normal(5)}
    model, feeds = case((1, 16, 4, 4), body, **weights)
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath), feeds


@pytest.mark.parametrize("target", TARGETS)
def test_results_match_onnxruntime(target, tmp_path):
    saved = optimised(tmp_path)
    assert {"FusedConv", "QuickGelu", "FusedMatMul", "FusedGemm"} <= {
        n.op_type for n in saved[0].graph.node
    }
    cases = labelled([*layers(), *transformers(), *quantised(), saved])
    results = run_together(cases.values(), target)
    for (label, (model, feeds)), actual in zip(cases.items(), results, strict=True):
        expected = Oracle(model).evaluate(feeds, list(actual))
        for name, values in actual.items():
            assert_close(values, expected[name], f"{label}: {name}")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f'y = {MS}.FusedConv<activation="Softmax">(x, w)', "an activation among Relu"),
        (f'y = {MS}.FusedConv<activation="Clip">(x, w)', "2 floats as activation_params"),
        (f'y = {MS}.FusedConv<group="1">(x, w)', "the attribute group as int"),
        (f"y = {MS}.nchwc.Conv(x, w)", "optimise it with ORT_ENABLE_EXTENDED"),
    ],
)
def test_refusals(body, message):
    assert message in refusal((1, 1, 2, 2), body, w=normal(1, 1, 1, 1))
