"""A weight is stored once for each packing, by where it came from and never by its value."""

from itertools import pairwise

import numpy as np
import pytest
from onnx import helper

from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.plan.weight_store import WeightStore
from tests.support.batched import text_model
from tests.support.compiled import assert_matches_onnxruntime, plan_model
from tests.support.models import make_model

MATRIX = np.random.default_rng(0).normal(0, 0.05, (512, 512)).astype(np.float32)


def test_sources_and_packing_decide_what_is_shared():
    store, packed = WeightStore(), []

    def add(source, packing="panels"):
        def pack():
            packed.append(source.copy())
            return packed[-1]

        return store.add("w", pack, [Tensor.constant("w", source)], packing).buffer

    first = add(MATRIX.T)
    assert add(MATRIX.reshape(1, 512, 512)[0].T) is first
    assert len(packed) == 1
    others = [add(MATRIX.T, "wider panels"), add(MATRIX), add(MATRIX.copy().T), add(MATRIX[:1])]
    others += [add(MATRIX[1:2]), *(add(np.frombuffer(b"\1", np.uint8)) for _ in range(2))]
    assert len({first, *others}) == 8


def three_uses(operator, names):
    flow = ["x", "a", "b", "y"]
    nodes = [
        helper.make_node(operator, [name, x], [y])
        for name, x, y in zip(names, flow, flow[1:], strict=False)
    ]
    return make_model(nodes, {"x": [512, 2]}, {"y": [512, 2]}, dict.fromkeys(names, MATRIX))


def stored_bytes(program):
    return sum(weight.value.nbytes for weight in program.weights)


def test_a_matrix_that_is_used_three_times_is_stored_once():
    compiled = assert_matches_onnxruntime(three_uses("MatMul", "www"))
    assert stored_bytes(compiled.program) == 2**20


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_dense_layers_share_their_packed_weights(precision):
    flow = ["x", "a", "b", "y"]
    nodes = [helper.make_node("MatMul", [x, "w"], [y]) for x, y in pairwise(flow)]
    model = make_model(nodes, {"x": [2, 512]}, {"y": [2, 512]}, {"w": MATRIX})
    packed = MATRIX.nbytes // (2 if precision == "fp16" else 1)
    assert packed <= stored_bytes(plan_model(model, precision=precision)) < packed * 1.02
    assert_matches_onnxruntime(model)


def test_equal_matrices_stay_apart_since_training_may_part_them():
    assert stored_bytes(plan_model(three_uses("MatMul", "uvw"))) == 3 * 2**20


TABLE = MATRIX[:75, :21].copy()
TIED = "e = Gather(table, tokens) t = Transpose(table) y = MatMul(e, t)"


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_an_embedding_that_is_also_the_last_layer_is_stored_once(target):
    model = text_model("int64[2,40] tokens", TIED, "e y", table=TABLE)
    tokens = np.arange(-5, 75).reshape(2, 40)
    compiled = assert_matches_onnxruntime(model, {"tokens": tokens}, target)
    assert stored_bytes(compiled.program) < 1.2 * TABLE.nbytes

    tokens[0, :2] = 75, -76
    rows = compiled.run({"tokens": tokens})["e"].reshape(80, 21)
    assert np.isnan(rows[:2]).all()
    assert rows[2:].tobytes() == TABLE[tokens.ravel()[2:]].tobytes()


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (TIED, {"precision": "fp16"}),
        ("e = Gather<axis=1>(table, tokens) t = Transpose(table) y = MatMul(x, t)", {}),
        ("e = Gather(table, tokens) t = Transpose(twin) y = MatMul(e, t)", {}),
    ],
)
def test_only_whole_rows_of_the_same_floats_are_read_from_panels(body, options):
    model = text_model("int64[4] tokens, float[1,21] x", body, "e y", table=TABLE, twin=TABLE)
    calls = plan_model(model, **options).calls
    assert [call.kernel for call in calls if call.operator == "Gather"] == ["gather"]
