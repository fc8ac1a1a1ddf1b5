"""A model with state and branches, through the public API at each precision."""

import numpy as np
import onnx
import pytest

import edgeinfer
from edgeinfer._package.request import Bundle
from edgeinfer._package.verification import verify
from edgeinfer._settings import find_settings
from edgeinfer.checking.parity import check_parity
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import SILENT
from tests.support.compiled import compile_model
from tests.support.measured import here, make_bundle
from tests.support.streams import decoder, recurrent, stream_in_onnxruntime

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("target", "precision"), [("native", "fp16"), ("pi-5", "fp16-fast")])
def test_half_precision_in_both_branches(target, precision, tmp_path):
    model, options = decoder()
    compiled = compile_model(model, target, precision=precision, **options)
    halved = {str(call.taken) for call in compiled.program.calls if call.precision == "fp16"}
    assert len(halved) == 2
    with here(make_bundle(tmp_path, compiled, model)) as staged:
        result = check_parity(staged)
    assert result.passed, result.summary


def test_int8_is_calibrated_on_a_stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(recurrent(), "cell.onnx")
    chunks = np.random.default_rng(0).standard_normal((30, 1, 32), np.float32)
    (tmp_path / "chunks").mkdir()
    for number, chunk in enumerate(chunks):
        np.save(f"chunks/{number:02}.npy", chunk)
    options = {"state": {"next": "h"}, "values": {"rate": 16000}, "calibration": "chunks"}
    bundle = edgeinfer.build("cell.onnx", precision="int8", **options)

    manifest = read_manifest(bundle)
    assert (
        sum(layer.precision == "int8" and "dense" in layer.kernel for layer in manifest.layers) == 3
    )
    calls = [{"x": chunk, "rate": np.array(16000)} for chunk in chunks]
    start = {"h": np.zeros((1, 32), np.float32)}
    expected = [y["y"] for y in stream_in_onnxruntime(recurrent(), {"next": "h"}, start, calls)]
    with edgeinfer.load(bundle) as model:
        actual = [model(chunk)["y"] for chunk in chunks]
        model.reset()
        assert model(chunks[0])["y"].tobytes() == actual[0].tobytes()
    # 8 bits leave about 2%. A state that was calibrated as zeros would leave 40%.
    assert np.std(np.subtract(actual, expected)) < 0.05 * np.std(expected)

    result = edgeinfer.verify(bundle, data="chunks")
    assert result.passed
    assert not [note for note in result.details["price"]["notes"] if "could not" in note.lower()]
    assert edgeinfer.bench(bundle, threads=1, runs=10, layers=True).passed
    # It runs the check that a package's installation does.
    verify(Bundle(bundle, manifest), find_settings(), SILENT, tmp_path / "check.bin")
