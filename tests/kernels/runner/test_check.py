"""`runner --check`, on files that `write_check_file` made from outputs with known errors."""

import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper

from edgeinfer.checking.parity import Limits
from edgeinfer.checking.parity.check_file import write_check_file
from edgeinfer.checking.runner import Inference
from tests.support.compiled import compile_model
from tests.support.models import make_model

# Fifty boxes and fifty scores, as a detector concatenates them.
X = np.repeat(np.float32([500, 1]), 50)
PARTS = np.repeat([0, 1], 50)
SPECIAL = np.float32([np.inf, -np.inf, np.nan, 2])
LARGE = np.int64([2**60, 3])
INPUTS = {"x": X, "special": SPECIAL, "large": LARGE}
OUTPUTS = {"y": -X, "same": SPECIAL, "whole": LARGE}


@pytest.fixture(scope="module")
def net():
    nodes = [
        helper.make_node("Neg", ["x"], ["y"]),
        helper.make_node("Identity", ["special"], ["same"]),
        helper.make_node("Identity", ["large"], ["whole"]),
    ]
    shapes = [{name: value.shape for name, value in each.items()} for each in (INPUTS, OUTPUTS)]
    model = make_model(nodes, *shapes, {})
    for declared in (model.graph.input, model.graph.output):
        declared[2].type.tensor_type.elem_type = TensorProto.INT64
    return compile_model(model, "portable")


@pytest.fixture
def store(net, tmp_path):
    def write(precision="fp32", limits=None, **outputs):
        parts = {"y": PARTS, "same": None}
        run = SimpleNamespace(
            inputs=INPUTS, inference=Inference(OUTPUTS | outputs, []), parts=parts
        )
        manifest = net.manifest.model_copy(update={"precision": precision})
        write_check_file(tmp_path / "check.bin", manifest, run, limits or Limits())
        return tmp_path / "check.bin"

    return write


def check(net, path, status, *more):
    done = subprocess.run(net.command("--check", path, *more), capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)["budget_used"]


def off_by(error, at):
    y = -X
    y[at] += error
    return y


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_each_float_has_the_tolerance_of_its_part(net, store, precision):
    assert check(net, store(precision), 0) == 0
    assert check(net, store(precision, y=off_by(0.04, 7)), 0) == pytest.approx(0.8, abs=0.01)
    assert check(net, store(precision, y=off_by(9e-5, 99)), 0) == pytest.approx(0.89, abs=0.01)
    for error, at in ((0.06, 7), (1.1e-4, 99)):
        message = check(net, store(precision, y=off_by(error, at)), 1)
        assert f"'y' differs from the verified one at element {at}:" in message
    assert check(net, store(precision, Limits(tolerance=1e-3), y=off_by(0.06, 7)), 0) < 0.13


@pytest.mark.parametrize("precision", ["fp16", "fp16-fast"])
def test_half_precision_has_a_signal_to_noise_ratio_for_each_part(net, store, precision):
    # One error e among fifty ones has a root mean square of e / 7.07, and 40 dB allows 0.01.
    assert check(net, store(precision, y=off_by(0.06, 99)), 0) == pytest.approx(0.85, abs=0.01)
    assert "root mean square of 0.0113" in check(net, store(precision, y=off_by(0.08, 99)), 1)
    assert check(net, store(precision, y=off_by(4, slice(50))), 0) == pytest.approx(0.81, abs=0.01)
    check(net, store(precision, y=off_by(6, slice(50))), 1)
    check(net, store(precision, Limits(min_snr_db=50), y=off_by(0.06, 99)), 1)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_integers_infinities_and_nans_must_be_equal(net, store, precision):
    message = check(net, store(precision, whole=LARGE + np.int64([1, 0])), 1)
    assert "'whole' differs from the verified one at element 0" in message
    for at, value in ((0, -np.inf), (0, 3e38), (1, np.nan), (2, 0), (3, np.nan), (3, np.inf)):
        same = SPECIAL.copy()
        same[at] = value
        message = check(net, store(precision, same=same), 1)
        assert f"'same' differs from the verified one at element {at}" in message


def test_a_damaged_file_never_passes(net, store):
    path = store()
    whole = path.read_bytes()
    version, rule, last_budget = 24, 28, len(whole) - (8 + LARGE.nbytes) - 8 - 8
    patches = [(version, b"\2"), (rule, b"\2")]
    patches += [(last_budget, np.float64(value).tobytes()) for value in (np.inf, np.nan, -1)]
    patched = [whole[:at] + new + whole[at + len(new) :] for at, new in patches]
    for content in (b"", whole[:-1], whole + b"\0", *patched):
        path.write_bytes(content)
        assert "it is damaged" in check(net, path, 2)
    assert "cannot open" in check(net, path.with_name("absent"), 2)


def test_only_flags_that_bear_on_a_check_go_with_it(net, store):
    assert check(net, store(), 0, "--threads", 3, "--weights", net.directory / "weights.bin") == 0
    assert "give --check or --input, not both" in check(net, store(), 2, "--input=x")
