"""Every algorithm, fusion and split of the convolution planner, against ONNX Runtime."""

import numpy as np
import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.pipeline import optimisations
from edgeinfer.profiles import load_profile
from tests.support.compiled import (
    assert_close,
    assert_matches_onnxruntime,
    compile_model,
    onnxruntime_outputs,
    plan_model,
    random_feeds,
)
from tests.support.convnet import ConvNet

TARGETS = [
    "native",
    pytest.param("x86-avx2", marks=pytest.mark.slow),
    "pi-cm4",
    "portable",
    pytest.param("x86-avx512", marks=pytest.mark.slow),
]


def with_tiny_caches(target):
    """So that small tensors are blocked and chained as large ones are."""
    update = {"l1_kib": 2, "l2_kib": 8, "l3_kib": 1024, "cores": 1}
    return load_profile(target).model_copy(update=update)


def odd_windows(seed, count):
    net = ConvNet(seed)
    random = np.random.default_rng(seed)
    outputs = []
    for _ in range(count):
        groups = int(random.choice([1, 1, 1, 2, 3, 8, 19]))
        inputs, channels = (int(random.choice([1, 1, 2, 3, 5, 17])) for _ in "io")
        kernel, strides, dilations = (random.integers(1, top, 2).tolist() for top in (6, 4, 3))
        size = [
            (k - 1) * d + int(random.integers(1, 9)) for k, d in zip(kernel, dilations, strict=True)
        ]
        x = net.input(int(random.integers(1, 3)), groups * inputs, *size)
        pads = random.integers(0, 4, 4).tolist()
        window = {"strides": strides, "dilations": dilations, "pads": pads}
        outputs.append(net.conv(x, groups * channels, kernel, group=groups, **window))
    for channels, kernel, stride, dilation in [
        (3, 2, 2, 1),
        (70, 3, 2, 1),
        (17, 5, 1, 1),
        (9, 3, 3, 2),
    ]:
        window = {
            "strides": [stride] * 2,
            "dilations": [dilation] * 2,
            "pads": [kernel // 2, 0, 0, 1],
        }
        x = net.input(2, channels, 9, 11)
        outputs.append(net.op("MaxPool", x, kernel_shape=[kernel] * 2, **window))
    # Rows longer than a block, as audio has.
    outputs.append(net.conv(net.input(2, 1, 1, 3000), 5, (1, 9), strides=[1, 2]))
    return net.model(*outputs)


def blocks():
    """A stem with its pool, inverted residuals, bottlenecks and the other epilogues."""
    net = ConvNet()
    x = net.relu(net.norm(net.conv(net.input(2, 3, 131, 45), 16, 7, 2)))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    for kernel, stride in [(3, 1), (5, 1), (3, 2)]:
        y = net.relu6(net.conv(net.relu6(net.conv(x, 40)), 40, kernel, stride, group=40))
        x = net.conv(y, 16) if stride == 2 else net.op("Add", x, net.conv(y, 16))
    for stride, projected in [(2, True), (1, False)]:
        y = net.conv(net.relu(net.conv(net.relu(net.conv(x, 20)), 20, 3, stride)), 48)
        x = net.relu(net.op("Add", y, net.conv(x, 48, 1, stride) if projected else x))
    x = net.relu(net.op("Add", net.conv(net.conv(x, 33, 3), 48, 3), x))
    x = net.op("Add", x, net.op("Sigmoid", net.conv(x, 48, 3, group=2)))
    x = net.op("Add", x, net.op("HardSwish", net.conv(x, 48, 3, group=48)))
    x = net.op("Add", net.relu(net.conv(x, 48)), x)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(x, net.op("Gemm", pooled, net.constant(net.random.normal(size=(48, 37)))))


@pytest.mark.parametrize(
    ("seed", "target"),
    [
        (0, "native"),
        (2, "pi-cm4"),
        pytest.param(0, "x86-avx512", marks=pytest.mark.slow),
        pytest.param(1, "x86-avx2", marks=pytest.mark.slow),
        pytest.param(3, "portable", marks=pytest.mark.slow),
    ],
)
def test_any_kernel_stride_padding_dilation_and_groups(seed, target):
    assert_matches_onnxruntime(odd_windows(seed, 40), target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_fused_and_chained_blocks_give_the_same_bits_on_any_threads(target):
    compiled = assert_matches_onnxruntime(blocks(), target=with_tiny_caches(target))
    kernels = [call.kernel for call in compiled.program.calls]
    assert sum(kernel.startswith("depth first") for kernel in kernels) >= 4
    assert any(kernel.startswith("Winograd") for kernel in kernels)
    feeds = random_feeds(compiled.manifest.inputs)
    alone = compiled.dump(feeds)
    for threads in (2, 8, 33):
        for name, values in compiled.dump(feeds, threads).items():
            assert values.tobytes() == alone[name].tobytes(), (name, threads)


@pytest.mark.parametrize("rank", range(1, 5))
def test_every_candidate_is_correct(rank):
    profile = with_tiny_caches("native")
    decisions = [d for call in plan_model(blocks(), profile).calls for d in call.decisions]
    tuning = {d.key: d.candidates[rank % len(d.candidates)] for d in decisions}
    compiled = assert_matches_onnxruntime(blocks(), target=profile, tuning=tuning)
    assert {d.key: d.chosen for call in compiled.program.calls for d in call.decisions} == tuning


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_each_winograd_tile_with_each_split(target):
    net = ConvNet()
    x = net.input(2, 35, 19, 12)
    shapes = [("2x2", 1), ("2x4", 1), ("4x4", 1), ("2x2", 2), ("4x4", 2)]
    ways = [(*shape, split) for shape in shapes for split in ("tiles", "positions")]
    model = net.model(*(net.conv(x, 21, 3, way[1], pads=[1, 0, 2, 1]) for way in ways))
    keys = [d.key for call in plan_model(model, target).calls for d in call.decisions]
    tuning = {
        key: {"algorithm": f"winograd-{tile}", "block": 5, "split": split, "prefetch": 0}
        for key, (tile, _, split) in zip(keys, ways, strict=True)
    }
    assert_matches_onnxruntime(model, target=target, tuning=tuning)


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_stems_of_every_height_and_width(target):
    net = ConvNet()
    stems = [
        net.op("Sigmoid", net.conv(net.input(2, channels, height, width), 35, kernel, **window))
        for channels, height, width, kernel, window in [
            (3, 23, 150, (7, 7), {"strides": [2, 2]}),
            (2, 31, 17, (7, 6), {"strides": [2, 1], "pads": [0, 0, 0, 0]}),
            (4, 26, 33, (7, 5), {"strides": [2, 3], "pads": [2, 4, 3, 0]}),
        ]
    ]
    compiled = assert_matches_onnxruntime(net.model(*stems), target=target)
    assert sum("F(3x1)" in call.kernel for call in compiled.program.calls) == 3


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"algorithm": "winograd-4x4"}, "takes direct"),
        ({"split": "tiles"}, "has split"),
        ({"block": 0}, "out of range"),
        ({"blok": 1}, "must set exactly"),
    ],
)
def test_a_tuning_that_cannot_apply_is_refused(change, complaint):
    net = ConvNet()
    model = net.model(net.conv(net.input(1, 32, 8, 8), 32))
    (decision,) = [d for call in plan_model(model).calls for d in call.decisions]
    with pytest.raises(UsageError, match=complaint):
        plan_model(model, tuning={decision.key: {**decision.chosen, **change}})


def test_every_optimisation_off():
    disabled = frozenset(optimisations())
    compiled = assert_matches_onnxruntime(blocks(), disabled=disabled)
    assert not any(c.kernel.startswith(("Winograd", "depth first")) for c in compiled.program.calls)


def test_channels_last_input():
    model = blocks()
    compiled = compile_model(model, input_layout="nhwc")
    feeds = random_feeds(compiled.manifest.inputs)
    assert feeds["input0"].shape == (2, 131, 45, 3)
    expected = onnxruntime_outputs(model, {"input0": feeds["input0"].transpose(0, 3, 1, 2).copy()})
    for name, values in compiled.run(feeds).items():
        assert_close(values, expected[name], name)


@pytest.mark.slow
def test_kahan_summation_has_a_tenth_of_the_error_of_a_plain_sum():
    random = np.random.default_rng(0)
    weights = random.normal(size=(256, 512, 3, 3)).astype(np.float32)
    x = random.normal(size=(4, 512, 3, 3)).astype(np.float32)
    net = ConvNet()
    model = net.model(net.op("Conv", net.input(*x.shape), net.constant(weights)))
    (actual,) = compile_model(model, accumulate="kahan").run({"input0": x}).values()

    left, right = x.reshape(4, 1, 4608), weights.reshape(1, 256, 4608)
    exact = (left.astype(np.float64) * right).sum(axis=2)
    sequential = np.cumsum(left * right, axis=2, dtype=np.float32)[..., -1]
    kahan, plain = (
        np.sqrt(np.mean((s.reshape(4, 256) - exact) ** 2)) for s in (actual, sequential)
    )
    assert kahan <= plain / 10


def test_caches_and_bandwidth_decide_the_plan():
    net = ConvNet()
    x = net.conv(net.input(1, 64, 56, 56), 64, 3)
    model = net.model(x, net.conv(net.input(1, 512, 7, 7), 512, 3))

    def choices(profile):
        return [d.chosen for call in plan_model(model, profile).calls for d in call.decisions]

    pi = load_profile("pi-cm4")
    assert choices(pi) != choices(load_profile("orin-nx"))
    assert choices(pi) == choices(pi.model_copy(update={"name": "another"}))
    small_image = [
        choices(pi.model_copy(update={"bandwidth_gb_s": bandwidth}))[1]["algorithm"]
        for bandwidth in (0.5, 4.3, 100.0)
    ]
    assert small_image == ["direct", "winograd-2x2", "winograd-4x4"]
