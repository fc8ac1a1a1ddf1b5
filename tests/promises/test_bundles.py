"""The release's bundles, weights and reports serve today's edgeinfer."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import edgeinfer
from tests.promises.classifier import INPUT, LABELS, PRECISIONS, classifier
from tests.support.compiled import check_call

each_precision = pytest.mark.parametrize("precision", PRECISIONS)


def read(path):
    return json.loads(path.read_text())


def logits(project):
    return np.load(project / "outputs.npz")["logits"]


@pytest.fixture
def project(precision, stored, tmp_path):
    return shutil.copytree(stored(precision), tmp_path / "project")


@each_precision
def test_run_and_load_give_what_the_release_did(precision, project, stored, today):
    expected = logits(stored(precision))
    today(project, "run bundle --input image.npy --output today.npz")
    np.testing.assert_array_equal(np.load(project / "today.npz")["logits"], expected)
    with edgeinfer.load(project / "bundle") as model:
        assert (model.name, model.labels) == ("net", LABELS)
        assert model.inputs == {"image": (INPUT.shape, "float32")}
        np.testing.assert_array_equal(model(INPUT)["logits"], expected)


@each_precision
def test_verify_checks_the_layers_and_finds_the_accuracy_loss_that_the_release_did(
    precision, project, today
):
    data = "--data photos" if precision == "int8" else ""
    printed = today(project, f"verify bundle --input image.npy --layers {data} --json").json
    (old,), (new,) = read(project / "verify.json")["devices"], printed["devices"]
    assert new["parity"]["passed"]
    assert new["parity"]["max_abs_error"] == pytest.approx(old["parity"]["max_abs_error"], abs=1e-6)

    def checked(entry):
        return {
            tensor["name"] for layer in entry["parity"]["layers"] for tensor in layer["tensors"]
        }

    assert checked(old) and checked(old) <= checked(new)
    assert (old["price"] is None) == (precision == "fp32")
    for key in ("outputs", "layers") if old["price"] else ():
        before, after = ([each["snr_db"] for each in entry["price"][key]] for entry in (old, new))
        assert before and after == pytest.approx(before, abs=0.01), key


@each_precision
def test_bench_takes_the_release_s_report_as_its_baseline(precision, project, today):
    command = "bench bundle --threads 1 --runs 5 --layers --baseline timed/report.json --json"
    result = today(project, command, statuses=[0, 1])
    (old,), (new,) = read(project / "timed/report.json")["devices"], result.json["devices"]
    assert new["baseline"]["baseline_ms"] == old["latency_ms"]["median"]
    assert result.status == new["baseline"]["regressed"]
    before, after = ([each["name"] for each in e["benchmark"]["layers"]] for e in (old, new))
    assert after == before


@each_precision
def test_the_reference_model_can_be_inspected(precision, project, today):
    table = today(project, "inspect bundle/reference/model.onnx").stdout
    assert "logits: float32 1x8" in table
    assert ("int8 " in table) == (precision == "int8")


def without_new_fields(new, old):
    if isinstance(old, dict):
        return {key: without_new_fields(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [without_new_fields(*pair) for pair in zip(new, old, strict=True)]
    return new


@each_precision
def test_a_rebuild_replaces_the_bundle_and_keeps_its_options_and_the_user_s_files(
    precision, stored, upgraded
):
    before, after = stored(precision), upgraded(precision)
    old, new = (read(project / "bundle/manifest.json") for project in (before, after))
    assert new["build_key"] != old["build_key"]
    kept = json.loads(json.dumps(new).replace(after.name, before.name))
    identity = ("model", "symbol_prefix", "precision", "inputs", "outputs", "labels")
    for key in (*identity, "options", "preprocessing"):
        assert without_new_fields(kept[key], old[key]) == old[key], key
    bundle = after / "bundle"
    present = {str(path.relative_to(bundle)) for path in bundle.rglob("*") if path.is_file()}
    assert present - {*new["files"], "manifest.json"} == {"notes.txt"}


@each_precision
def test_a_rebuilt_library_computes_the_same_with_stored_weights_or_refuses_them(
    precision, stored, upgraded, tmp_path
):
    old, new = stored(precision) / "bundle", upgraded(precision) / "bundle"
    arguments = ["--weights", old / "weights.bin", "--output"]
    check_call([old / "bin/runner", *arguments, tmp_path / "old.bin"])
    rebuilt = subprocess.run(
        [new / "bin/runner", *arguments, tmp_path / "new.bin"], capture_output=True, text=True
    )
    if len({read(bundle / "manifest.json")["structure_hash"] for bundle in (old, new)}) == 2:
        assert rebuilt.returncode == 2 and "structure" in rebuilt.stderr, rebuilt.stderr
        return
    assert rebuilt.returncode == 0, rebuilt.stderr
    expected, actual = (np.fromfile(tmp_path / n, "f4", offset=24) for n in ("old.bin", "new.bin"))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_tensor_names_stay_out_of_the_structure_hash(precision, upgraded, today, tmp_path):
    """weights.bin starts with the hash. The new names sort in another order than the old."""
    original = upgraded(precision)
    project = shutil.copytree(original, tmp_path / "project")
    renamed = classifier(lambda name: f"t{1000 - sum(name.encode())}/{name}")
    onnx.save(renamed, project / "net.onnx")
    today(project, "build --target native --bundle bundle")
    assert read(project / "bundle/manifest.json")["inputs"][0]["name"].endswith("/image")
    before, after = ((each / "bundle/weights.bin").read_bytes() for each in (original, project))
    assert after[:64] == before[:64]
