"""Dynamically quantised layers and 8-bit weights alone, against ONNX Runtime."""

import numpy as np
import pytest

from edgeinfer.checking.reference.oracle import Oracle
from tests.support.batched import run_together, text_model
from tests.support.compiled import assert_close, plan_model
from tests.support.dynamic_layers import (
    byte_weights,
    conv_weights,
    dense_weights,
    dynamic_layers,
    integers,
    scaled_sums,
)
from tests.support.operator_cases import TARGETS_WITH_ARM, case, labelled, normal


def reference(model, feeds):
    """Unlike a plain session, it is exact on CPUs without VNNI too."""
    names = [output.name for output in model.graph.output]
    values = Oracle(model).evaluate(feeds, names)
    return {name: values[name] for name in names}


def kernels(model, target="x86-avx2", **options):
    return [call.kernel.split(",")[0] for call in plan_model(model, target, **options).calls]


def stored_bytes(model, **options):
    return sum(each.value.nbytes for each in plan_model(model, "x86-avx2", **options).weights)


def quantisations():
    body = "q, s, z = DynamicQuantizeLinear(x)"
    # Every value lies half way between two steps, for an odd zero point and for an even one.
    for zero in (100, 101):
        ties = np.append(np.arange(255) + 0.5, [0, 255]) - zero
        yield case(ties.shape, body, "q s z", feeds={"x": ties})
    yield case((50_001,), body, "q s z")
    yield case((3, 70), body, "q s z", feeds={"x": abs(normal(3, 70)) + 1})
    for step in (1, 2):
        part = "p = Slice(x, a, b, a, step) q, s, z = DynamicQuantizeLinear(p)"
        yield case((700, 99), part, "q s z", a=[1], b=[78], step=[step])


def other_spellings():
    weights = dense_weights(24, 20)
    dense = scaled_sums("MatMulInteger")
    for seen in ("q", "z", "sums", "f", "scaled", "both"):
        yield case((5, 24), dense, f"y {seen}", **weights)
    # A scale or a bias for each row is not the layer's own.
    yield case((20, 24), dense, **weights | {"ws": abs(normal(20, 1))})
    yield case((20, 24), dense, **weights | {"b": normal(20, 1)})
    for dtype in (np.uint8, np.int8):
        given = {"dtype": np.dtype(dtype).name, "feeds": {"x": integers(dtype, 5, 24)}}
        body = "sums = MatMulInteger(x, w, z) f = Cast<to=1>(sums) y = Mul(ws, f)"
        yield case((5, 24), body, z=dtype(77), **given, **weights | {"wz": np.int8(0)})
    # A byte of 0 is not the zero point.
    padded = "p = Pad(x, pads) y = ConvInteger(p, w, z, wz)"
    filters = conv_weights(5, 4, 3, 3) | {"z": np.uint8(9), "pads": [0, 0, 1, 1] * 2}
    yield case((1, 4, 5, 5), padded, dtype="uint8", **filters)
    depthwise = scaled_sums("ConvInteger<group=8, pads=[1,1,1,1]>")
    yield case((1, 8, 5, 5), depthwise, **conv_weights(8, 1, 3, 3))
    both = "q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, q, z, z)"
    yield case((2, 9, 9), both)


def embedding(ids):
    body = "table = DequantizeLinear<axis=0>(w, s, z) y = Gather(table, x)"
    weights = {"w": integers(np.int8, 300, 40), "s": abs(normal(300)), "z": integers(np.int8, 300)}
    return case((len(ids),), body, dtype="int64", feeds={"x": ids}, **weights)


@pytest.mark.parametrize(
    "target", [*TARGETS_WITH_ARM, pytest.param("pi-5", marks=pytest.mark.slow)]
)
def test_results_are_those_of_onnxruntime(target):
    exact = labelled([*quantisations(), *dynamic_layers(), *other_spellings(), embedding([7, -1])])
    one, many = byte_weights(1, np.uint8), byte_weights(11, np.uint8)
    one[1]["x"] = many[1]["x"][:1]
    with_nan = normal(200)
    with_nan[3] = np.nan
    spoilt = case((200,), "q, s, z = DynamicQuantizeLinear(x)", "s", feeds={"x": with_nan})
    floats = [one, many, byte_weights(1, np.int8), byte_weights(3, np.int8)]

    *results, lost, scale = run_together(
        [*floats, *exact.values(), embedding([300]), spoilt], target
    )
    for (label, each), actual in zip(exact.items(), results[len(floats) :], strict=True):
        for name, expected in reference(*each).items():
            np.testing.assert_array_equal(actual[name], expected, f"{label}: {name}", strict=True)
    for each, actual in zip(floats, results, strict=False):
        for name, expected in reference(*each).items():
            assert_close(actual[name], expected, name)
    # Threads may leave one row to a GEMM of its own, which then takes another path.
    np.testing.assert_array_equal(results[0]["y"], results[1]["y"][:1])
    assert np.isnan(lost["y"]).all()
    assert np.isnan(scale["s"])


@pytest.mark.parametrize("target", ["x86-avx2", "pi-cm4", "pi-5"])
def test_a_layer_is_one_integer_call_after_its_quantisation(target):
    for model, _ in dynamic_layers():
        first, layer = (each for each in kernels(model, target) if each != "copy")
        assert first == "quantise by range"
        assert layer.startswith(("int8 dense", "int8 direct"))


@pytest.mark.parametrize("target", ["pi-cm4", "pi-5"])
def test_bytes_are_written_with_the_sign_that_the_target_multiplies(target):
    model, _ = next(dynamic_layers())
    quantise, layer = (call.op for call in plan_model(model, target).calls)
    assert quantise.is_signed
    assert not layer.weights.packs_inputs


def test_weights_take_a_byte_each():
    layer, _ = case((4, 512), scaled_sums("MatMulInteger"), **dense_weights(512, 256))
    assert stored_bytes(layer) < 1.05 * 512 * 256
    tied, _ = byte_weights(1, np.uint8, depth=512, count=256)
    assert stored_bytes(tied) < 1.05 * 512 * 256
    assert stored_bytes(tied, disabled=frozenset({"byte_weights"})) > 5 * 512 * 256
    assert stored_bytes(embedding([0])[0]) < 1.2 * 300 * 40


@pytest.mark.parametrize(
    ("otherwise", "outputs", "taken"),
    [("Neg(x)", "y", "c"), ("Mul(x, s)", "y", "1"), ("Neg(x)", "y s", "1")],
)
def test_a_quantisation_that_one_branch_alone_reads_runs_there(otherwise, outputs, taken):
    body = f"""q, s, z = DynamicQuantizeLinear(x)
        y = If<then_branch = a () => (t) {{
                   n = MatMulInteger(q, w, z) f = Cast<to=1>(n) t = Mul(f, s) }},
               else_branch = b () => (e) {{ e = {otherwise} }}>(c)"""
    model = text_model("float[3,8] x, bool c", body, outputs, w=integers(np.int8, 8, 8))
    (call,) = (each for each in plan_model(model).calls if each.kernel == "quantise by range")
    assert str(call.taken) == taken
