"""State and branches, call after call, against ONNX Runtime with its outputs fed back."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import edgeinfer
from edgeinfer.checking.parity import check_parity
from edgeinfer.core.errors import InputError, UsageError
from edgeinfer.deploy.benchmark import benchmark
from tests.support.batched import text_model
from tests.support.compiled import assert_close, compile_program, plan_model
from tests.support.measured import here, make_bundle, with_weight
from tests.support.streams import decoder, decoder_feeds, either, stream_in_onnxruntime

SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
# The shape with which each starts.
STATE = {
    "own": (1, 2, 0, 16),
    "other": (1, 2, 5, 16),
    "total": (1, 2, 1, 16),
    "a": (3,),
    "b": (3,),
    "window": (1, 2, 3, 16),
    "latest": (0, 2),
    "turned": (3, 3),
    "rows": (2, 2),
}


@cache
def everything():
    """The decoder, beside state that a careless write in place would spoil."""
    model, options = decoder()
    inner = either(
        "is_positive", "r", "r = Slice(extra, zero, one)", "r = Concat<axis=0>(extra, extra)"
    )
    more = text_model(
        """float[1,2,S,16] x, bool[1] cached, float[E,2] extra, float[B,2] batch,
        float[1,2,1,16] past_total, float[3] past_a, float[3] past_b, float[1,2,3,16] past_window,
        float[L,2] past_latest, float[3,3] past_turned, float[B,2] past_rows""",
        f"""
        sum = ReduceSum(x, two) present_total = Add(past_total, sum)
        change = Sub(present_total, past_total)
        present_a = Identity(past_b) present_b = Add(past_a, steps) a = Identity(past_a)
        longer = Concat<axis=2>(past_window, x) present_window = Slice(longer, back, end, two)
        window = Neg(past_window)
        present_latest = Identity(extra) latest = Identity(past_latest)
        grown = Add(past_turned, steps) present_turned = Transpose(grown) turned = Abs(past_turned)
        present_rows = Add(past_rows, batch) rows = Identity(present_rows)
        all = ReduceSum<keepdims=0>(x) is_positive = Greater(all, nought)
        nested = {either("cached", "q", f"q = {inner}", "q = Identity(batch)")}
        count = Shape(nested) filled = ConstantOfShape(count) doubled = Add(nested, nested)
        tokens = Shape<start=2, end=3>(x) is_one = Equal(tokens, one)
        by_size = {either("is_one", "u", "u = Neg(x)", "u = Slice(x, one, end, two)")}
        """,
        " ".join(f"present_{name}" for name in list(STATE)[2:])
        + " change a window latest turned rows filled doubled by_size",
        zero=[0],
        one=[1],
        two=[2],
        back=[-3],
        end=[99],
        nought=0.0,
        steps=[1.0, 2.0, 4.0],
    ).graph
    model.graph.input.extend(more.input[2:])
    model.graph.node.extend(more.node)
    model.graph.initializer.extend(more.initializer)
    model.graph.output.extend(more.output)
    ranges = {"extra": ((0, 4), 2), "batch": ((1, 3), 2), "past_latest": ((0, 4), 2)}
    return model, options | {"shapes": options["shapes"] | ranges}


@cache
def built(target, flags=()):
    model, options = everything()
    return compile_program(plan_model(model, target, **options), flags=flags)


def call(number, tokens, cached, extra=1, batch=2):
    random = np.random.default_rng(number)
    return decoder_feeds(tokens, cached, number) | {
        "extra": random.normal(size=(extra, 2)).astype(np.float32),
        "batch": random.normal(size=(batch, 2)).astype(np.float32),
    }


def expected(calls):
    start = {f"past_{name}": np.zeros(shape, np.float32) for name, shape in STATE.items()}
    state = {f"present_{name}": f"past_{name}" for name in STATE}
    return stream_in_onnxruntime(everything()[0], state, start, calls)


def assert_same(actual, wanted):
    assert list(actual) == list(wanted)
    for name, value in wanted.items():
        assert_close(actual[name], value, name)


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("native", ()),
        pytest.param("pi-cm4", (), marks=pytest.mark.slow),
        pytest.param("native", SANITIZERS, marks=pytest.mark.slow),
    ],
)
def test_a_stream_and_the_same_again_after_a_reset(target, flags):
    plan = [(3, False, 2), (1, True, 0), (2, True, 4), (2, False, 0), (1, True, 3), (3, True, 1)]
    calls = [call(number, *each) for number, each in enumerate(plan)]
    with edgeinfer.load(built(target, flags).directory, threads=2) as model:
        assert list(model.inputs) == ["x", "context", "cached", "extra", "batch"]
        for _ in range(2):
            for feeds, wanted in zip(calls, expected(calls), strict=True):
                assert_same(model(feeds), wanted)
            model.reset()


def test_a_call_that_is_refused_leaves_the_state_as_it_was():
    calls = [call(0, 3, False), call(1, 3, True), call(2, 3, True)]
    with edgeinfer.load(built("native").directory) as model:
        for feeds, wanted in zip(calls, expected(calls), strict=True):
            assert_same(model(feeds), wanted)
            with pytest.raises(InputError, match=r"B to stay the same|has reached 9"):
                model(call(9, 1, True, batch=3))
        with pytest.raises(InputError, match=r"'past_own' has reached 9, outside .* 0 to 6; reset"):
            model(call(3, 1, True))
        model.reset()
        assert model(call(3, 1, False, batch=3))["rows"].shape == (3, 2)


def test_parity_checks_both_branches_and_both_ends_of_the_cache(tmp_path):
    model = everything()[0]
    with here(make_bundle(tmp_path / "right", built("native"), model)) as staged:
        result = check_parity(staged, layers=True)
        assert check_parity(staged, inputs=call(0, 2, False)).passed
    assert result.passed
    assert {(0, 0), (6, 0), (6, 1)} <= {(at["P"], at["cached"]) for at in result.sizes_checked}
    assert "present_own" in [output.name for output in result.outputs]
    assert any(t.name == "y/z" for layer in result.layers for t in layer.tensors)

    # Only the next call would show this in an output.
    wrong = with_weight(model, "steps", lambda steps: steps * 1.01)
    with here(make_bundle(tmp_path / "wrong", built("native"), wrong)) as staged:
        outputs = check_parity(staged).outputs
    assert [each.name for each in outputs if not each.passed] == ["present_b", "present_turned"]


def test_every_timed_run_has_the_cache_that_was_asked_for(tmp_path):
    with here(make_bundle(tmp_path / "net", built("native"), everything()[0])) as staged:
        shaped = replace(staged, timed_shapes=("x=1x2x1x16", "past_own=1x2x4x16"))
        result = benchmark(shaped, threads=1, runs=20, layers=True)
        with pytest.raises(UsageError, match="axis 2 takes from 0 to 6"):
            benchmark(replace(staged, timed_shapes=("past_own=1x2x7x16",)), threads=1, runs=1)
    assert (result.sizes["S"], result.sizes["P"], result.sizes["cached"]) == (1, 4, 1)
    attention = [layer.flops for layer in result.layers if layer.kernel == "attention"]
    # Two heads of 16, on five keys each time. The other branch does nothing.
    assert attention == [2 * 2 * 5 * 32, 2 * 2 * 5 * 32, 0, 0]


def test_a_shape_from_a_branch_is_checked_even_if_an_inner_branch_never_ran():
    inner = either("second", "r", "r = Neg(four)", "r = Abs(two)")
    outer = either("is_chosen", "q", f"q = {inner}", "q = Neg(two)")
    body = f"is_chosen = Equal(mode, seven) chosen = {outer} y = Add(chosen, four)"
    model = text_model(
        "float[4] four, float[2] two, int32 mode, bool second", body, seven=np.int32(7)
    )
    compiled = compile_program(plan_model(model))
    feeds = {"four": np.ones(4, "f4"), "two": np.ones(2, "f4"), "second": np.array(True)}
    with edgeinfer.load(compiled.directory) as loaded:
        assert loaded(feeds | {"mode": np.int32(7)})["y"].tolist() == [0, 0, 0, 0]
        with pytest.raises(InputError, match=r"'y' \(Add\) needs .* to equal 4"):
            loaded(feeds | {"mode": np.int32(1)})
    # Timing takes the first branch, for which 1 would not do.
    assert compiled.runner()["sizes"] == {"is_chosen": 1, "second": 1}
