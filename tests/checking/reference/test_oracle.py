import numpy as np
import pytest

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.structure import Assembly
from edgeinfer.core.errors import ToolError, UsageError
from tests.support.measured import parse

X = np.float32([-1, 2])
CHAIN = "net (float[2] x) => (float[2] z) { y = Abs(x) z = Add(y, x) }"


def test_inner_tensors_come_from_onnx_runtime():
    oracle = Oracle(parse(CHAIN))
    values = oracle.evaluate({"x": X}, ["y", "z"])
    assert (values["y"].tolist(), values["z"].tolist()) == ([1, 2], [0, 4])
    assert oracle.engine.startswith("ONNX Runtime")


def test_nodes_may_share_a_name():
    model = parse(CHAIN)
    for node in model.graph.node:
        node.name = "same"
    oracle = Oracle(model)
    assert oracle.evaluate({"x": X}, ["z"])["z"].tolist() == [0, 4]
    assert oracle.engine.startswith("ONNX Runtime")


def test_a_replaced_tensor_reaches_its_readers():
    values = Oracle(parse(CHAIN)).evaluate({"x": X}, ["z"], {"y": np.float32([10, 20])})
    assert values["z"].tolist() == [9, 22]


def test_onnx_reference_stands_in_where_onnx_runtime_cannot_load():
    oracle = Oracle(parse("net (int16[2] x) => (int16[2] y) { y = Relu(x) }"))
    assert oracle.evaluate({"x": np.int16([-1, 2])}, ["y"])["y"].tolist() == [0, 2]
    assert oracle.engine.startswith("onnx.reference")


def test_no_engine_is_an_error():
    oracle = Oracle(parse("net (float[2] x) => (float[2] y) { y = my.Unknown(x) }"))
    with pytest.raises(ToolError, match="no reference"):
        oracle.evaluate({"x": X}, ["y"])


def test_an_index_out_of_range_is_the_inputs_fault():
    oracle = Oracle(parse("net (int64[1] i) => (float[1] y) { y = Gather(table, i) }", table=X))
    with pytest.raises(UsageError, match="refuses these inputs"):
        oracle.evaluate({"i": np.array([2])}, ["y"])


def test_what_a_branch_takes_from_outside_is_kept():
    model = parse(
        """net (float[2] x) => (float[2] z) {
            y = Abs(x)
            z = If(yes) <then_branch = a () => (float[2] t) { t = Neg(y) },
                         else_branch = b () => (float[2] e) { e = Identity(x) }>
        }""",
        yes=True,
    )
    assert Oracle(model).evaluate({"x": X}, ["z"])["z"].tolist() == [-1, -2]


def test_parts_follow_concat_through_transposes_and_reshapes():
    oracle = Oracle(
        parse(
            """net (float[1, 2] x) => (float[6] z) {
                a = Abs(x)
                b = Neg(x)
                two = Concat<axis = 0>(a, b)
                three = Concat<axis = -2>(two, x)
                turned = Transpose<perm = [1, 0]>(three)
                z = Reshape(turned, flat)
            }""",
            flat=[-1],
        )
    )
    assembly = Assembly("z", oracle.written_by)
    values = oracle.evaluate({"x": X[None]}, list(assembly.names()))
    assert assembly.parts(values).tolist() == [0, 1, 2, 0, 1, 2]


def test_float64_keeps_small_terms_and_leaves_sizes_in_float32():
    model = parse(
        """net (float[1, 1, 10] x) => (float[1, 1, 7] y) {
            size = Shape<start = 2>(x)
            real = Cast<to = 1>(size)
            share = Mul(real, most)
            end = Cast<to = 7>(share)
            part = Slice(x, start, end, axis)
            raised = Conv(part, one, large)
            y = Sub(raised, large)
        }""",
        most=np.float32(0.7),
        start=[0],
        axis=[2],
        one=np.float32([[[1]]]),
        large=np.float32([2**30]),
    )
    feeds = {"x": np.ones((1, 1, 10), np.float32)}
    assert Oracle(model).evaluate(feeds, ["y"])["y"].ravel().tolist() == [0] * 7
    assert Oracle(model).evaluate_in_float64(feeds, ["y"])["y"].ravel().tolist() == [1] * 7
