"""One bundle takes every size in its range, through each of its interfaces."""

import numpy as np
import onnx
import pytest

import edgeinfer
from edgeinfer._served_model import RunnerEngine
from edgeinfer.core.errors import InputError
from edgeinfer.core.manifest import read_manifest
from tests.support.batched import text_model

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) - 5


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranged")
    body = "dense = MatMul(x, w) y = Mul(dense, scale)"
    model = text_model("float[length,4] x, float[length,1] scale", body, "y", w=WEIGHTS)
    onnx.save(model, folder / "net.onnx")
    return edgeinfer.build(folder / "net.onnx", bundle=folder / "net", shapes={"x": "0..40x4"})


def inputs(length, scales=None):
    x = np.arange(4 * length, dtype=np.float32).reshape(length, 4) - 6
    return {"x": x, "scale": np.full((length if scales is None else scales, 1), 2, np.float32)}


@pytest.fixture(params=["in this process", "in the runner"])
def model(request, bundle):
    with edgeinfer.load(bundle, threads=2) as model:
        if request.param == "in the runner":
            model._engine = RunnerEngine(bundle, read_manifest(bundle), 2)
        yield model


def test_outputs_have_their_true_shapes(model):
    for length in (40, 0, 7, 1):
        given = inputs(length)
        np.testing.assert_array_equal(model(given)["y"], 2 * given["x"] @ WEIGHTS, strict=True)


def test_a_refused_size_leaves_the_model_usable(model):
    with pytest.raises(InputError, match=r"0\.\.40x4.*41x4"):
        model(inputs(41))
    with pytest.raises(InputError, match=r"'scale' has length 4 .* length = 5"):
        model(inputs(5, scales=4))
    assert model(inputs(3))["y"].shape == (3, 3)
