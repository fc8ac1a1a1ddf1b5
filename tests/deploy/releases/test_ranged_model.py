"""The life of a model with a range, noise and a size from data, in each precision."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.batched import text_model
from tests.support.cli import edgeinfer
from tests.support.sshd import Sshd, toml_table

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = """a = Conv<pads=[1,1,1,1]>(x, w1)  b = Relu(a)  noise = RandomUniformLike(b)
              c = Add(b, noise)  y = Conv<strides=[2,2]>(c, w2)
              flat = Reshape(y, all)  is_high = Greater(flat, one)  high = Compress(flat, is_high)
              peak = ReduceMax<keepdims=0>(x)  [steps] counted = Range(zero, peak, one)"""
    random = np.random.default_rng(0)
    weights = {
        "w1": random.normal(0, 0.2, (16, 4, 3, 3)),
        "w2": random.normal(0, 0.1, (8, 16, 3, 3)),
    }
    constants = {"all": [-1], "zero": 0.0, "one": 1.0}
    model = text_model("float[1,4,6,width] x", body, "y high counted", **weights, **constants)
    onnx.save(model, "net.onnx")
    Path("data").mkdir()
    for width in (3, 17, 30, 40):
        np.save(f"data/{width}.npy", random.normal(size=(1, 4, 6, width)).astype(np.float32))


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "sshd") as started:
        yield started


def test_in_int8_it_is_deployed_timed_and_tuned(server):
    Path("edgeinfer.toml").write_text(
        toml_table("models.net", source="net.onnx", precision="int8", calibration="data")
        + toml_table("models.net.shapes", x="1x4x6x3..40")
        + toml_table("models.net.bounds", steps=64)
        + toml_table("models.net.parity", data="data")
        + server.settings("board", target="native")
    )
    deployed = edgeinfer("deploy", "board", "--no-bench", "--json", status=0)
    (entry,) = json.loads(deployed.stdout)["devices"]
    assert (entry["outcome"], entry["price"]["samples"]) == ("deployed", 4)
    assert {3, 40} < {sizes["width"] for sizes in entry["parity"]["sizes_checked"]}

    timing = ("--shape", "x=1x4x6x9", "--runs", 3, "--threads", 1, "--layers", "--report", "report")
    timed = edgeinfer("bench", "build/net/native", *timing, "--json", status=0)
    assert json.loads(timed.stdout)["devices"][0]["benchmark"]["sizes"]["width"] == 9
    assert "up to 1×4×6×40" in Path("report/report.html").read_text()
    tuned = edgeinfer("tune", "board", "--threads", 1, "--budget", 1, "--json", status=0)
    assert json.loads(tuned.stdout)


@pytest.mark.parametrize(("precision", "target"), [("fp16", "native"), ("fp16-fast", "pi-5")])
def test_in_half_precision(precision, target):
    options = ("--precision", precision, "--target", target, "--bundle", "net", "--cut-at", "y")
    edgeinfer("build", "net.onnx", "--shape", "x=1x4x6x3..40", *options, status=0)
    (entry,) = json.loads(edgeinfer("verify", "net", "--json", status=0).stdout)["devices"]
    assert entry["parity"]["precision"] == precision
    assert {3, 40} < {sizes["width"] for sizes in entry["parity"]["sizes_checked"]}
