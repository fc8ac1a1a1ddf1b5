"""Published models with branches and state, unedited, call after call against ONNX Runtime."""

import os
import wave
from itertools import pairwise

import numpy as np
import onnx
import pytest

import edgeinfer
from tests.support.compiled import assert_close, compile_model
from tests.support.published import data_file, downloaded
from tests.support.streams import stream_in_onnxruntime

pytestmark = pytest.mark.slow
TARGETS = ["native", "pi-cm4"]
CACHE = {"present.*": "past_key_values.*"}


def assert_streams_alike(compiled, model, start, calls):
    """Returns the outputs of each call."""
    state = {each.output.name: each.input.name for each in compiled.manifest.state}
    fresh = {name: np.zeros(start(name), np.float32) for name in state.values()}
    with edgeinfer.load(compiled.directory, threads=1) as ours:
        results = [ours(feeds) for feeds in calls]
    expected = stream_in_onnxruntime(model, state, fresh, calls)
    for number, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
        assert list(actual) == list(wanted)
        for name, value in wanted.items():
            assert_close(actual[name], value, f"{name} of call {number}")
    return results


def speech_at(rate):
    with wave.open(str(data_file("speech.wav"))) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
        times = np.arange(0, len(sound), file.getframerate() / rate)
    return np.pad(np.interp(times, np.arange(len(sound)), sound), (rate // 2, 0)).astype(np.float32)


@pytest.mark.parametrize("target", TARGETS)
def test_silero_hears_speech_at_both_of_its_rates(target):
    model = onnx.load(data_file("silero_vad.onnx"))
    shapes = {"input": (1, (288, 576)), "state": (2, 1, 128)}
    compiled = compile_model(model, target, shapes=shapes, state={"stateN": "state"})
    for rate, step in ((16000, 512), (8000, 256)):
        sound, length = speech_at(rate), step * 9 // 8
        starts = range(0, 40 * step, step)
        calls = [{"input": sound[None, at : at + length], "sr": np.array(rate)} for at in starts]
        results = assert_streams_alike(compiled, model, lambda _: (2, 1, 128), calls)
        chances = [each["output"].item() for each in results]
        assert max(chances[:12]) < 0.1 and max(chances) > 0.9


def traffic_over_least(program, taken=lambda call: True):
    """Of the largest step, as a multiple of the weights that it needs and one read of the state."""
    # A step takes only a row or two of an embedding table.
    views = (v for call in program.calls if "gather" not in call.kernel for v in call.views())
    needed = {view.buffer for view in views}
    weights = sum(weight.value.nbytes for weight in program.weights if weight.buffer in needed)
    cache = sum(state.input.nbytes for state in program.state)
    return sum(call.dram_bytes for call in program.calls if taken(call)) / (weights + cache)


@pytest.mark.parametrize(("target", "frames"), [("native", 1500), ("pi-cm4", 12)])
def test_whispers_merged_decoder(target, frames):
    model = onnx.load(downloaded("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"))
    shapes = {
        "input_ids": (1, (1, 4)),
        "encoder_hidden_states": (1, (1, 1500), 384),
        "past_key_values.0.decoder.key": (1, 6, (0, 447), 64),
        "past_key_values.0.encoder.key": (1, 6, (0, 1500), 64),
    }
    compiled = compile_model(model, target, shapes=shapes, state=CACHE)
    hidden = np.random.default_rng(0).standard_normal((1, frames, 384), np.float32)
    texts = [[50258, 50259, 50359, 50363], [440], [1702, 6292], [50258], [50259]]
    calls = [
        {
            "input_ids": np.array([text]),
            "encoder_hidden_states": hidden,
            "use_cache_branch": np.array([text[0] != 50258]),
        }
        for text in texts
    ]
    assert_streams_alike(compiled, model, lambda _: (1, 6, 0, 64), calls)
    assert sum(weight.value.nbytes for weight in compiled.program.weights) < 120e6
    is_cached = lambda call: str(call.taken) == "use_cache_branch"  # noqa: E731
    assert 0.95 < traffic_over_least(compiled.program, is_cached) < 1.15


@pytest.mark.parametrize("target", TARGETS)
def test_whispers_encoder(target):
    model = onnx.load(downloaded("Xenova/whisper-tiny", "onnx/encoder_model.onnx"))
    feeds = {"input_features": np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype("f4")}
    compiled = compile_model(model, target, shapes={"input_features": (1, 80, 3000)})
    assert [call.kernel for call in compiled.program.calls].count("attention") == 4
    assert compiled.program.arena_bytes < 15e6
    assert_streams_alike(compiled, model, None, [feeds])


@pytest.mark.parametrize(("target", "prompt"), [("native", 16), ("pi-cm4", 3)])
def test_smollm2(target, prompt):
    if not (path := os.environ.get("EDGEINFER_TEST_SMOLLM2")):
        pytest.skip(
            "EDGEINFER_TEST_SMOLLM2 should name the model.onnx from: optimum-cli export onnx "
            "-m HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past FOLDER"
        )
    model = onnx.load(path)
    shapes = {
        "input_ids": (1, (1, 16)),
        "attention_mask": (1, (1, 1024)),
        "past_key_values.0.key": (1, 3, (0, 1023), 64),
    }
    compiled = compile_model(model, target, shapes=shapes, state=CACHE)
    tokens, ends = np.random.default_rng(0).integers(100, 9000, (1, 40)), [0, 1, 2, 4]
    calls = [
        {
            "input_ids": tokens[:, start:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
        }
        for start, end in pairwise([0, *(prompt + end for end in ends)])
    ]
    assert_streams_alike(compiled, model, lambda _: (1, 3, 0, 64), calls)
    assert 0.95 < traffic_over_least(compiled.program) < 1.15
