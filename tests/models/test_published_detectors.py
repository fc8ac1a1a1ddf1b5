"""Ultralytics' exports with no settings, against what its own 8.4.190 finds in the same photo."""

import numpy as np
import pytest
import skimage.data

import edgeinfer
from tests.models.test_published import data_file

# The best box, and how many pixels ours may be from it. The 8-bit file's boxes come in steps of two
# pixels of this photo, and Ultralytics truncates its input where we round.
ASTRONAUT = {
    "yolo26n.onnx": ([18.3, 11.4, 360.4, 512.0], 1),
    "yolo11n-half.onnx": ([19.0, 11.8, 361.8, 511.4], 1),
    "yolov8n-seg.onnx": ([14.5, 14.9, 362.6, 508.9], 1),
    "yolov8n_full_integer_quant.tflite": ([6.1, 20.4, 365.3, 510.2], 8),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ASTRONAUT)
def test_the_astronaut_is_found(name, tmp_path):
    with edgeinfer.load(edgeinfer.build(data_file(name), bundle=tmp_path / "bundle")) as model:
        found = model.predict(skimage.data.astronaut())
    box, pixels = ASTRONAUT[name]
    assert found.labels[0] == "person"
    np.testing.assert_allclose(found.boxes[0], box, atol=pixels)
