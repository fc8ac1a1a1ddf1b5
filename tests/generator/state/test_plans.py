"""What is planned for state and branches, and what is refused."""

from unittest.mock import Mock

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator.emit.table import layer_table
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.view import Space
from tests.support.batched import text_model
from tests.support.compiled import plan_model
from tests.support.streams import decoder, either, recurrent, weights


def test_both_branches_read_one_copy_of_the_weights():
    model, options = decoder()
    program = plan_model(model, **options)
    assert [weight.value.size for weight in program.weights if weight.value.size > 16] == [256]


def test_a_cache_is_appended_to_and_never_copied():
    model, options = decoder()
    program = plan_model(model, **options)
    reads = [call for call in program.calls for _, v in call.reads if v.buffer.space is Space.STATE]
    assert {call.kernel for call in reads} == {"attention"}
    assert "state   past_own: float32 1x2x(P)x16, from present_own" in layer_table(program)
    assert [tensor.name for tensor in program.outputs] == ["y"]


def test_a_step_with_grouped_heads_moves_its_weights_and_one_cache():
    def repeated(name):
        return f"""
            new_{name} = MatMul(x, w_{name}) split_{name} = Reshape(new_{name}, two_heads)
            present_{name} = Concat<axis=2>(past_{name}, split_{name})
            apart_{name} = Unsqueeze(present_{name}, two) all_{name} = Expand(apart_{name}, groups)
            {name} = Reshape(all_{name}, heads)"""

    model = text_model(
        "float[1,1,512] x, float[1,2,P,64] past_k, float[1,2,P,64] past_v",
        f"""{repeated("k")} {repeated("v")} q = Reshape(x, heads)
        turned = Transpose<perm=[0,1,3,2]>(k) scaled = Mul(turned, scale)
        p = MatMul(q, scaled) s = Softmax(p) y = MatMul(s, v)""",
        "y present_k present_v",
        w_k=weights(512, 128),
        w_v=weights(512, 128, seed=1),
        two=[2],
        two_heads=[1, 2, 1, 64],
        groups=[1, 1, 4, 1, 1],
        heads=[1, 8, -1, 64],
        scale=0.125,
    )
    shapes = {"past_k": (1, 2, (0, 1023), 64)}
    program = plan_model(model, shapes=shapes, state={"present_*": "past_*"})
    least = 4 * (2 * 512 * 128 + 2 * 2 * 1024 * 64)
    assert least <= sum(call.dram_bytes for call in program.calls) <= 1.05 * least
    assert program.arena_bytes < 4096


def test_the_sizes_to_check_suit_the_branch_that_an_input_takes():
    choice = either("is_long", "r", "r = Neg(x)", "r = Add(x, three)")
    body = f"is_short = Equal(mode, two) is_long = Not(is_short) y = {choice}"
    model = text_model("float[1,N] x, int64 mode", body, two=2, three=[[1.0, 2.0, 3.0]])
    table = plan_model(model, shapes={"x": (1, (2, 9))}).sizes
    samples = [tuple(each.values()) for each in table.samples]
    assert samples[:2] == [(9, 1), (3, 0)]
    assert [vars(each) for each in table.steering.values()] == [
        {"input": "mode", "value": 2, "when_equal": 0}
    ]


def test_a_squeeze_of_an_axis_that_varies_is_taken_to_squeeze():
    choice = either("is_one", "r", "r = Squeeze(part, one)", "r = Identity(part)")
    body = f"""part = Slice(x, zero, end, one, four) n = Shape<start=1>(part)
        is_one = Equal(n, one) y = {choice}"""
    model = text_model("float[2,N] x", body, zero=[0], one=[1], four=[4], end=[99])
    program = plan_model(model, shapes={"x": (2, (1, 9))})
    assert program.outputs[0].shape == (2,)
    assert [*program.sizes.samples[0].values()] == [4]


@pytest.mark.parametrize(
    ("otherwise", "message"),
    [
        ("r = Flatten(x)", "one type and number of axes, got float32 2 and float32 2x1"),
        ("r = Cast<to=7>(x)", "got float32 2 and int64 2"),
        ("r = Add(x, three)", r"inside it, 'r' \(Add\)"),
    ],
)
def test_branches_that_cannot_both_be_built_suggest_a_value(otherwise, message):
    body = f"y = {either('flag', 'r', 'r = Neg(x)', otherwise)}"
    with pytest.raises(ModelError, match=f"(?s){message}.*--value flag=VALUE"):
        plan_model(text_model("float[2] x, bool flag", body, three=np.ones(3)))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"nxt": "h"}, "no such output.*next"),
        ({"h": "next"}, "Write OUTPUT=INPUT"),
        ({"next": "g"}, "gives 'next' to 'g', and the model has no such input"),
        ({"n*": "h"}, r"as many \* on one side"),
        ({"next": "h", "y": "h"}, "names 'h' twice"),
        ({"next": "h", "y": "x"}, "takes every output"),
        ({"next": "rate"}, r"cannot keep 'next' \(float32 1x32\) as 'rate' \(int64 scalar\)"),
    ],
)
def test_state_that_is_refused(state, message):
    with pytest.raises(UsageError, match=message):
        plan_model(recurrent(), state=state)


def test_state_that_grows_needs_a_range():
    model = text_model(
        "float[1] x, float[P] past", "all = Concat<axis=0>(past, x) y = Neg(x)", "y all"
    )
    with pytest.raises(UsageError, match="Give an axis that grows a range"):
        plan_model(model, shapes={"past": (0,)}, state={"all": "past"})


def test_a_mask_that_is_read_by_position_must_cover_the_cache():
    body = """all = Concat<axis=0>(past, x) n = Size(all) counted = Range(zero, n, one)
        at = Add(counted, zero) kept = Gather(mask, at) y = Mul(all, kept)"""
    model = text_model("float[S] x, float[T] mask, float[P] past", body, "y all", zero=0, one=1)
    shapes = {"x": ((1, 4),), "mask": ((1, 20),), "past": ((0, 19),)}
    table = plan_model(model, shapes=shapes, state={"all": "past"}).sizes
    assert [each.text for each in table.requirements] == [
        "'kept' (Gather) needs T to be at least P + S"
    ]
    assert [*table.samples[0].values()] == [4, 20, 16]


def test_a_whole_cache_takes_its_sizes_in_a_few_notes():
    inputs = ", ".join(f"float[tokens] past{number}" for number in range(9))
    model = text_model(inputs, "y = Sum(past0, past8)")
    progress = Mock()
    import_model(model, shapes={"past0": ((0, 4),)}, progress=progress)
    notes = [call.args[0] for call in progress.note.call_args_list]
    assert notes[3:] == ["5 more inputs get their sizes likewise"]
