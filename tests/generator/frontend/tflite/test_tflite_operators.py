"""Every TFLite operator gives what LiteRT's interpreter gives for the whole file."""

import numpy as np
import pytest

from edgeinfer.generator.frontend.tflite import readers
from edgeinfer.generator.frontend.tflite.load import load_tflite
from edgeinfer.generator.frontend.tflite.step import OPERATORS
from tests.support.compiled import assert_close
from tests.support.tflite import (
    Net,
    compile_tflite,
    interpreter_of,
    litert_outputs,
    parity_of,
    plan_tflite,
    problems,
)
from tests.support.tflite_nets import NETS, detections, quantised_functions

TARGETS = ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)]


def feeds_for(infos):
    random = np.random.default_rng(1)
    return {
        info.name: (
            random.normal(size=info.shape)
            if info.dtype == "float32"
            else random.integers(0, 256, info.shape)
        ).astype(info.dtype)
        for info in infos
    }


def difference(actual, expected):
    try:
        if expected.dtype in (np.int8, np.uint8):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(actual.astype(int), expected, rtol=0, atol=1)
        else:
            assert_close(actual, expected)
    except AssertionError as error:
        return str(error)
    return None


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NETS)
def test_results_are_litert_s(tmp_path, name, target):
    path, delegate = NETS[name]().save(tmp_path / "net.tflite"), name == "mediapipe"
    compiled = compile_tflite(path, target)
    manifest, interpreter = compiled.manifest, interpreter_of(path, delegate)
    assert [(info.name, info.shape, info.dtype) for info in manifest.inputs] == [
        (each["name"], tuple(each["shape"]), each["dtype"].__name__)
        for each in interpreter.get_input_details()
    ]
    feeds = feeds_for(manifest.inputs)
    actual, expected = compiled.run(feeds, threads=2), litert_outputs(path, feeds, delegate)
    assert list(actual) == list(expected)
    differences = {name: difference(actual[name], expected[name]) for name in expected}
    assert not {name: text for name, text in differences.items() if text}
    result = parity_of(compiled, path)
    assert result.passed, problems(result)
    if delegate:
        assert parity_of(compiled, NETS[name](pool_padding=1).save(path)).passed


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_litert_s_fixed_point_fails_no_right_layer(tmp_path, seed):
    path = quantised_functions(seed).save(tmp_path / "net.tflite")
    result = parity_of(compile_tflite(path), path)
    assert result.passed, problems(result)


def test_every_operator_has_a_case(tmp_path):
    readers.load_all()
    files = (load_tflite(make().save(tmp_path / "net.tflite")) for make in NETS.values())
    covered = {operator.type for file in files for operator in file.operators.values()}
    # Sparse weights are among the tests of loading.
    assert set(OPERATORS) - covered == {"DENSIFY"}


@pytest.mark.parametrize("name", ["int8", "uint8", "dynamic range"])
def test_quantised_layers_get_integer_kernels(tmp_path, name):
    calls = plan_tflite(NETS[name]().save(tmp_path / "net.tflite")).calls
    kinds = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "SOFTMAX")
    for kind in kinds[: 3 if name == "dynamic range" else None]:
        own = [call for call in calls if any(each.op_type == kind for each in call.origins)]
        layers = {each.name for call in own for each in call.origins if each.op_type == kind}
        integer = {each.name for call in own if call.precision == "int8" for each in call.origins}
        assert layers
        assert layers <= integer


def test_rows_after_the_last_detection_are_zero(tmp_path):
    net = Net()
    detections(net, nms_score_threshold=2.8, max_classes_per_detection=2)
    path = net.save(tmp_path / "net.tflite")
    compiled = compile_tflite(path)
    feeds = feeds_for(compiled.manifest.inputs)
    *lists, count = compiled.run(feeds).values()
    *expected, expected_count = litert_outputs(path, feeds).values()
    rows = 2 * int(expected_count[0])
    assert count == expected_count
    assert 0 < rows < 24
    for ours, theirs in zip(lists, expected, strict=True):
        assert_close(ours[:, :rows], theirs[:, :rows])
        assert not ours[:, rows:].any()
    assert parity_of(compiled, path, inputs=feeds).passed
