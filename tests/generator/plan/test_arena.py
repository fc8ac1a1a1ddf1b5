import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import FLOAT, Origin, Tensor
from edgeinfer.generator.plan.arena import check_overlap, plan_arena
from edgeinfer.generator.program import Call, Parameters
from edgeinfer.generator.view import Buffer, Space, View


def view(floats):
    return View(Buffer("tensor", Space.ARENA, 4 * floats), FLOAT, (floats,), (1,))


def call(reads, written, in_place=None):
    def named(views):
        return [(Tensor("tensor", view.shape), view) for view in views]

    pair = (in_place, written) if in_place else None
    origins = (Origin("node", "Add"),)
    return Call(origins, Parameters(), "", named(reads), named([written]), in_place=pair)


def test_a_line_of_layers_takes_two_buffers():
    a, b, c, d = (view(256) for _ in range(4))
    assert plan_arena([call([], a), call([a], b), call([b], c), call([c], d)], 64) == 2048


@pytest.mark.parametrize(
    ("read_twice", "read_later", "size"),
    [(False, False, 1024), (True, False, 2048), (False, True, 2048)],
)
def test_a_result_replaces_its_residual_only_if_nothing_else_needs_that(
    read_twice, read_later, size
):
    a, b = view(256), view(256)
    calls = [call([], a), call([a, a] if read_twice else [a], b, in_place=a)]
    assert plan_arena(calls + [call([a], b)] * read_later, 64) == size


def test_the_overlap_check_sees_an_overlap():
    a, b = view(256), view(256)
    b.buffer.offset = 1020
    with pytest.raises(AssertionError, match="overlaps"):
        check_overlap([call([], a), call([a], b)])


def test_an_absurd_arena_is_refused():
    with pytest.raises(ModelError, match="over the limit of 8"):
        plan_arena([call([], view(1 << 35))], 64)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 200), st.lists(st.integers(0, 30), max_size=3)), max_size=30)
)
def test_each_layer_finds_its_inputs_as_they_were_written(layers):
    views, calls = [], []
    for floats, sources in layers:
        reads = [views[source % len(views)] for source in sources if views]
        views.append(view(floats))
        calls.append(call(reads, views[-1]))
    owners = [None] * plan_arena(calls, 128)
    for layer, written in zip(calls, views, strict=True):
        buffer = written.buffer
        assert buffer.offset % 128 == 0
        owners[buffer.offset : buffer.offset + buffer.nbytes] = [buffer] * buffer.nbytes
        for _, read in layer.reads:
            assert set(owners[read.buffer.offset :][: read.buffer.nbytes]) == {read.buffer}
