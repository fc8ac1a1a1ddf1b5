"""Runs the commands of examples/README.md."""

import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from skimage import data

from tests.support.compiled import check_call, onnxruntime_outputs, onnxruntime_session
from tests.support.published import data_file, downloaded

EXAMPLES = Path(__file__).parents[2] / "examples"
STRICT = "-Wall -Wextra -Wpedantic -Werror"


def follow_readme(name, tmp_path, prepare=lambda folder: None):
    """The example's folder, and what its last command printed."""
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=lambda *_: ["build"])
    prepare(folder)
    readme = (EXAMPLES / "README.md").read_text()
    commands = re.search(rf"^## {name}:.*?```sh\n(.*?)```", readme, re.DOTALL | re.MULTILINE)[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CFLAGS": STRICT, "CXXFLAGS": STRICT}
    for command in commands.splitlines():
        printed = check_call(["sh", "-c", command], cwd=folder, env=environment)
    return folder, printed


def save_cat(folder):
    Image.fromarray(data.chelsea()).save(folder / "photo.jpg", quality=95)


@pytest.mark.slow
def test_classify_ranks_classes_as_onnxruntime_does_on_pillows_input(tmp_path):
    def prepare(folder):
        save_cat(folder)
        (folder / "labels.txt").write_text("".join(f"class {n}\n" for n in range(1000)))
        with (folder / "edgeinfer.toml").open("a") as settings:
            settings.write(
                'random_weights = true\nlabels = "labels.txt"\nshapes = {input = "1x3x32x32"}\n'
                "preprocessing = {mean = 0.5, deviation = 0.25}\n"
            )

    folder, printed = follow_readme("classify", tmp_path, prepare)

    photo = Image.open(folder / "build/photo.bmp").resize((32, 32), Image.Resampling.BILINEAR)
    x = ((np.asarray(photo) / 255 - 0.5) / 0.25).transpose(2, 0, 1)[None].astype(np.float32)
    model = onnx.load(folder / "build/bundle/reference/model.onnx")
    (scores,) = onnxruntime_outputs(model, {"input": x}).values()
    expected = np.argsort(-scores[0])[:5]
    assert re.findall(r"(\d+) .*%  (.*)", printed) == [(str(n), f"class {n}") for n in expected]


@pytest.mark.slow
def test_classify_with_the_trained_weights_sees_a_cat(tmp_path):
    _, printed = follow_readme("classify", tmp_path, save_cat)
    assert "cat" in printed.splitlines()[0]


def test_cameras_find_the_red_square_and_then_the_blue(tmp_path):
    def boxes(left):
        return [
            f"{camera} {left} {top} {left + 160} {top + 160}"
            for camera, top in (("door", 40), ("yard", 160), ("gate", 280))
        ]

    def lines(printed):
        return re.sub(r": class 0, score 0\.9\d, box", "", printed).splitlines()

    folder, printed = follow_readme("cameras", tmp_path)
    assert lines(printed) == [*boxes(60), "the new weights are in service", *boxes(400)]

    printed = check_call(["build/app/cameras", "build/red.bin", "cameras.cpp"], cwd=folder)
    assert "stay in service: not a weights file" in lines(printed)[3]
    assert lines(printed)[4:] == boxes(60)


@pytest.mark.slow
def test_digits_are_read_from_8_bit_bmps(tmp_path):
    folder, printed = follow_readme("digits", tmp_path)
    assert json.loads(printed)["top_classes"][0]["index"] == 7

    model = onnx.load(folder / "build/bundle/reference/model.onnx")
    for digit in range(10):
        path = folder / f"build/{digit}.bmp"
        picture = Image.open(path)
        assert (picture.mode, picture.width) == ("L", 30)
        x = np.asarray(picture.resize((28, 28), Image.Resampling.BILINEAR), np.float32) / 255
        (expected,) = onnxruntime_outputs(model, {"input": x[None, None]}).values()
        report = check_call([folder / "build/bundle/bin/runner", "--image", path])
        best = json.loads(report)["top_classes"]
        assert best[0]["index"] == digit
        for found in best:
            assert found["probability"] == pytest.approx(expected[0, found["index"]], abs=1e-5)


@pytest.mark.slow
def test_transcribe_gives_onnxruntimes_tokens(tmp_path):
    speech = data_file("speech.wav")
    downloaded("Xenova/whisper-tiny", "vocab.json")
    folder, printed = follow_readme("transcribe", tmp_path, lambda to: shutil.copy(speech, to))

    example = runpy.run_path(str(folder / "transcribe.py"))
    features = example["log_mel"](example["read_wav"](str(speech)))
    encoder = onnxruntime_session(folder / "build/onnx/encoder_model.onnx")
    (hidden,) = encoder.run(["last_hidden_state"], {"input_features": features})
    # With no cache at all: the whole text goes through the first branch each time.
    decoder = onnxruntime_session(folder / "build/onnx/decoder_model_merged.onnx")
    feeds = {each.name: np.zeros((1, 6, 0, 64), np.float32) for each in decoder.get_inputs()}
    feeds |= {"encoder_hidden_states": hidden, "use_cache_branch": np.array([False])}
    tokens = list(example["PROMPT"])
    while tokens[-1] != example["END"]:
        (logits,) = decoder.run(["logits"], feeds | {"input_ids": np.array([tokens])})
        tokens.append(int(logits[0, -1].argmax()))
    assert printed.splitlines()[0] == str(tokens[4:-1])
    assert "set a timer for 10 minutes" in printed
