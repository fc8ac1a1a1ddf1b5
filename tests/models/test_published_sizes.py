"""Published models whose sizes vary, unedited, each from one bundle against ONNX Runtime."""

import json

import numpy as np
import pytest
from PIL import Image

import edgeinfer
from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.manifest import read_manifest
from tests.support.published import data_file, downloaded

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Some sizes in the ranges")]
on_each_target = pytest.mark.parametrize("target", ["native", "pi-cm4"])
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.fixture
def build(target, tmp_path):
    def built(source, **options):
        # Under one name, all share their compiled kernels.
        (tmp_path / "net.onnx").symlink_to(source)
        return edgeinfer.build(tmp_path / "net.onnx", target, bundle=tmp_path / "net", **options)

    return built


def checked_sizes(bundle, inputs=None):
    result = edgeinfer.verify(bundle, inputs)
    assert result.passed, result.failures
    sizes = [tuple(each.values()) for each in result.details["parity"]["sizes_checked"]]
    print(f"{result.max_abs_error:.1e} at {sizes}")
    return sizes


@on_each_target
def test_minilm(build, target):
    source = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    bundle = build(source, shapes={"input_ids": "1x1..256"})
    if target == "native":
        assert {(1,), (256,)} < set(checked_sizes(bundle))
    for length in (1, 7):
        checked_sizes(bundle, {"input_ids": 2000 + np.arange(length)[None]})


@on_each_target
def test_yunet(build, target):
    bundle = build(data_file("yunet_n_dynamic.onnx"), shapes={"input": "1x3x32..640x32..640"})
    if target == "native":
        assert {(32, 32), (640, 640)} < set(checked_sizes(bundle))
    for sides in [(32, 96), (128, 64)]:
        checked_sizes(bundle, {"input": np.random.default_rng(0).uniform(0, 255, (1, 3, *sides))})


@on_each_target
def test_piper(build, target):
    bundle = build(downloaded(*VOICE), shapes={"input": "1x1..256"}, bounds={"/Range": 1024})
    numbers = json.loads(downloaded(VOICE[0], f"{VOICE[1]}.json").read_text())["phoneme_id_map"]
    for text in ["", "hi"] + ["hello from the edge of the network"] * (target == "native"):
        ids = [number for letter in f"^{text}" for number in (*numbers[letter], 0)] + numbers["$"]
        checked_sizes(
            bundle, {"input": [ids], "input_lengths": [len(ids)], "scales": [0.6, 1, 0.8]}
        )


@on_each_target
def test_yolo_with_its_own_suppression(build, target):
    bundle = build(data_file("yolo11n-nms.onnx"))
    manifest, counts = read_manifest(bundle), set()
    photos = sorted(data_file("coco/images/train").iterdir())[: 4 if target == "native" else 1]
    for picture in [Image.new("RGB", (64, 48)), *map(Image.open, photos)]:
        images = preprocess(picture, manifest.preprocessing, manifest.inputs[0])
        checked_sizes(bundle, {"images": images})
        if target == "native":
            with edgeinfer.load(bundle) as model:
                counts.add(len(model.predict(np.asarray(picture.convert("RGB")))))
    assert target != "native" or (0 in counts and len(counts) > 2)
