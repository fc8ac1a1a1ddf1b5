"""What the settings, the metadata and the shapes make of a model, before anything is compiled."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import Progress
from edgeinfer.generator.emit.structure import structure_hash
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.tasks.metadata import exported_shapes, onnx_metadata
from edgeinfer.generator.tasks.task import Stated, settle_task
from tests.support.compiled import plan_model
from tests.support.detectors import (
    colour_finder,
    identity_for,
    model_giving,
    settled,
    staged_detector,
    with_metadata,
)
from tests.support.models import make_model

NAMES = {0: "cat", 1: "dog", 2: "hen"}
YOLOV8 = {"rows": (1, 7, 126)}


class Messages(Progress):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += f"note: {text}\n"

    def warn(self, text):
        self.text += f"warning: {text}\n"


def test_an_export_needs_no_settings():
    messages = Messages()
    preprocessing, task = settled(colour_finder(), messages)
    assert preprocessing == Preprocessing(resize="letterbox", filter="plain-bilinear")
    assert (task.name, messages.text) == ("segment", "")
    assert onnx_metadata(colour_finder()).labels == ("red", "green", "blue")


def test_settings_go_first_and_a_table_replaces_the_metadatas_whole():
    preprocessing, task = settled(colour_finder(), task="detect", preprocessing={"colour": "bgr"})
    assert preprocessing == Preprocessing(colour="bgr")
    assert (task.name, set(task.layout.fields)) == ("detect", {"boxes", "scores"})
    assert task.layout.fields["scores"].values == 3


def test_open_sizes_take_the_exported_size():
    model = colour_finder(("batch", 3, "height", "width"))
    assert exported_shapes(model, Messages()) == {"images": (1, 3, 32, 32)}
    assert exported_shapes(colour_finder(), Messages()) == {}


@pytest.mark.parametrize(
    ("outputs", "properties", "expected"),
    [
        ({"y": (1, 3)}, {"task": "classify"}, ("classify", "crop", {"scores": 3})),
        (YOLOV8, {"task": "detect"}, ("detect", "letterbox", {"boxes": 4, "scores": 3})),
        (
            {"y": (1, 378, 8)},
            {},
            ("detect", "letterbox", {"boxes": 4, "objectness": 1, "scores": 3}),
        ),
        (
            {"y": (1, 300, 6)},
            {"task": "detect"},
            ("detect", "letterbox", {"boxes": 4, "classes": 1, "scores": 1}),
        ),
        (
            {"y": (1, 300, 6)},
            {"task": "detect", "head": "RTDETRDecoder"},
            ("detect", "stretch", {"boxes": 4, "classes": 1, "scores": 1}),
        ),
        (
            {"y": (1, 7, 14)},
            {"task": "pose", "kpt_shape": [4, 2], "args": {"nms": True}},
            ("pose", "letterbox", {"boxes": 4, "classes": 1, "keypoints": 8, "scores": 1}),
        ),
    ],
)
def test_each_kind_of_export(outputs, properties, expected):
    preprocessing, task = settled(with_metadata(model_giving(outputs), names=NAMES, **properties))
    sizes = {name: field.values for name, field in task.layout.fields.items()}
    assert (task.name, preprocessing.resize, sizes) == expected


@pytest.mark.parametrize(
    ("outputs", "properties", "message"),
    [
        ({"y": (1, 67, 8, 12)}, {"task": "detect", "names": NAMES}, "warning: .* tensors only"),
        ({"y": (1, 8, 126)}, {"task": "detect", "names": NAMES}, "yolov8 layout with 3 classes"),
        ({"y": (1, 8, 126)}, {"task": "obb", "names": NAMES}, "does not decode the task 'obb'"),
        (YOLOV8, {"task": "detect", "names": "open('x')"}, "ignored: its 'names' cannot"),
        (YOLOV8, {"task": "detect", "names": {5: "a"}}, "ignored: its 'names' cannot"),
    ],
)
def test_metadata_that_does_not_fit_leaves_a_bundle_of_tensors(outputs, properties, message):
    messages = Messages()
    assert settled(with_metadata(model_giving(outputs), **properties), messages)[1] is None
    assert re.search(message, messages.text)


def declared(**keys):
    return {"preprocessing": {}, "decoding": {"boxes": "rows[0:4]", "scores": "rows[4:]"} | keys}


@pytest.mark.parametrize(
    ("outputs", "stated", "message"),
    [
        ({"y": (1, 126, 85)}, {"task": "detect"}, "YOLOX and YOLOv6 share that shape"),
        ({"y": (1, 100, 84)}, {"task": "detect"}, "no layout that edgeinfer knows"),
        (YOLOV8, {"task": "detect", "labels": ("a", "b")}, "yolov8 layout with 2 classes"),
        (YOLOV8, {"task": "segment"}, "where the coefficients are"),
        (YOLOV8, {"task": "pose", "labels": ("a",)}, "multiple of keypoint_values"),
        (YOLOV8, {"task": "classify", "preprocessing": {}}, "does not hold one row"),
        ({"y": (1, 5)}, {"task": "classify"}, "Nothing says how a picture becomes"),
        (YOLOV8, declared(scores="row[4:]"), "no output 'row'.*rows"),
        (YOLOV8, declared(scores="rows[4:9]"), "has 7 numbers to choose from"),
        (YOLOV8, declared(boxes="rows[0:3]"), "must have 4"),
        (YOLOV8, declared(classes="rows[5]"), "scores is .* must have 1"),
        (YOLOV8, declared(strides=[8, 16]), "grids of 120 cells"),
        (YOLOV8 | {"s": (1, 125, 3)}, declared(scores="s"), "each of the 126 candidates"),
        ({"rows": ((1, 7, 126), "uint8")}, declared(), "integers with one scale"),
    ],
)
def test_what_was_asked_for_and_cannot_be_done_is_refused(outputs, stated, message):
    with pytest.raises(UsageError, match=message):
        settled(model_giving(outputs), **stated)


def test_weights_with_another_output_scale_do_not_fit_the_library():
    def hashed(scale):
        model = model_giving({"rows": ((1, 7, 126), "uint8", scale, 0)})
        return structure_hash(plan_model(model), identity_for(model, task="detect"))

    assert hashed(0.5) == hashed(0.5) != hashed(0.25)


def byte_classifier(dtype, encoding=None):
    """Its scores are its 4x4 input's real values."""
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    first, constants = helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT), {}
    if encoding:
        first = helper.make_node("DequantizeLinear", ["x", "scale", "zero"], ["real"])
        constants = {"scale": np.float32(encoding[0]), "zero": np.array(encoding[1], dtype)}
    nodes = [first, helper.make_node("Flatten", ["real"], ["y"])]
    model = make_model(nodes, {"x": (1, 4, 4, 3)}, {"y": (1, 48)}, constants)
    model.graph.input[0].type.tensor_type.elem_type = code
    return model


@pytest.mark.parametrize(
    ("dtype", "encoding", "table", "stored"),
    [
        ("uint8", None, {}, lambda level: level),
        ("int8", (0.02, -14), {}, lambda level: level - 128),
        ("int8", (1 / 255, -128), {"scale": 1 / 255}, lambda level: level - 128),
        (
            "int8",
            (0.017, -14),
            {"mean": [0.485, 0.456, 0.406], "deviation": 0.225},
            lambda level: (level / 255 - (0.485, 0.456, 0.406)) / 0.225 / 0.017 - 14,
        ),
    ],
)
def test_an_8_bit_input_gets_levels_or_quantised_values(dtype, encoding, table, stored, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 3), np.uint8)
    pixels[0, :2] = [[0] * 3, [255] * 3]
    levels = np.vstack([pixels, np.full((2, 4, 3), 114)])
    limits = np.iinfo(dtype)
    expected = np.rint(stored(levels)).clip(limits.min, limits.max)
    table = table | {"resize": "corner-letterbox"}
    with staged_detector(byte_classifier(dtype, encoding), preprocessing=table) as ready:
        manifest, picture = ready.manifest, Image.fromarray(pixels)
        picture.save(tmp_path / "in.bmp")
        ready.runner(["--image", tmp_path / "in.bmp", "--output", tmp_path / "out"], timeout=60)
    scale, zero = encoding or (1, 0)
    real = np.frombuffer((tmp_path / "out").read_bytes()[-48 * 4 :], np.float32)
    np.testing.assert_array_equal(np.rint(real / scale + zero), expected.ravel())
    on_host = preprocess(picture, manifest.preprocessing, manifest.inputs[0])
    np.testing.assert_array_equal(on_host, expected[np.newaxis].astype(dtype), strict=True)
    assert manifest.task == "classify"


@pytest.mark.parametrize(
    ("is_export", "stated"),
    [(True, {}), (True, {"preprocessing": {"resize": "stretch"}}), (False, {"task": "detect"})],
)
def test_a_yolo_gets_fractions_whatever_its_input_was_calibrated_on(is_export, stated):
    model = model_giving(YOLOV8)
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT8
    model.graph.node[0].input[0] = "real"
    model.graph.node.insert(0, helper.make_node("DequantizeLinear", ["images", "s", "z"], ["real"]))
    constants = {"s": np.float32(0.02), "z": np.int8(-14)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    if is_export:
        with_metadata(model, task="detect", names=NAMES)
    gains, offsets = settled(model, **stated)[0].gains_and_offsets()
    assert (offsets[0], offsets[0] + 255 * gains[0]) == pytest.approx((-14, 1 / 0.02 - 14))


def test_arithmetic_that_an_8_bit_input_cannot_hold_is_pointed_out():
    with pytest.raises(UsageError, match="0 to 255 into 0 to 1 in"):
        settled(byte_classifier("uint8"), preprocessing={"scale": 1 / 255})
    messages = Messages()
    settled(byte_classifier("uint8", (1 / 255, 0)), messages, preprocessing={"mean": 0.5})
    assert "much of the picture is lost" in messages.text


def test_a_batch_that_varies_has_no_task():
    model = model_giving(YOLOV8, ("batch", 3, 64, 96))
    model = with_metadata(model, task="detect", names=NAMES)
    graph = import_model(model, shapes={"images": ((1, 4), 3, 64, 96)})
    messages, metadata = Messages(), onnx_metadata(model)
    assert settle_task(graph, Stated(), metadata, messages)[1] is None
    assert "that of 'images' varies" in messages.text
    with pytest.raises(UsageError, match="needs a fixed batch"):
        settle_task(graph, Stated("detect"), metadata, messages)
