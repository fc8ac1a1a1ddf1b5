"""Operators that are read as several others: Einsum, GatherND, ScatterND, STFT and the like."""

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.compiled import plan_model
from tests.support.operator_cases import case, declare, labelled, normal, refusal


def einsums():
    for equation, left, right in [
        ("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("bmchw,bnmc->bmhwn", (1, 2, 3, 4, 5), (1, 6, 2, 3)),
        ("...ij, ...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("kj,ji", (2, 3), (3, 4)),
        ("i,j->ji", (3,), (4,)),
        ("i,i", (5,), (5,)),
        ("aij,jkb->ki", (2, 3, 4), (4, 5, 2)),
        ("ij,jk->ik", (3, 1), (4, 2)),
    ]:
        body = f'y = Einsum<equation="{equation}">(x, b)'
        yield case(left, body, more=declare("b", right))
        yield case(left, body, b=normal(*right))
    yield case((2, 3, 4), 'y = Einsum<equation="i...k->k...">(x)')
    yield case((3, 3), 'y = Einsum<equation="ij,jk,kl->lj">(x, x, x)')


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1)


def scatter(indices):
    updates = declare("u", indices.shape[:-1] + (3, 4, 5)[indices.shape[-1] :])
    return case((3, 4, 5), "y = ScatterND(x, i, u)", more=updates, i=indices)


def indexing():
    yield scatter(grid(range(3), range(4), range(2)))
    yield scatter(grid([1], [1, 2], [-3, -2]))
    yield scatter(grid(range(3)))
    yield scatter(grid([0, 2], [1, 3]))
    yield scatter(grid([0, 1], [1, 0]))
    yield scatter(np.array([[0, 1], [0, 3], [1, 1], [1, 2]]))
    body = 'c = ScatterND<reduction="add">(k, i, u) y = Add(x, c)'
    yield case((3,), body, k=normal(3), i=[[1], [1]], u=normal(2))
    for batch, indices in [(0, [[[0, -1]], [[-2, 2]]]), (1, [[[2, 3]], [[-3, 0]]]), (0, [1, 2, 3])]:
        body = f"y = GatherND<batch_dims={batch}>(x, i)"
        yield case((2, 3, 4), body, i=indices)
        given = declare("i", np.shape(indices), "int64")
        yield case((2, 3, 4), body, more=given, feeds={"i": indices})


def norms():
    yield case((2, 3, 4), "y = LpNormalization<axis=1, p=1>(x)", last=True)
    yield case((2, 2), "y = LpNormalization(x)", feeds={"x": [[0, 0], [3, -4]]})


def spectrograms():
    yield case((2, 300, 1), "y = STFT(x, step, w)", step=20, w=np.hanning(50))
    yield case((1, 300), "y = STFT(x, step, w, n)", step=7, w=np.hanning(32), n=32)
    yield case((1, 40, 1), 'y = STFT<onesided=0>(x, step, "", n)', step=1, n=9)


def test_agree_with_onnxruntime():
    assert_all_match_onnxruntime(labelled([*einsums(), *indexing(), *norms(), *spectrograms()]))


def test_an_index_out_of_range_never_lands_on_another_row():
    feeds = {"x": [[1, 2], [3, 4]], "i": [[0, 2], [1, -3], [2, -2], [1, 0]]}
    (result,) = run_together([case((2, 2), "y = GatherND(x, i)", more="int64[4,2] i", feeds=feeds)])
    np.testing.assert_array_equal(result["y"], [np.nan, np.nan, np.nan, 3])


def test_a_spectrum_keeps_its_quiet_frequencies_in_fp16():
    model, _ = next(spectrograms())
    assert not any("fp16" in call.kernel for call in plan_model(model, precision="fp16").calls)


def test_assigning_to_a_slice_needs_no_table():
    model, _ = scatter(grid(range(3), range(4), [2, 3]))
    assert not plan_model(model).weights


def test_attention_written_as_einsum_is_one_layer():
    body = """s = Einsum<equation="hid,hjd->hij">(x, x) p = Softmax(s)
        y = Einsum<equation="hij,hjd->hid">(p, x)"""
    assert len(plan_model(case((2, 5, 4), body)[0]).calls) == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('y = Einsum<equation="ijk">(x)', "a label for each axis of 2x2"),
        ('y = Einsum<equation="ij,jk">(x)', "an equation for 1 operands"),
        ('y = Einsum<equation="ij->k">(x)', "the result's labels once each"),
        ("y = GatherND(x, far)", "expected indices from -2 to 1, got 2"),
        ("y = ScatterND(x, far, x)", "expected indices from -2 to 1, got 2"),
        ("y = ScatterND(x, twice, x)", "expected each index once"),
    ],
)
def test_refusals(body, message):
    assert message in refusal((2, 2), body, far=[[0], [2]], twice=[[1], [-1]])
