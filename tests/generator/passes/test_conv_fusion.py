"""What is folded or fused into a convolution, and what must not be."""

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError
from tests.support.compiled import assert_matches_onnxruntime, plan_model
from tests.support.convnet import ConvNet


def convolutions(program):
    return [call.operator for call in program.calls if "Conv" in call.op.struct]


def test_a_bottleneck_is_three_layers():
    net = ConvNet()
    x = net.input(1, 8, 9, 9)
    shortcut = net.norm(net.conv(x, 24, 1, 2), epsilon=0.3)
    y = net.relu(net.norm(net.conv(net.relu(net.norm(net.conv(x, 8), epsilon=0.5)), 8, 3, 2)))
    model = net.model(net.relu(net.op("Sum", shortcut, net.norm(net.conv(y, 24)))))
    unit = "Conv+BatchNormalization"
    expected = [f"{unit}+Relu", f"{unit}+Relu", f"{unit}+Sum+Relu+{unit}"]
    assert convolutions(assert_matches_onnxruntime(model).program) == expected


def test_what_another_reader_needs_survives():
    net = ConvNet()
    x = net.input(1, 8, 6, 16)
    also_output, read_twice, doubled, by_column, divisor = (net.conv(x, 16) for _ in range(5))
    model = net.model(
        also_output,
        net.relu(net.norm(also_output)),
        net.op("Mul", net.relu(read_twice), read_twice),
        net.op("Add", doubled, doubled),
        net.op("Mul", by_column, net.constant(np.arange(16))),
        net.op("Div", net.constant(np.zeros((16, 1, 1))), divisor),
    )
    assert convolutions(assert_matches_onnxruntime(model).program) == ["Conv"] * 5


def test_a_constant_may_stand_on_either_side():
    net = ConvNet()
    values = net.constant(np.arange(1, 9).reshape(8, 1, 1))
    y = net.op("Sub", values, net.conv(net.input(1, 8, 3, 3), 8))
    model = net.model(net.op("Sub", net.op("Div", y, values), net.constant(2)))
    assert convolutions(assert_matches_onnxruntime(model).program) == ["Conv+Sub+Div+Sub"]


def test_weights_that_overflow_in_folding_are_refused():
    net = ConvNet()
    huge = net.constant(3e38)
    y = net.op("Mul", net.op("Mul", net.conv(net.input(1, 8, 3, 3), 8), huge), huge)
    with pytest.raises(ModelError, match=r"conv0.*NaN or Inf"):
        plan_model(net.model(y))


def test_narrow_heads_of_one_tensor_share_a_convolution():
    net = ConvNet()
    x = net.input(2, 8, 5, 6)
    heads = [net.conv(x, channels) for channels in (1, 4, 10)]
    model = net.model(*heads[:2], net.conv(heads[2], 10, 3, group=10), net.conv(x, 4, 3))
    assert convolutions(assert_matches_onnxruntime(model).program) == [
        "Conv+Conv+Conv",
        "Conv",
        "Conv",
    ]
