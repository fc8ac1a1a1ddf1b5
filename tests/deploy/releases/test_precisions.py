"""A model's life in int8 and in fp16: deployed, retrained, tuned and emulated."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.support.cli import edgeinfer
from tests.support.measured import with_weight
from tests.support.small_classifier import CLASSES, original, samples
from tests.support.sshd import toml_table

pytestmark = pytest.mark.slow


@pytest.fixture(params=["int8", "fp16", "fp16-fast"])
def precision(request, tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(original(), "net.onnx")
    for number in range(CLASSES):
        (tmp_path / "data" / str(number)).mkdir(parents=True)
        np.save(f"data/{number}/all.npy", samples(32)[number::CLASSES])
    calibration = {"calibration": "data"} if request.param == "int8" else {}
    (tmp_path / "edgeinfer.toml").write_text(
        toml_table("models.net", source="net.onnx", precision=request.param, **calibration)
        + toml_table("models.net.parity", data="data")
        + server.settings("board", target="native")
    )
    return request.param


def deployed(*arguments, status=0):
    result = edgeinfer("deploy", *arguments, "--no-bench", "--json", status=status)
    return json.loads(result.stdout)["devices"][0]


def test_deployed_retrained_and_tuned(precision, tmp_path, server):
    if precision == "fp16-fast":
        pytest.skip("needs half arithmetic, and so is tested under emulation")
    first = deployed("board")
    assert (first["outcome"], first["parity"]["precision"]) == ("deployed", precision)
    assert first["parity"]["layers"] and first["price"]["accuracy"]["samples"] == 32
    assert precision in edgeinfer("status", "board", status=0).stdout
    old = shutil.copytree(tmp_path / "build/net/native", tmp_path / "old")

    # Other weights and other ranges, and so other scales and zero points.
    retrained = with_weight(original(), "w1", lambda w: w[::-1] * 3)
    onnx.save(with_weight(retrained, "b4", lambda bias: bias + 5), "net.onnx")
    second = deployed("board")
    files = [entry["build"]["files"] for entry in (first, second)]
    assert second["outcome"] == "deployed" and files[0]["bin/runner"] == files[1]["bin/runner"]

    def answer(bundle, *arguments):
        subprocess.run([bundle / "bin/runner", "--output", "out.bin", *arguments], check=True)
        return (tmp_path / "out.bin").read_bytes()

    current = server.home / "edgeinfer/net/current"
    assert answer(old) != answer(old, "--weights", current / "weights.bin") == answer(current)

    wrong = shutil.copytree(tmp_path / "build/net/native", tmp_path / "wrong")
    shutil.copy(old / "weights.bin", wrong)
    edgeinfer("verify", wrong, "--device", "board", status=1)

    tuned = edgeinfer("tune", "board", "--threads", 1, "--budget", 1, "--json", status=0)
    assert json.loads(tuned.stdout)
    assert deployed("board", "--allow-new-structure")["parity"]["passed"]


def test_emulated(precision):
    if not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-g++")):
        pytest.skip("needs QEMU and a cross compiler")
    entry = deployed("pi-5", "--emulate")
    assert entry["outcome"] == "emulated" and entry["price"]["top1_agreement"] > 0.8
    assert entry["parity"]["precision"] == precision and entry["parity"]["layers"]
    assert precision.removesuffix("-fast") in {
        layer["precision"] for layer in entry["price"]["layers"]
    }
