"""The peers' forms of a model compute what it does, and the check of their outputs can fail."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import engines
from benchmarks.cases import Case, prepare
from benchmarks.convert import can_run, convert
from benchmarks.models import find_model
from benchmarks.outputs import check_outputs
from benchmarks.peers import PEERS, Job
from edgeinfer.core.progress import SILENT

SLOW = [
    pytest.param(f"{family}-shaped-128{ending}", marks=pytest.mark.slow)
    for family in ("yolo26n", "yolov8n", "mobilenetv1", "mobilenetv3", "efficientnet", "resnet18")
    for ending in ("", "-int8")
]


def case_of(written, folder, peer):
    if not engines.is_installed(peer):
        pytest.skip(f"{peer} is not installed")
    return prepare(*find_model(str(written)), folder, SILENT)


def problem_of(case, peer, inputs):
    job = Job(convert(case, peer), case.precision, [np.ascontiguousarray(inputs)], threads=1)
    outputs = PEERS[peer].load(importlib.import_module(PEERS[peer].module), job)()
    return check_outputs(case, list(outputs), peer, is_ours=False)[0]


@pytest.mark.parametrize("peer", ["litert", "ncnn"])
@pytest.mark.parametrize("model", ["mobilenetv2-shaped-32-int8", *SLOW])
def test_a_conversion_is_right_on_its_input_and_wrong_on_another(model, peer, tmp_path):
    case = case_of(model, tmp_path, peer)
    (picture,) = case.inputs.values()
    assert problem_of(case, peer, picture) == ""
    assert "wrong output" in problem_of(case, peer, picture[:, ::-1, ::-1] / 4)


@pytest.mark.slow
def test_only_litert_races_a_tflite_file(tmp_path):
    written = convert(case_of("mobilenetv2-shaped-32-int8", tmp_path, "litert"), "litert")
    case = case_of(written, tmp_path, "litert")
    assert (case.precision, [peer for peer in PEERS if can_run(case, peer)]) == ("int8", ["litert"])
    assert case.model_path.read_bytes() == written.read_bytes()


@pytest.mark.parametrize("precision", ["is_half", "is_quantised"])
def test_a_peer_may_be_noisier_than_we_may(tmp_path, precision):
    exact, noise = np.full(100, 10, np.float32), np.resize(np.float32([1, -1]), 100)
    case = Case("m", tmp_path, {}, {"y": exact}, **{precision: True})
    for is_ours, right, wrong in [(True, 0.5, 0.6), (False, 1.7, 1.8)]:
        assert not check_outputs(case, [exact + right * noise], "", is_ours=is_ours)[0]
        assert check_outputs(case, [exact + wrong * noise], "", is_ours=is_ours)[0]


def test_drift_is_allowed_up_to_twice_a_right_engines(tmp_path):
    exact, noise = np.full(100, 10, np.float32), np.resize(np.float32([1, -1]), 100)
    floats = Case("m", tmp_path, {}, {"y": exact})
    by_layer = replace(floats, expected={"y": exact + noise}, is_quantised=True, original=floats)
    throughout = replace(by_layer, is_quantised_throughout=True)
    tflite = replace(floats, is_quantised=True, delegated={"y": exact + noise})

    def passes(case, engine, share):
        return not check_outputs(case, [exact - share * noise], engine, is_ours=False)[0]

    for case, engine in [(throughout, "litert"), (tflite, "litert"), (by_layer, "ncnn")]:
        assert passes(case, engine, 1.9)
        assert not passes(case, engine, 2.1)
    assert not passes(by_layer, "litert", 1.9)
