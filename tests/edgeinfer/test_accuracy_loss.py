"""`verify` keeps the distance from the float model apart from parity."""

import json
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from edgeinfer._cli import cli
from edgeinfer.checking.accuracy_loss import measure
from edgeinfer.checking.calibration import quantise_model
from edgeinfer.deploy.device import Device
from edgeinfer.generator.frontend.importer import import_model
from tests.support.compiled import compile_model, onnxruntime_outputs
from tests.support.measured import detector, make_bundle, parse, with_weight
from tests.support.small_classifier import CLASSES, int8_bundle, original, qdq, qlinear, samples

LABELS = ("red fox", "<b>", "blue", "dark")
FOLDERS = ("Red_fox", "<b>", "2", "dark")
IMAGES = samples(24, seed=1)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    int8_bundle(tmp_path / "ours", labels=LABELS)
    for number, image in enumerate(IMAGES):
        folder = Path("data", FOLDERS[number % CLASSES])
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{number}.npy", image)


def edgeinfer(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def loss_of(line, status=0):
    return json.loads(edgeinfer(f"verify {line} --json", status).stdout)["devices"][0]["price"]


def logits(model):
    return np.vstack([onnxruntime_outputs(model, {"image": x})["logits"] for x in IMAGES])


def test_the_figures_are_those_of_onnx_runtime_on_the_two_models(monkeypatch):
    # With another bias the two models disagree now and then.
    other = with_weight(original(), "b4", lambda bias: bias + np.float32([0.9, 0, 0, -0.5]))
    onnx.save(other, "other.onnx")
    monkeypatch.setattr(measure, "_TRIP_BYTES", 8000)
    loss = loss_of("ours --data data --float-model other.onnx")
    ours, theirs = logits(qdq()), logits(other)
    ratios = 10 * np.log10((theirs**2).sum(1) / ((ours - theirs) ** 2).sum(1))
    truth = np.arange(len(IMAGES)) % CLASSES
    assert loss["samples"] == len(IMAGES)
    assert loss["outputs"][0]["snr_db"] == pytest.approx(ratios.mean(), abs=0.1)
    assert 0 < loss["top1_agreement"] == np.mean(ours.argmax(1) == theirs.argmax(1)) < 1
    for key, scores in (("device", ours), ("float_model", theirs)):
        right = scores.argmax(1) == truth
        assert loss["accuracy"][key] == right.mean()
        recalls = right.reshape(-1, CLASSES).mean(0).tolist()
        assert [each[key] for each in loss["classes"]] == recalls


@pytest.mark.parametrize("form", [qdq, pytest.param(qlinear, marks=pytest.mark.slow)])
def test_the_layer_that_adds_the_noise_is_named_and_not_its_heirs(tmp_path, form):
    int8_bundle(tmp_path / "form", form, labels=LABELS)
    loss = loss_of("form --data data")
    worst, second = loss["costliest"][:2]
    assert loss["keep_float"][0] == "coarse_node"
    assert worst["own_snr_db"] < second["own_snr_db"] - 10
    (heir,) = (layer for layer in loss["layers"] if layer["name"].startswith("third_node"))
    assert heir["snr_db"] < heir["own_snr_db"] - 10
    # Its weights are to blame. In the pool it is rounding, which its readers ask for.
    assert "third_node" not in worst["keep_float"]
    blamed = [layer["keep_float"] for layer in loss["layers"]]
    assert ["pooled_node", "flat_node", "logits_node"] in blamed
    assert set(loss["keep_float"]) <= {node.name for node in original().graph.node}


def test_a_range_that_ends_where_an_activation_is_flat_is_no_noise(tmp_path):
    model = parse(
        """net (float[1, 8, 9, 9] x) => (float[1, 8, 9, 9] y) {
            a = Conv(x, w, low) gate = Sigmoid(a) b = Mul(a, gate) y = Conv(b, w) }""",
        w=np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1),
        low=np.float32([-90, 3] * 4),
    )
    graph, x = import_model(model), np.random.default_rng(0).normal(size=(1, 8, 9, 9)).astype("f")
    np.save("x.npy", x)
    quantised = quantise_model(model, graph.inputs, graph.outputs, [{"x": x}])
    options = {"calibration": "data", "calibration_method": "mse"}
    make_bundle(tmp_path / "silu", compile_model(quantised), quantised, options=options)
    onnx.save(model, "silu/reference/float.onnx")
    layers = loss_of("silu --input x.npy")["layers"]
    assert "a_node" in [layer["name"] for layer in layers]
    assert min(layer["own_snr_db"] for layer in layers) > 35


def test_the_terminal_and_the_page_keep_the_two_questions_apart(tmp_path):
    shown = edgeinfer("verify ours --data data --layers --report out").stdout
    parity, loss = shown.split("Accuracy loss: how far")
    assert "int8" in parity and "Parity passed" in parity and "dB" not in parity
    assert "top-1 agreement" in loss and "red fox" in loss
    pasted = tomllib.loads(loss.split("reaches the outputs, set\n")[1].splitlines()[0])
    ratio = float(loss.split("int8: signal to noise ")[1].split()[0])
    assert pasted["min_output_snr_db"] == pytest.approx(ratio + 3, abs=0.6)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<h1>Passed</h1>" in page and "Noise by layer" in page and "1 &lt;b&gt;" in page


def test_many_samples_take_no_more_trips_than_a_few(monkeypatch):
    started = []
    start = Device.start
    monkeypatch.setattr(Device, "start", lambda *args: started.append(1) or start(*args))
    loss_of("ours --data data/dark")
    few = len(started)
    loss_of("ours --data data")
    assert len(started) == 2 * few


def test_a_model_that_came_quantised_needs_its_original_named(tmp_path):
    int8_bundle(tmp_path / "theirs", with_float=False, labels=LABELS)
    assert "Accuracy loss of int8: unknown" in edgeinfer("verify theirs").stdout
    loss = loss_of("theirs --data data")
    assert loss["float_model"] is loss["accuracy"]["float_model"] is None
    assert loss["accuracy"]["samples"] == len(IMAGES) and "--float-model" in loss["notes"][0]
    onnx.save(original(), "float.onnx")
    (tmp_path / "edgeinfer.toml").write_text(
        '[models.net]\nsource = "n"\nparity = { data = "data", float_model = "float.onnx" }\n'
    )
    assert loss_of("theirs")["keep_float"][0] == "coarse_node"
    assert 'set\nkeep_float = ["coarse_node"' in edgeinfer("verify theirs").stdout


def test_trouble_with_the_accuracy_loss_never_fails_parity():
    Path("data/dark/3.npy").write_text("not an array")
    loss = loss_of("ours --data data")
    assert loss["samples"] == len(IMAGES) - 1 and "1 of 24 files" in loss["notes"][0]
    Path("ours/reference/float.onnx").write_text("damaged")
    assert "could not be measured" in loss_of("ours")["notes"][0]


def test_names_in_latin_1_are_spelt_out_in_the_reports():
    Path("data").rename("donn\udce9es")
    Path("donn\udce9es/dark/3.npy").rename("donn\udce9es/dark/\udce0.npy")
    Path("donn\udce9es/dark/caf\udce9.npy").write_text("not an array")
    printed = loss_of("ours --data donn\udce9es --report out")
    assert printed == json.loads(Path("out/report.json").read_text())["devices"][0]["price"]
    assert (printed["data"], printed["samples"]) == (r"donn\xe9es", len(IMAGES))
    assert r"caf\xe9.npy" in printed["notes"][0]
    assert r"caf\xe9.npy" in Path("out/report.html").read_text()


def test_mistakes_are_refused_before_any_work(tmp_path):
    onnx.save(detector(), "detector.onnx")
    assert "quantised from" in edgeinfer("verify ours --float-model detector.onnx", 2).stderr
    assert "does not exist" in edgeinfer("verify ours --data nowhere", 2).stderr
    Path("data/dark").rename("data/drak")
    said = edgeinfer("verify ours --data data", 2).stderr
    assert "Did you mean 'dark'?" in said and "Checking" not in said
    Path("wrong").mkdir()
    np.save("wrong/0.npy", np.zeros(3))
    assert "shape 3" in edgeinfer("verify ours --data wrong", 2).stderr


def test_folders_that_name_no_class_and_fp32(tmp_path):
    make_bundle(tmp_path / "float", original, labels=LABELS)
    assert loss_of("float") is None
    summary = edgeinfer("verify float --data data").stdout.splitlines()[-1]
    assert summary.startswith("On your data: ") and summary.endswith(" in ONNX Runtime.")
    Path("days").mkdir()
    Path("data/dark").rename("days/monday")
    loss = loss_of("float --data days")
    assert (loss["top1_agreement"], loss["accuracy"], loss["costliest"]) == (1, None, [])
    assert "names a class" in loss["notes"][0]
