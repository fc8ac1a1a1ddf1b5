"""Published, dynamically quantised models, unedited, layer by layer against ONNX Runtime."""

import numpy as np
import pytest

import edgeinfer
from tests.support.published import downloaded

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Some sizes in the ranges")]


def built(folder, repository, stem, target, **options):
    source = downloaded(repository, f"onnx/{stem}_quantized.onnx")
    # Under one name, all share their compiled kernels.
    (folder / "net.onnx").symlink_to(source)
    bundle = edgeinfer.build(folder / "net.onnx", target, bundle=folder / "net", **options)
    assert (bundle / "weights.bin").stat().st_size < 1.05 * source.stat().st_size
    return bundle


def checked_sizes(bundle, inputs=None):
    result = edgeinfer.verify(bundle, inputs)
    assert result.passed, result.failures
    parity = result.details["parity"]
    tensors = [tensor for layer in parity["layers"] for tensor in layer["tensors"]]
    assert {tensor["steps"] for tensor in tensors} == {None, 0}
    return [tuple(each.values()) for each in parity["sizes_checked"]]


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_minilm(tmp_path, target):
    shapes = {"input_ids": "1x1..256"}
    bundle = built(tmp_path, "Xenova/all-MiniLM-L6-v2", "model", target, shapes=shapes)
    if target == "native":
        assert {(1,), (256,)} < set(checked_sizes(bundle))
    for length in (1, 7):
        checked_sizes(bundle, {"input_ids": 2000 + np.arange(length)[None]})


def test_whispers_encoder(tmp_path):
    options = {"shapes": {"input_features": "1x80x3000"}, "cut_at": ["last_hidden_state"]}
    checked_sizes(built(tmp_path, "Xenova/whisper-tiny", "encoder_model", "native", **options))


@pytest.mark.parametrize(("target", "frames", "past"), [("native", 1500, 447), ("pi-cm4", 12, 9)])
def test_whispers_merged_decoder(tmp_path, target, frames, past):
    shapes = {
        "input_ids": "1x1..4",
        "encoder_hidden_states": (1, frames, 384),
        "past_key_values.0.decoder.key": f"1x6x0..{past}x64",
        "past_key_values.0.encoder.key": (1, 6, frames, 64),
    }
    options = {"shapes": shapes, "cut_at": ["logits"], "state": {"present.*": "past_key_values.*"}}
    bundle = built(tmp_path, "Xenova/whisper-tiny", "decoder_model_merged", target, **options)
    assert len(checked_sizes(bundle)) > 2
