"""TFLite files that other people trained and converted, against LiteRT."""

import pytest

from tests.models.test_published import data_file
from tests.support.tflite import compile_tflite, parity_of, plan_tflite, problems

QUANTISED = [
    "mobilenet_v1_0.25_128_quant.tflite",
    "tf2_mobilenet_v2_1.0_224_ptq.tflite",
    "yolov8n_full_integer_quant.tflite",
]
HALF_WEIGHTS = ["face_detection_short_range.tflite", "selfie_segmentation.tflite"]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "pi-cm4"])
@pytest.mark.parametrize("name", QUANTISED + HALF_WEIGHTS)
def test_parity_passes(name, target):
    path = data_file(name)
    result = parity_of(compile_tflite(path, target), path)
    assert result.passed, problems(result)


@pytest.mark.parametrize("name", QUANTISED)
def test_no_tensor_between_quantised_layers_is_float(name):
    calls = plan_tflite(data_file(name), "pi-cm4").calls
    assert {tensor.dtype.itemsize for call in calls for tensor, _ in call.writes} == {1}
    layers = [call for call in calls if any("CONV" in each.op_type for each in call.origins)]
    assert {call.precision for call in layers} == {"int8"}
