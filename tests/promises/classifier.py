"""The one model of these tests, and a user's project round it."""

import numpy as np
import onnx
from onnx import helper
from PIL import Image

from tests.support.models import make_model

PRECISIONS = ("fp32", "fp16", "int8")
LABELS = ("ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen")
SIDE = 32
IMAGE = np.random.default_rng(0).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
INPUT = (IMAGE.transpose(2, 0, 1)[None] / 255).astype(np.float32)

_SETTINGS = """\
[models.net]
source = "net.onnx"
precision = "{precision}"
labels = "labels.txt"
preprocessing = {{ resize = "stretch", mean = [0.0], deviation = [1.0] }}
"""


def classifier(rename=str):
    """It has each kind of layer that `tune` makes a choice for."""
    random = np.random.default_rng(1)
    shapes = {
        "w1": (32, 3, 7, 7),
        "w2": (32, 32, 3, 3),
        "w3": (96, 32, 1, 1),
        "w4": (96, 1, 3, 3),
        "w5": (32, 96, 1, 1),
        "w6": (len(LABELS), 32),
    }
    weights = {
        rename(name): random.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }

    def node(name, operator, inputs, output, **attributes):
        inputs = list(map(rename, inputs.split()))
        return helper.make_node(operator, inputs, [rename(output)], name, **attributes)

    nodes = [
        node("stem", "Conv", "image w1", "a", pads=[3] * 4, strides=[2, 2]),
        node("stem_relu", "Relu", "a", "b"),
        node("body", "Conv", "b w2", "c", pads=[1] * 4),
        node("shortcut", "Add", "c b", "d"),
        node("expand", "Conv", "d w3", "e"),
        node("depthwise", "Conv", "e w4", "f", pads=[1] * 4, group=96),
        node("project", "Conv", "f w5", "g"),
        node("pool", "GlobalAveragePool", "g", "h"),
        node("flatten", "Flatten", "h", "i"),
        node("head", "Gemm", "i w6", "logits", transB=1),
    ]
    outputs = {rename("logits"): (1, len(LABELS))}
    return make_model(nodes, {rename("image"): INPUT.shape}, outputs, weights)


def write_project(folder, precision):
    """`photos` has a folder for each of two classes."""
    folder.mkdir(parents=True)
    onnx.save(classifier(), folder / "net.onnx")
    (folder / "labels.txt").write_text("\n".join(LABELS))
    np.save(folder / "image.npy", INPUT)
    Image.fromarray(IMAGE).save(folder / "image.bmp")
    for label, picture in zip(LABELS, (IMAGE, 255 - IMAGE), strict=False):
        (folder / "photos" / label).mkdir(parents=True)
        Image.fromarray(picture).save(folder / "photos" / label / "photo.png")
    calibration = 'calibration = "photos"\n' if precision == "int8" else ""
    (folder / "edgeinfer.toml").write_text(_SETTINGS.format(precision=precision) + calibration)
    return folder
