"""Quantising keeps a model's ranges."""

import numpy as np

from edgeinfer.checking.calibration.quantiser import quantise_model
from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import text_model
from tests.support.compiled import random_feeds


def test_inputs_still_share_their_size():
    body = "masked = Mul(x, mask) y = MatMul(masked, w)"
    model = text_model("float[n,16] x, float[n,1] mask", body, w=np.eye(16))
    shapes = {"x": ((1, 9), 16)}
    graph = import_model(model, shapes=shapes)
    feeds = random_feeds([tensor.info for tensor in graph.inputs])
    quantised = quantise_model(model, graph.inputs, graph.outputs, [feeds])
    inputs = import_model(quantised, shapes=shapes).inputs
    assert [tensor.info.sizes for tensor in inputs] == [("n", "16"), ("n", "1")]
