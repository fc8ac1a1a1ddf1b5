"""Seeded random graphs, quantised in several ways, pass parity layer by layer."""

from types import SimpleNamespace

import onnx
import pytest

from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.parity import check_parity
from edgeinfer.generator.frontend.importer import import_model
from tests.support.compiled import compile_model
from tests.support.measured import here, make_bundle
from tests.support.random_graphs import random_graph

# Format, activations, weights, per channel; None is what `--precision int8` does.
WAYS = [
    None,
    ("QDQ", "QUInt8", "QInt8", True),
    ("QDQ", "QInt8", "QInt8", False),
    ("QOperator", "QUInt8", "QUInt8", False),
]


def quantised(model, feeds, way, path):
    if way is None:
        graph = import_model(model)
        return quantise_model(model, graph.inputs, graph.outputs, [feeds])
    from onnxruntime import quantization

    form, data, weights, per_channel = way
    samples = iter([feeds])
    quantization.quantize_static(
        onnx.shape_inference.infer_shapes(model),
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[data],
        weight_type=quantization.QuantType[weights],
    )
    return onnx.load(path)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 42))]
)
def test_parity(seed, tmp_path):
    model, feeds = random_graph(seed, steps=30)
    model = quantised(model, feeds, WAYS[seed % len(WAYS)], tmp_path / "model.onnx")
    compiled = compile_model(model)
    assert any(layer.kernel.startswith("int8 ") for layer in compiled.manifest.layers)
    with here(make_bundle(tmp_path / "bundle", compiled, model)) as ready:
        result = check_parity(ready, inputs=feeds)
    problems = [(t.name, t.problem) for layer in result.layers for t in layer.tensors if t.problem]
    assert result.passed and result.layers, problems
