"""Scheduling for an in-order core changes no bit of a result."""

import pytest

from edgeinfer.profiles import load_profile
from tests.support.compiled import compile_model, random_feeds
from tests.support.convnet import ConvNet

pytestmark = pytest.mark.slow


def network():
    """Tiles of each height and width, over sums that end within a step and span flushes."""
    net = ConvNet()
    outputs = []
    for pixels, depth in ((4, 8), (5, 27), (11, 160), (14, 75)):
        x = net.input(1, depth, 1, pixels)
        outputs += [net.conv(x, channels) for channels in (4, 8, 12, 16, 24, 32, 37)]
    x = net.input(1, 20, 9, 11)
    return net.model(*outputs, net.relu(net.op("Add", net.conv(x, 20, 3), x)))


@pytest.mark.parametrize(
    ("target", "precision", "clang"),
    [
        ("pi-3", "fp32", False),
        ("rk3566", "fp32", False),
        ("rk3566", "fp16", False),
        ("rk3566", "fp16-fast", False),
        ("rk3566", "fp16-fast", True),
    ],
)
def test_the_bits_are_those_of_the_out_of_order_loops(target, precision, clang):
    # The same profile but for the schedule, so that the planner chooses the same algorithms.
    profile, model = load_profile(target), network()
    plain = profile.model_copy(update={"schedule": "out-of-order"})
    scheduled = compile_model(model, profile, precision=precision, clang=clang)
    assert any(name.startswith("EI_SCHEDULE") for name in scheduled.program.config)
    feeds = random_feeds(scheduled.manifest.inputs)
    actual = scheduled.run(feeds)
    for name, expected in compile_model(model, plain, precision=precision).run(feeds).items():
        assert actual[name].tobytes() == expected.tobytes(), name
