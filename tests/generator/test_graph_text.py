"""A graph's text says what each node computes, on one line."""

import numpy as np

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.graph_text import graph_text
from edgeinfer.generator.passes.fuse_epilogue import fuse_epilogue
from tests.support.batched import text_model


def test_a_small_network():
    body = """[conv] c = Conv(x, w) [relu] features = Relu(c)
              [pool] pooled = GlobalAveragePool(features) [test] y = LessOrEqual(pooled, half)"""
    graph = import_model(text_model("float[1,3,4,4] x", body, w=np.ones((8, 3, 3, 3)), half=0.5))
    fuse_epilogue(graph)
    assert graph_text(graph).splitlines() == [
        "input x: float32 1x3x4x4",
        "features: float32 1x8x2x2 = Conv(activation=Activation(kind=clip, beta=inf), "
        "window=Window(kernel=[3, 3], strides=[1, 1], dilations=[1, 1], pads=[0, 0])) "
        "of x, constant(w: float32 8x3x3x3), none  # conv, relu",
        "pooled: float32 1x8x1x1 = Reduce(kind=mean, axes=[2, 3]) of features  # pool",
        "y: bool 1x8x1x1 = LessOrEqual of pooled, 0.5  # test",
        "output y",
    ]


def test_a_name_cannot_break_its_line():
    model = text_model("float[2] x", "y = Neg(x)")
    model.graph.node[0].name = "two\nlines"
    assert "y: float32 2 = Neg of x  # 'two\\nlines'\n" in graph_text(import_model(model))
