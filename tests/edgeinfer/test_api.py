import gc
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import edgeinfer
from edgeinfer._api import Options
from edgeinfer._settings.build_options import BuildOptions
from tests.support.tiny import X, save_tiny

pytestmark = pytest.mark.usefixtures("tiny_project")

BUNDLE = "build/tiny/native"


@pytest.fixture(params=["in this process", "in the runner"])
def each_engine(request, tiny_project):
    if request.param == "in the runner":
        shutil.rmtree(f"{BUNDLE}/lib/python")
    else:
        Path(BUNDLE, "bin/runner").unlink()


def test_build_takes_every_option_and_a_settings_file_elsewhere(tiny_project, monkeypatch):
    assert Options.__annotations__.keys() == BuildOptions.model_fields.keys()
    monkeypatch.chdir("/")
    assert (
        edgeinfer.build("tiny", settings=tiny_project / "edgeinfer.toml") == tiny_project / BUNDLE
    )


def test_each_call_gets_its_own_answer(each_engine):
    with edgeinfer.load(BUNDLE, threads=2) as model:
        assert (model.inputs, model.emulated) == ({"x": ((1, 4), "float32")}, False)
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda n: model({"x": X * np.float64(n)}), range(40)))
    assert [each["y"].tolist() for each in answers] == [[[2 * n, 0, 12 * n, 0]] for n in range(40)]
    with pytest.raises(edgeinfer.UsageError, match="is closed"):
        model(X)


def test_a_wrong_input_is_explained_and_the_model_goes_on(each_engine):
    with edgeinfer.load(BUNDLE) as model:
        for wrong, message in [(X[0], "reshape"), ({"xx": X}, "Did you mean 'x'"), ({}, "a dict")]:
            with pytest.raises(edgeinfer.UsageError, match=message):
                model(wrong)
        assert model([[1, 1, 1, 1]])["y"].tolist() == [[2, 3, 4, 5]]


def test_a_loaded_model_outlives_a_rebuild_with_other_code():
    model = edgeinfer.load(BUNDLE)
    save_tiny("tiny.onnx", (9, 9), width=2)
    edgeinfer.build("tiny")
    assert edgeinfer.load(BUNDLE)([[1, 2]])["y"].tolist() == [[9, 18]]
    assert model(X)["y"].tolist() == [[2, 0, 12, 0]]


def test_a_model_in_the_runner_keeps_its_weights_and_leaves_no_process():
    shutil.rmtree(f"{BUNDLE}/lib/python")
    model = edgeinfer.load(BUNDLE)
    Path(BUNDLE, "weights.bin").unlink()
    assert model(X)["y"].tolist() == [[2, 0, 12, 0]]
    runner = model._engine._runner
    del model
    gc.collect()
    assert runner.returncode is not None


def test_damaged_weights_are_refused_on_loading(each_engine):
    weights = Path(BUNDLE, "weights.bin")
    weights.chmod(0o644)
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(edgeinfer.UsageError, match="refused to run"):
        edgeinfer.load(BUNDLE)


def test_verify_passes_and_fails():
    result = edgeinfer.verify(BUNDLE, {"x": X})
    assert (result.passed, result.max_abs_error, result.median_ms) == (True, 0, None)

    reference = Path(BUNDLE, "reference/model.onnx")
    reference.unlink()
    save_tiny(reference, (2, 3, 5, 5))
    result = edgeinfer.verify(BUNDLE, {"x": X})
    assert (result.passed, result.max_abs_error) == (False, 3)
    assert "'y'" in result.failures[0]


def test_bench():
    result = edgeinfer.bench(BUNDLE, threads=1, runs=5)
    samples = result.details["benchmark"]["samples_ms"]
    assert len(samples) == 5
    assert result.median_ms == np.median(samples)


def test_deploy_builds_for_a_board_and_checks_it_under_emulation():
    (result,) = edgeinfer.deploy_to("pi-cm4", emulate=True, bench=False, report="report")
    assert (result.device, result.model) == ("pi-cm4", "tiny")
    assert result.passed
    assert result.emulated
    assert json.loads(Path("report/report.json").read_text())["devices"] == [result.details]
