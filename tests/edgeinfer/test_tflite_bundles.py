"""A TFLite file through the commands and the Python API."""

import json
import shutil

import numpy as np
import pytest

import edgeinfer as api
from tests.support.cli import edgeinfer
from tests.support.sshd import Sshd, toml_table
from tests.support.tflite import Net, compile_tflite, litert_outputs, parity_of
from tests.support.tflite_nets import small_classifier

PICTURE = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 3), np.uint8)


def expected_scores(path):
    return litert_outputs(path, {"picture": PICTURE})["scores"].astype(int)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    small_classifier().save(folder / "net.tflite")
    edgeinfer("build", "net.tflite", "--target", "native", cwd=folder, status=0)
    return folder / "build" / "net" / "native"


def test_the_bundle_has_the_file_s_interface_and_results(bundle):
    source = bundle.parents[2] / "net.tflite"
    assert (bundle / "reference" / "model.tflite").read_bytes() == source.read_bytes()
    scores = api.load(bundle)({"picture": PICTURE})["scores"]
    assert scores.dtype == np.uint8
    np.testing.assert_allclose(scores, expected_scores(source), atol=1)


def test_verify_names_litert_and_checks_every_layer(bundle):
    result = api.verify(bundle)
    parity = result.details["parity"]
    assert result.passed
    assert parity["reference"].startswith("LiteRT")
    assert all(layer["tensors"] for layer in parity["layers"])


def test_the_float_original_gets_the_real_values_of_a_quantised_input(tmp_path):
    quantised, original = Net(), Net()
    x = quantised.input(1, 500, dtype="int8", steps=(0.02, 30))
    quantised.op("TANH", x, to=((), "int8", (1 / 128, 0)))
    original.op("TANH", original.input(1, 500))
    path = quantised.save(tmp_path / "int8.tflite")
    compiled = compile_tflite(path)
    assert parity_of(compiled, path).passed
    result = api.verify(compiled.directory, float_model=original.save(tmp_path / "float.tflite"))
    # Rounding to steps of 1/128 leaves noise of 0.0023 on a signal of about 0.8.
    assert 48 < result.details["price"]["outputs"][0]["snr_db"] < 53


def test_a_wrong_quantised_layer_fails_alone(tmp_path):
    compiled = compile_tflite(small_classifier().save(tmp_path / "right.tflite"))
    other = small_classifier()
    (weights,) = (each for each in other.graph.tensors if each.name == "pointwise weights")
    other.model.buffers[weights.buffer].data = other.model.buffers[weights.buffer].data[::-1].copy()
    result = parity_of(compiled, other.save(tmp_path / "other.tflite"))
    failed = [t.name for layer in result.layers for t in layer.tensors if not t.passed]
    assert not result.passed
    assert failed == ["features"]


def test_a_float_layer_that_is_one_percent_off_fails(tmp_path):
    def saved(gain):
        net = Net()
        weights = net.random.normal(size=(4, 3, 3, 3)).astype(np.float32)
        x = net.conv(net.input(1, 8, 8, 3), net.constant(weights * gain), net.weights(4))
        net.op("MEAN", net.op("LOGISTIC", x), [1], options="Reducer")
        return net.save(tmp_path / f"{gain}.tflite")

    compiled = compile_tflite(saved(1))
    assert parity_of(compiled, saved(1)).passed
    assert not parity_of(compiled, saved(1.01)).passed


@pytest.mark.slow
def test_the_commands_take_a_tflite_model_to_a_device(tmp_path):
    net = Net()
    x = net.conv(net.input(1, 20, 20, 8, name="x"), net.weights(16, 3, 3, 8), net.weights(16))
    net.conv(net.op("HARD_SWISH", x), net.weights(8, 1, 1, 16), net.weights(8))
    net.save(tmp_path / "net.tflite")
    np.save(tmp_path / "x.npy", net.random.normal(size=(1, 20, 20, 8)).astype(np.float32))
    model = toml_table("models.net", source="net.tflite", precision="fp16")
    with Sshd(tmp_path / "board") as board:
        device = board.settings("board", target="native", models=["net"])
        (tmp_path / "edgeinfer.toml").write_text(f"{model}\n{device}")

        def run(line):
            done = edgeinfer(*line.split(), cwd=tmp_path, status=0)
            return done.stdout + done.stderr

        assert "CONV_2D+HARD_SWISH" in run("inspect net --target native")
        run("deploy board")
        assert "net" in run("status board")
        assert "Against LiteRT" in run("verify build/net/native --device board")
        assert "1x20x20x8" in run("run build/net/native --input x.npy")
        assert "median" in run("bench build/net/native --threads 1 --runs 5")
        run("tune board")


@pytest.mark.slow
def test_retraining_changes_the_weights_alone(bundle, tmp_path):
    retrained = small_classifier(seed=1).save(tmp_path / "net.tflite")
    edgeinfer("build", "net.tflite", "--target", "native", cwd=tmp_path, status=0)
    updated = shutil.copytree(bundle, tmp_path / "updated")
    for name in ("weights.bin", "manifest.json"):
        shutil.copy(tmp_path / "build" / "net" / "native" / name, updated)
    old, new = (json.loads((each / "manifest.json").read_text()) for each in (bundle, updated))
    assert old["structure_hash"] == new["structure_hash"]
    scores = api.load(updated)(PICTURE)["scores"]
    np.testing.assert_allclose(scores, expected_scores(retrained), atol=1)
    assert np.abs(scores - expected_scores(bundle.parents[2] / "net.tflite")).max() > 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input-layout", "nhwc"], "keep the order of axes"),
        (["--precision", "fp16"], "quantised already"),
    ],
)
def test_options_that_do_not_apply_are_refused(tmp_path, flags, cause):
    path = small_classifier().save(tmp_path / "net.tflite")
    assert cause in edgeinfer("inspect", path, "--target", "pi-5", *flags, status=2).stderr
