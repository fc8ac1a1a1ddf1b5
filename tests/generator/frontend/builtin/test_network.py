import re
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

from edgeinfer.core.errors import ModelError
from edgeinfer.networks import Network, RandomWeights, bottleneck, describe, resnet
from tests.support.compiled import onnxruntime_outputs


def test_the_variant_in_the_docs_works(tmp_path, monkeypatch):
    page = (Path(__file__).parents[4] / "docs" / "builtin-models.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page.partition("## Describe")[2], re.DOTALL)[1], {})
    model = onnx.load("se_resnet50.onnx")
    assert sum(node.op_type == "Sigmoid" for node in model.graph.node) == 16
    feeds = {"input": np.ones((1, 3, 224, 224), np.float32)}
    assert 0.1 < onnxruntime_outputs(model, feeds)["logits"].std() < 10


@pytest.mark.parametrize(("on_3x3", "strided"), [(True, "conv2"), (False, "conv1")])
def test_where_a_bottleneck_strides(on_3x3, strided):
    description = partial(resnet, branch=partial(bottleneck, stride_on_3x3=on_3x3), depths=(1, 1))
    model = describe("net", description, (1, 3, 32, 32), RandomWeights())
    with_stride = {
        node.name
        for node in model.graph.node
        if any(each.name == "strides" and each.ints == [2, 2] for each in node.attribute)
    }
    assert with_stride == {"conv1", "maxpool", f"layer2.0.{strided}", "layer2.0.downsample.0"}


def test_outputs_may_be_read_by_layers_be_parts_of_a_split_or_be_named_twice():
    net = Network("net", RandomWeights())
    positive = net.relu(net.input("x", (1, 3)), "relu")
    left, right = net.split(positive, "split", [1, 2])
    square = net.mul(right, right, "square")
    model = net.finish({"a": positive, "b": left, "c": square, "d": square})
    outputs = onnxruntime_outputs(model, {"x": np.float32([[1, -2, 3]])})
    expected = {"a": [1, 0, 3], "b": [1], "c": [0, 9], "d": [0, 9]}
    assert {name: array[0].tolist() for name, array in outputs.items()} == expected


def test_mistakes_name_the_layer():
    net = Network("net", RandomWeights())
    x = net.input("x", (1, 4, 8, 8))
    y = net.conv(x, "conv", 6, 3)
    with pytest.raises(ModelError, match=r"'sum' \(Add\).*\(1, 4, 8, 8\), \(1, 6, 8, 8\)"):
        net.add(x, y, "sum")
    with pytest.raises(ModelError, match="two layers named 'conv'"):
        net.relu(y, "conv")
    with pytest.raises(ModelError, match="'halves' cannot split"):
        net.split(y, "halves", [2, 2])
