"""A picture input with ranges keeps a frame's proportions, and its task follows."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

import edgeinfer
from edgeinfer._measure import verify_bundle
from edgeinfer._settings import find_settings
from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo, read_manifest
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import SILENT
from edgeinfer.core.tensor_file import read_tensors
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.tasks.metadata import Metadata
from edgeinfer.generator.tasks.task import Stated, settle_task
from tests.support.batched import text_model
from tests.support.detectors import COLOURS, with_metadata

# A YOLOv8-seg in form. Each 8x8 cell is a box, whose scores are its mean red, green and blue.
COLOUR_FINDER = """
    means = AveragePool<kernel_shape=[8,8], strides=[8,8]>(images)  cells = Shape<start=2>(means)
    height = Gather(cells, zero)  rows = Range(zero, height, one)  row = Unsqueeze(rows, last)
    width = Gather(cells, one)  columns = Range(zero, width, one)
    plane = Concat<axis=0>(ones, cells)  xs = Expand(columns, plane)  ys = Expand(row, plane)
    places = Concat<axis=1>(xs, ys)  at = Cast<to=1>(places)  corners = Mul(at, eight)
    centres = Add(corners, four)  side = Expand(eight, plane)
    all = Concat<axis=1>(centres, side, side, means, side)  output0 = Reshape(all, flat)
    spread = Resize(means, , scales)  both = Min(images, spread)
    brightest = ReduceMax(both, channel)  output1 = Sub(brightest, half)
"""


def colour_finder():
    constants = {"zero": 0, "one": 1, "last": [1], "ones": [1, 1], "channel": [1], "half": 0.5}
    constants |= {"eight": 8.0, "four": 4.0, "flat": [1, 8, -1], "scales": [1.0, 1.0, 8.0, 8.0]}
    model = text_model("float[1,3,h,w] images", COLOUR_FINDER, "output0 output1", **constants)
    return with_metadata(model, task="segment", names=dict(enumerate(COLOURS)))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    onnx.save(colour_finder(), folder / "net.onnx")
    shapes = {"images": "1x3x8..67x8..64"}
    with pytest.warns(UserWarning, match=r"needs 8 \* \(h // 8\) to equal h"):
        return edgeinfer.build(folder / "net.onnx", bundle=folder / "net", shapes=shapes)


def frame_with_a_square(width, height, left, top):
    frame = np.zeros((height, width, 3), np.uint8)
    frame[top : top + 16, left : left + 16, 1] = 255
    return frame


# Each is halved, and so its square fills one cell.
@pytest.mark.parametrize("frame", [(128, 48, 96, 32), (32, 128, 16, 80), (128, 128, 48, 112)])
def test_a_detector_answers_in_the_frames_pixels(bundle, frame):
    pixels, (left, top) = frame_with_a_square(*frame), frame[2:]
    with edgeinfer.load(bundle) as model:
        found = model.predict(pixels, confidence=0.9)
    assert found.labels == ["green"]
    assert found.boxes.tolist() == [[left, top, left + 16, top + 16]]
    assert (found.masks[0] != (pixels[..., 1] > 0)).sum() <= 4


def test_the_report_draws_only_an_input_that_a_picture_leads_to(bundle):
    for sides, captions in [((24, 64), ["24 red"] * 2), ((16, 16), [])]:
        red = np.zeros((1, 3, *sides), np.float32)
        red[:, 0] = 1
        entry = verify_bundle(bundle, find_settings(), inputs={"images": red})
        assert entry.parity.passed and [each.found for each in entry.pictures] == captions


def test_the_device_and_pillow_choose_the_same_input(bundle, tmp_path):
    manifest = read_manifest(bundle)
    assert manifest.preprocessing.multiple == 8
    for size, sides in [((100, 37), (24, 64)), ((30, 200), (64, 16)), ((9, 8), (64, 64))]:
        picture = Image.new("RGB", size, (250, 10, 10))
        picture.save(tmp_path / "frame.bmp")
        command = [bundle / "bin/runner", "--image", "frame.bmp", "--output", "outputs.bin"]
        report = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert (report["sizes"]["h"], report["sizes"]["w"]) == sides
        with edgeinfer.load(bundle) as model:
            expected = model(preprocess(picture, manifest.preprocessing, manifest.inputs[0]))
        actual = read_tensors(tmp_path / "outputs.bin", manifest.outputs)
        for ours, theirs in zip(actual, expected.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


@pytest.mark.parametrize(("size", "width"), [((300, 24), 600), ((3, 90), 16), ((5000, 20), 2048)])
def test_a_line_of_text_keeps_its_height(size, width):
    line = TensorInfo(name="x", shape=(4, 3, 48, 2048), least_shape=(0, 3, 48, 16), dtype="float32")
    assert preprocess(Image.new("RGB", size), Preprocessing(), line).shape == (1, 3, 48, width)


@pytest.mark.parametrize(
    ("axes", "stated", "problem"),
    [
        ("1,3,s,s", {}, "height and width of 'x' are one size"),
        ("1,3,h,w", {"multiple": 100}, "no multiple of 100 in 8..64"),
        ("1,3,h,w", {"resize": "crop", "shorter_side": 70}, "has a range"),
    ],
)
def test_what_cannot_follow_a_frame_is_refused(axes, stated, problem):
    graph = import_model(
        text_model(f"float[{axes}] x", "y = Relu(x)"), shapes={"x": (1, 3, (8, 64), (8, 64))}
    )
    with pytest.raises(UsageError, match=problem):
        settle_task(graph, Stated(preprocessing=Preprocessing(**stated)), Metadata(), SILENT)
