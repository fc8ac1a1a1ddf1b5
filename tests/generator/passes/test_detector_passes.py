"""The passes that a detector's neck and branching heads gain by."""

from tests.generator.plan.test_convolutions import with_tiny_caches
from tests.support.compiled import assert_matches_onnxruntime, plan_model
from tests.support.convnet import ConvNet


def joined(net, position=0, others=1, mode="nearest", scales=(2, 3)):
    small = net.input(2, 40, 3, 4)
    parts = [net.input(2, 5 + i, 3 * scales[0], 4 * scales[1]) for i in range(others)]
    parts.insert(position, net.op("Resize", small, "", net.constant([1, 1, *scales]), mode=mode))
    whole = net.op("Concat", *parts, axis=1)
    net.channels[whole] = 40 + sum(5 + i for i in range(others))
    return whole


def resized_channels(program):
    return [call.writes[0][0].shape[1] for call in program.calls if call.operator == "Resize"]


def test_upsampled_channels_are_multiplied_before_they_are_resized():
    net = ConvNet()
    first, middle = joined(net), joined(net, position=1, others=2)
    model = net.model(net.relu(net.conv(first, 17)), net.conv(middle, 18), net.conv(middle, 19))
    assert sorted(resized_channels(assert_matches_onnxruntime(model).program)) == [17, 18, 19]


def test_other_readers_of_the_upsampled_tensor_keep_it():
    net = ConvNet()
    also_output, windowed, strided = (joined(net) for _ in range(3))
    model = net.model(
        also_output,
        net.conv(also_output, 17),
        net.conv(windowed, 17),
        net.conv(windowed, 17, 3),
        net.conv(strided, 17, 1, 2),
        net.conv(joined(net, mode="linear"), 17),
    )
    assert resized_channels(plan_model(model)) == [40] * 4


def test_interleaved_branches_run_one_after_the_other():
    net = ConvNet()
    x = net.conv(net.input(1, 16, 8, 8), 16)
    long, short = [net.conv(x, 16)], [net.conv(x, 16)]
    for branch in (long, short, long):
        branch.append(net.conv(branch[-1], 16))
    program = plan_model(net.model(long[-1], short[-1]))
    order = [call.name for call in program.calls if "Conv" in call.op.struct]
    assert order == [x, *short, *long]


def test_branches_keep_their_order_where_results_would_pile_up():
    net = ConvNet()
    x = y = net.conv(net.input(1, 16, 8, 8), 16)
    written = [x]
    for _ in range(4):
        wide = net.conv(x, 64)
        gate = net.conv(y, 64)
        y = net.op("Mul", wide, gate)
        written += [wide, gate]
    program = plan_model(net.model(y))
    assert [call.name for call in program.calls if "Conv" in call.op.struct] == written


def test_plain_convolutions_run_depth_first_only_to_stay_out_of_dram():
    net = ConvNet()
    x = net.conv(net.relu(net.conv(net.input(1, 3, 61, 48), 16, 3, 2)), 16, 3, 2)
    model = net.model(net.conv(net.op("Sigmoid", x), 8))
    roomy = with_tiny_caches("pi-cm4")
    cramped = roomy.model_copy(update={"l3_kib": 28})
    options = {"disabled": frozenset({"winograd"})}
    assert not any("depth first" in c.kernel for c in plan_model(model, roomy, **options).calls)
    program = assert_matches_onnxruntime(model, target=cramped, **options).program
    assert any("depth first" in call.kernel for call in program.calls)
