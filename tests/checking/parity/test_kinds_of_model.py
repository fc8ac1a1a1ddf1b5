"""Models in float16, and other kinds that people have, from their files to the verdict."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.parity import check_parity
from edgeinfer.checking.reference.halves import unrounded
from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import text_model, with_feeds
from tests.support.compiled import IDENTITY, compile_model, onnxruntime_outputs
from tests.support.measured import here, make_bundle, parse, with_weight
from tests.support.operator_cases import normal

PICTURES = Preprocessing(resize="letterbox", mean=0.4, deviation=0.3)


@cache
def in_halves():
    body = """first = Conv<pads=[1,1,1,1]>(image, w) a = Relu(first) features = Conv(a, v)
              single = Cast<to=1>(features) s = Sigmoid(single) gate = Cast<to=10>(s)
              two = Constant<value = float16 {16384}>() wide = Mul(gate, two)
              pooled = GlobalAveragePool(wide) scores = Flatten(pooled)"""
    weights = {"w": normal(16, 3, 3, 3) / 4, "v": normal(16, 16, 1, 1) / 4}
    return parse(
        "net (float16[1,3,20,24] image) => (float16[1,16] scores, float16[1,16,20,24] features) "
        f"{{ {body} }}",
        **{name: value.astype(np.float16) for name, value in weights.items()},
    )


@cache
def compiled_halves():
    return compile_model(in_halves(), identity=replace(IDENTITY, preprocessing=PICTURES))


def verdict(folder, compiled, reference, **options):
    with here(make_bundle(folder / "bundle", compiled, reference)) as staged:
        return check_parity(staged, **options)


def test_a_float16_model_keeps_its_types_and_is_close_to_the_file_as_onnxruntime_runs_it():
    _, feeds = with_feeds(in_halves())
    actual = compiled_halves().run(feeds)
    for name, expected in onnxruntime_outputs(in_halves(), feeds).items():
        assert actual[name].dtype == np.float16
        np.testing.assert_allclose(actual[name], expected, atol=2e-3 * abs(expected).max())


def test_a_float16_model_passes_and_a_layer_that_is_slightly_wrong_fails(tmp_path):
    result = verdict(tmp_path / "right", compiled_halves(), in_halves(), layers=True)
    assert result.passed and result.max_abs_error < 1e-5
    other = with_weight(in_halves(), "v", lambda w: w * 1.002)
    result = verdict(tmp_path / "wrong", compiled_halves(), other)
    assert (result.passed, result.first_bad_layer) == (False, "features_node")


def test_only_the_rounding_of_an_output_is_forgiven():
    step = 2.0**-10
    expected = np.float32([1 + step / 2.01, 1 + step / 2.01, 1, 7e4, 6e4, np.nan, 7e4])
    actual = np.float16([1, 1 + step, 1 + step, np.inf, np.inf, 1, 65504])
    found = unrounded(actual, expected)
    assert found.tolist() == [expected[0], 1 + step / 2, 1 + step / 2, 7e4, np.inf, 1, 65520]


def test_a_picture_becomes_a_float16_input(tmp_path):
    compiled, picture = compiled_halves(), tmp_path / "picture.bmp"
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (31, 50, 3), np.uint8))
    image.save(picture)
    pixels = preprocess(image, PICTURES, compiled.manifest.inputs[0])
    scores = compiled.run({"image": pixels})["scores"][0]
    best = compiled.runner("--image", picture)["top_classes"][0]
    assert (best["index"], best["score"]) == (scores.argmax(), pytest.approx(scores.max(), 2e-3))


def test_a_cast_to_float16_in_a_float32_model_rounds():
    model = text_model("float[5] x", "h = Cast<to=10>(x) f = Cast<to=1>(h) y = Neg(f)")
    x = normal(5)
    assert np.array_equal(compile_model(model).run({"x": x})["y"], -x.astype(np.float16))


@pytest.mark.parametrize(
    ("precision", "target"),
    [
        ("int8", "native"),
        pytest.param("fp16", "native", marks=pytest.mark.slow),
        pytest.param("fp16-fast", "pi-5", marks=pytest.mark.slow),
    ],
)
def test_a_float16_model_at_other_precisions(tmp_path, precision, target):
    model, feeds = with_feeds(in_halves())
    if precision == "int8":
        graph = import_model(model)
        model = quantise_model(model, graph.inputs, graph.outputs, [feeds])
    compiled = compile_model(model, target, precision=precision)
    assert compiled.manifest.precision == precision
    assert {info.dtype for info in compiled.manifest.outputs} == {"float16"}
    assert verdict(tmp_path, compiled, model).passed


@pytest.mark.parametrize("target", ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)])
def test_kinds_of_model_that_onnxruntime_runs_pass_on_seeded_inputs(tmp_path, target):
    inputs = """float16[1,3,6,6] half, float[1,8] x, int16[1,8] audio, uint8[1,3,8,8] frame,
                float[1,3,6,6] image, float[5,1,3] steps, float[16,4] cache, int64[1,1] at,
                float[1,4] row, float[1,16,1] signal, float[1,4,3] blocks, float[2,4] boxes"""
    body = """c = Conv(half, w16) y0 = Relu(c)
        d = Cast<to=11>(x) limit = Constant<value = double {0.5}>() y1 = Greater(d, limit)
        f = Cast<to=1>(audio) m = Mul(f, gain) y2 = Cast<to=5>(m)
        r = Resize<mode="linear">(frame, "", "", size) y3 = Cast<to=1>(r)
        y4 = com.microsoft.FusedConv<activation="Relu">(image, w)
        y5 = com.microsoft.DynamicQuantizeLSTM<hidden_size=4>(
            steps, wq, rq, "", "", "", "", "", scale, zero, scale, zero)
        v, i = TopK(x, k) e = Add(v, v) y6 = ScatterElements<axis=1>(x, i, e)
        y7 = ScatterND(cache, at, row)
        best = ArgMax<axis=1, keepdims=0>(x) y8 = OneHot(best, depth, values)
        y9 = DFT<axis=1, onesided=1>(signal)
        y10 = Col2Im<strides=[1,2]>(blocks, whole, block)
        y11 = RoiAlign<output_height=3, output_width=3, sampling_ratio=2>(image, boxes, which)
        s = SplitToSequence<axis=1>(x, four) y12 = SequenceAt(s, one)"""
    w, steps = normal(4, 3, 3, 3), (normal(1, 7, 16) * 30).astype(np.int8)
    model = text_model(
        inputs,
        body,
        " ".join(f"y{index}" for index in range(13)),
        opset=18,
        **{"w": w, "w16": w.astype(np.float16), "wq": steps[:, :3], "rq": steps[:, 3:]},
        **{"scale": [0.01], "zero": np.int8([0]), "gain": 0.5, "size": [1, 3, 5, 3], "k": [3]},
        **{"depth": 8, "values": [0.0, 1.0], "whole": [1, 8], "block": [1, 4], "which": [0, 0]},
        **{"four": 4, "one": 1},
    )
    stale = onnx.helper.make_tensor_value_info("y0", onnx.TensorProto.FLOAT16, [1, 255, 4, 4])
    model.graph.output[0].CopyFrom(stale)
    result = verdict(tmp_path, compile_model(model, target), model)
    assert result.passed, result.summary
