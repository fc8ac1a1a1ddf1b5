"""Seeded random graphs, quantised in several ways, pass parity layer by layer."""

import pytest

from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.parity import check_parity
from edgeinfer.generator.frontend.importer import import_model
from tests.support.compiled import compile_model
from tests.support.measured import here, make_bundle
from tests.support.onnxruntime_quantiser import quantised_by_onnxruntime
from tests.support.random_graphs import random_graph

# Format, activations, weights, per channel; None is what `--precision int8` does.
WAYS = [
    None,
    ("QDQ", "QUInt8", "QInt8", True),
    ("QDQ", "QInt8", "QInt8", False),
    ("QOperator", "QUInt8", "QUInt8", False),
]


def quantised(model, feeds, way):
    if way is None:
        graph = import_model(model)
        return quantise_model(model, graph.inputs, graph.outputs, [feeds])
    return quantised_by_onnxruntime(model, feeds, *way)


# Each way twice on this machine, and once on Arm.
SAMPLE = [(seed, "native" if seed < 9 else "pi-cm4") for seed in range(1, 13)]
SWEEP = [
    pytest.param(seed, "pi-5" if seed < 17 else "native", marks=pytest.mark.slow)
    for seed in range(13, 42)
]


@pytest.mark.parametrize(("seed", "target"), SAMPLE + SWEEP)
def test_parity(seed, target, tmp_path):
    model, feeds = random_graph(seed, steps=30)
    model = quantised(model, feeds, WAYS[seed % len(WAYS)])
    compiled = compile_model(model, target)
    assert any(layer.kernel.startswith("int8 ") for layer in compiled.manifest.layers)
    with here(make_bundle(tmp_path / "bundle", compiled, model)) as ready:
        result = check_parity(ready, inputs=feeds)
    problems = [(t.name, t.problem) for layer in result.layers for t in layer.tensors if t.problem]
    assert result.passed and result.layers, problems
