"""int8 epilogues and chains give the unfused bits, and a dump shows what they do not store."""

from functools import cache

import numpy as np
import pytest

from edgeinfer.checking.parity import check_parity
from edgeinfer.generator.view import Space
from edgeinfer.profiles import load_profile
from tests.support.compiled import compile_model, compile_program, plan_model
from tests.support.measured import here, make_bundle
from tests.support.quantised import QuantisedNet

S8 = np.int8
TARGETS = ["native", "orin-nx"]
TARGETS += [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ("x86-avx512-vnni", "x86-avx512", "x86-avx2", "pi-cm4", "portable")
]
FUSIONS = frozenset({"fuse_integer_epilogue", "depth_first", "match_sign"})
NOT_LOWEST = list(range(-127, 128))


def with_small_cache(target):
    return load_profile(target).model_copy(update={"l2_kib": 8, "l3_kib": 1024, "cores": 1})


def inverted_residual(net, x, channels):
    wide = net.hidden(net.leaky_relu(net.hidden(net.conv(x, channels)), S8))
    wide = net.hidden(net.conv(wide, channels, (3, 3), group=channels, only=NOT_LOWEST))
    narrow = net.hidden(net.conv(net.hidden(net.leaky_relu(wide)), x.data.shape[1]))
    return net.add(x, narrow, clip=(0, 1e3))


@cache
def network():
    net = QuantisedNet()
    hidden = net.hidden
    x = hidden(net.conv(net.input((2, 3, 26, 21)), 24, (3, 3)))
    x = hidden(net.conv(x, 24, (3, 3), (2, 2), group=24, only=NOT_LOWEST, clip=(0, 6)))
    x = inverted_residual(net, hidden(net.conv(x, 7)), 44)
    net.max_pool(hidden(net.conv(x, 40)), (3, 3), (2, 2), (1, 1, 1, 1))
    x = net.input((2, 32, 7, 10), S8)
    for layer in ({"group": 32}, {"zeros": None}, {"kernel": (1, 3), "group": 2}):
        net.add(hidden(net.conv(x, 32, leaky=True, **layer)), x)
    net.conv(x, 87, leaky=True, dtype=S8)
    for layer in ({"group": 32}, {"group": 2}, {}):
        net.add(hidden(net.leaky_relu(hidden(net.conv(x, 32, (3, 3), **layer)))), x)
    net.conv(x, 21, (3, 3), leaky=True)
    net.winograd = [node.name for node in net.nodes if node.op_type == "Conv"][-2:]
    x = net.input((5, 48))
    net.add(x, hidden(net.leaky_relu(hidden(net.dense(x, 48)))))
    return net


def plan(target, **options):
    net, profile = network(), with_small_cache(target)
    calls = [c for c in plan_model(net.model(), profile).calls if c.name in net.winograd]
    choice = {"algorithm": "winograd-4x4", "block": 7, "split": "pixels", "prefetch": 0}
    tuning = {decision.key: choice for call in calls for decision in call.decisions}
    return plan_model(net.model(), profile, tuning=tuning, **options)


def assert_exact(actual, expected):
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values, err_msg=name, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_fused_layers_are_exact_and_a_dump_has_every_tensor(target):
    net, compiled = network(), compile_program(plan(target))
    kernels = [call.kernel for call in compiled.program.calls]
    assert sum("depth first" in kernel for kernel in kernels) == 3
    assert sum("Winograd" in kernel for kernel in kernels) == 2
    assert not any(kernel in ("int8 add", "int8 table", "elementwise") for kernel in kernels)
    for threads in (1, 3):
        assert_exact(compiled.run(net.feeds, threads), net.expected)
        assert_exact(compiled.dump(net.feeds, threads), net.inner)


@pytest.mark.parametrize("target", ["native", pytest.param("pi-5", marks=pytest.mark.slow)])
def test_unfused_layers_give_the_same_bits(target):
    net, compiled = network(), compile_program(plan(target, disabled=FUSIONS))
    assert not any(call.traces for call in compiled.program.calls)
    assert_exact(compiled.run(net.feeds), net.expected)
    assert_exact(compiled.dump(net.feeds), net.inner)


def test_traces_take_no_arena():
    fused, unfused = plan("pi-5"), plan("pi-5", disabled=FUSIONS)
    traced = {view.buffer.space for call in fused.calls for _, view in call.traces}
    assert traced == {Space.TRACE} and fused.arena_bytes < unfused.arena_bytes


@pytest.mark.parametrize("role", ["bias", "table"])
def test_parity_names_the_tensor_of_a_fault_inside_a_chain(role, tmp_path):
    net = QuantisedNet()
    inverted_residual(net, net.input((1, 8, 13, 11)), 44)
    program = plan_model(net.model(), with_small_cache("native"))
    assert [call.kernel[:16] for call in program.calls if call.flops] == ["int8 depth first"]
    middle = [node.name for node in net.nodes if node.op_type == "Conv"][1]
    (weight,) = (each for each in program.weights if each.buffer.name == f"{middle}:{role}")
    weight.value.flat[:] += 3000 if role == "bias" else 2

    with here(make_bundle(tmp_path / "bundle", compile_program(program), net.model())) as ready:
        result = check_parity(ready, inputs=net.feeds)
    failed = [t.name for layer in result.layers for t in layer.tensors if not t.passed]
    assert not result.passed and failed == [list(net.inner)[2 if role == "bias" else 3]]


def test_a_tensor_with_another_reader_is_stored():
    net = QuantisedNet()
    x = net.input((1, 8, 4, 4))
    y = net.hidden(net.conv(x, 8))
    net.add(net.hidden(net.leaky_relu(y)), y)
    kernels = [call.kernel.split()[1] for call in plan_model(net.model()).calls if call.flops]
    assert kernels == ["direct", "table", "add"]


def test_rows_that_no_layer_reads_are_computed_for_parity():
    net = QuantisedNet()
    x = net.hidden(net.conv(net.input((1, 8, 24, 24)), 24))
    net.conv(x, 24, (3, 3), (2, 2), pads=(0, 0, 0, 0), group=24)
    assert_exact(compile_model(net.model(), with_small_cache("native")).dump(net.feeds), net.inner)


@pytest.mark.parametrize(("target", "dtype"), [("pi-5", "int8"), ("x86-avx512-vnni", "uint8")])
def test_inner_tensors_have_the_sign_that_the_target_multiplies(target, dtype):
    net = QuantisedNet()
    x = net.input((1, 16, 4, 4))
    for each in (np.uint8, S8):
        x = net.hidden(net.conv(x, 16, dtype=each))
    net.conv(x, 16)
    *_, first, second, third = (c for c in plan_model(net.model(), target).calls if c.flops)
    assert [call.writes[0][1].dtype.name for call in (first, second, third)] == [
        *(dtype, dtype, "uint8")
    ]
    assert not second.op.weights.packs_inputs and not third.op.weights.packs_inputs
