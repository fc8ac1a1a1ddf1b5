"""--min-output-snr: the search for layers to keep in float, and its record."""

import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from edgeinfer._bundle.key import build_key
from edgeinfer._bundle.request import make_request
from edgeinfer._bundle.source import load_source
from edgeinfer._cli import cli
from edgeinfer._settings import find_settings
from edgeinfer.core.errors import UsageError
from tests.support.batched import text_model
from tests.support.compiled import onnxruntime_outputs

RECORD = Path("tuning/net/float-layers-33db.toml")
SAMPLES = np.random.default_rng(0).normal(size=(6, 1, 8, 6, 6)).astype(np.float32)
SORTING = "r = Reshape(y, rows) v, i = TopK(r, k) d = Flatten(x) z = GatherElements<axis=1>(d, i)"


def save_model(coarse="harmful", ending=""):
    """Two layers have a weight that swamps the others, but the result of one hardly counts."""
    random = np.random.default_rng(1)
    weights = {name: random.normal(size=(8, 8, 1, 1)) / 3 for name in ("first", "harmful", "last")}
    weights["muted"] = random.normal(size=(8, 8, 1, 1)) / 3
    for name, size in ((coarse, 30), ("muted", 300)):
        weights[name][:, 0] = size
    # So that those weights multiply zeros.
    weights["first"][0] = weights["harmful"][0] = 0
    body = f"""
        [first] a = Conv(x, w_first) [harmful] b = Conv(a, w_harmful) [last] c = Conv(b, w_last)
        [muted] m = Conv(a, w_muted) q = Mul(m, little) y = Add(c, q) {ending}
    """
    constants = {f"w_{name}": each for name, each in weights.items()}
    constants |= {"little": 1e-3} | ({"rows": [1, 288], "k": [50]} if ending else {})
    model = text_model("float[1,8,6,6] x", body, "z" if ending else "y", **constants)
    onnx.save(model, "net.onnx")
    return model


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    np.save("data/all.npy", SAMPLES)


def request(limit=33, **options):
    options |= {"precision": "int8", "calibration": "data", "min_output_snr_db": limit}
    return make_request("net.onnx", "native", find_settings(), options)


def recorded(path=RECORD):
    return tomllib.loads(path.read_text())["keep_float"]


def ratio(model, original):
    ours, exact = (
        np.array([onnxruntime_outputs(each, {"x": x})["y"].ravel() for x in SAMPLES])
        for each in (model, original)
    )
    return np.mean(10 * np.log10((exact**2).sum(1) / ((ours - exact) ** 2).sum(1)))


def test_the_layer_whose_noise_reaches_the_outputs_is_kept_and_no_other():
    original = save_model()
    assert ratio(load_source(request(None)).model, original) < 25
    assert ratio(load_source(request()).model, original) >= 33
    assert recorded() == ["harmful"]
    load_source(request(5))
    assert recorded(RECORD.with_name("float-layers-5db.toml")) == []


def test_sorted_outputs_are_judged_by_their_candidates():
    save_model(ending=SORTING)
    load_source(request())
    assert recorded() == ["harmful"]


def test_samples_may_differ_in_size():
    model = save_model()
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    onnx.save(model, "net.onnx")
    np.save("data/short.npy", SAMPLES[0, :, :, :2])
    load_source(request(shapes={"x": "1x8x1..6x6"}))
    assert recorded() == ["harmful"]


def test_later_builds_repeat_the_record_and_say_if_it_falls_short():
    def inspected():
        line = "inspect net.onnx --precision int8 --calibration data --min-output-snr 33"
        return CliRunner().invoke(cli, line.split(), catch_exceptions=False).stderr

    save_model()
    first = inspected()
    assert "Weighing" in first and "named in keep_float" in first and "under the limit" not in first
    save_model(coarse="last")
    second = inspected()
    assert "Weighing" not in second and "under the limit" in second
    key = build_key(request(), ())
    RECORD.write_text('keep_float = ["of another model"]')
    assert build_key(request(), ()) != key
    assert "under the limit" not in inspected() and recorded() == ["last"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("keep_float = [", "Cannot read"),
        ("keep_float = 1", "delete it"),
        ("format_version = 2", "Upgrade"),
    ],
)
def test_a_record_that_cannot_be_read_is_explained(text, words):
    save_model()
    RECORD.parent.mkdir(parents=True)
    RECORD.write_text(text)
    with pytest.raises(UsageError, match=words):
        load_source(request())
