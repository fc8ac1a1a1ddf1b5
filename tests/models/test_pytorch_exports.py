"""Networks as both of PyTorch's exporters write them."""

import importlib

import numpy as np
import onnx
import pytest

from edgeinfer.checking.parity.compare import compare
from edgeinfer.generator.frontend.load import load_model
from tests.support.compiled import compile_model, onnxruntime_outputs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

NETWORKS = {
    "resnet": (1, 3, 96, 96),
    "mobilenetv3": (1, 3, 96, 96),
    "efficientnet": (1, 3, 96, 96),
    "UNet": (1, 3, 54, 75),
    "YoloV8n": (1, 3, 128, 160),
    "ViT": (1, 3, 96, 96),
}


@pytest.fixture(
    scope="module",
    params=[(name, exporter) for name in NETWORKS for exporter in ("torchscript", "dynamo")],
    ids="-".join,
)
def exported(request, tmp_path_factory):
    torch = pytest.importorskip("torch", reason='needs the "torch" extra')
    pytest.importorskip("onnxscript", reason='needs the "torch" extra')
    networks = importlib.import_module("tests.support.torch_networks")
    name, exporter = request.param
    shape = NETWORKS[name]
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # The old exporter cannot trace it.
    network = networks.enliven(getattr(networks, name)(), shape)
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    torch.onnx.export(
        network,
        (torch.randn(shape),),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamo=exporter == "dynamo",
    )
    return path, shape


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_parity(exported, target):
    path, shape = exported
    inputs = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    expected, other = (onnxruntime_outputs(onnx.load(path), {"input": x})["output"] for x in inputs)
    assert compare("output", other, expected).budget_used > 100, "the input makes no difference"

    actual = compile_model(load_model(path), target).run({"input": inputs[0]}, threads=2)["output"]
    parity = compare("output", actual, expected)
    assert parity.passed, parity.problem
