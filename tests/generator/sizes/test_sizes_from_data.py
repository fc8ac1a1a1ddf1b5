"""NonZero, NonMaxSuppression and ranges of a computed length, against ONNX Runtime."""

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.profiles import load_profile
from tests.support.batched import text_model
from tests.support.compiled import assert_close, compile_program, onnxruntime_outputs
from tests.support.data_sizes import BOUNDS, SHAPES, feeds_for, finding_model, finding_program


def assert_match(target="native", flags=(), **options):
    model = finding_model()
    compiled = compile_program(finding_program(target, **options), flags=flags)
    lengths = set()
    for count in (30, 1, 2, 11, 0):
        for share in (0, 0.4, 1):
            feeds = feeds_for(count, share)
            actual = compiled.run(feeds, threads=1 + count % 3)
            for name, expected in onnxruntime_outputs(model, feeds).items():
                assert_close(actual[name], expected, f"{name} of {count} at {share}")
            lengths.add(len(actual["kept"]))
    assert len(lengths) > 4 and 0 in lengths
    return compiled


def test_results_have_the_lengths_that_their_data_give():
    compiled = assert_match()
    with pytest.raises(AssertionError, match=r"'steps' \(Range\) finds a size of 41, .* is 40"):
        compiled.run(feeds_for(5, 0.4) | {"end": np.array(20.5, np.float32)})


@pytest.mark.slow
def test_on_arm():
    assert_match("pi-cm4")


@pytest.mark.slow
def test_under_sanitizers():
    assert_match(flags=["-fsanitize=address,undefined", "-fno-sanitize-recover=all"])


def test_a_shape_is_read_only_after_its_size_is_found():
    """Nothing but that size ties the Shape to the layers before it."""
    model = text_model("float[64] x", "a = Relu(x) n = NonZero(a) y = Shape(n) z = Neg(x)", "z y")
    program = compile_graph(import_model(model), load_profile("native"), PlanOptions())
    kernels = [call.kernel for call in program.calls]
    assert kernels.index("non-zero") < kernels.index("sizes")


def bounds_of(body, inputs="float[2,5] x", **options):
    constants = {"zero": 0, "one": 1, "seven": 7, "half": 0.5, "most": 9.0}
    graph = import_model(text_model(inputs, body, **constants), **options)
    return [(n.op.finds.least, n.op.finds.most) for n in graph.nodes if n.op.finds]


COUNT = "m = Greater(x, half) c = Cast<to=7>(m) n = ReduceSum<keepdims=0>(c) "
LARGEST = "m = ReduceMax<keepdims=0>(x) "


@pytest.mark.parametrize(
    ("body", "bounds"),
    [
        ("y = NonZero(x)", [(0, 10)]),
        ("a = NonZero(x) b = NonZero(x) y = Add(a, b)", [(0, 10)]),
        (COUNT + "y = Range(zero, n, one)", [(0, 10)]),
        (COUNT + "k = Add(n, seven) y = Range(one, k, one)", [(6, 16)]),
        (LARGEST + "c = Clip(m, half, most) n = Cast<to=7>(c) y = Range(zero, n, one)", [(0, 9)]),
        (LARGEST + "c = Cast<to=7>(m) n = Min(c, seven) y = Range(zero, n, one)", [(0, 7)]),
    ],
)
def test_a_bound_is_derived(body, bounds):
    assert bounds_of(body) == bounds


def test_a_declared_bound_only_narrows():
    assert bounds_of("[find] y = NonZero(x)", bounds={"find": 4}) == [(0, 4)]
    assert bounds_of("[find] y = NonZero(x)", bounds={"find": 40}) == [(0, 10)]


def test_a_length_without_a_bound_asks_for_one():
    with pytest.raises(ModelError, match="--bound steps=N"):
        import_model(finding_model(), shapes=SHAPES)


@pytest.mark.parametrize(("name", "hint"), [("step", "'steps'"), ("twice", "takes a size")])
def test_a_bound_on_another_node_is_refused(name, hint):
    with pytest.raises(UsageError, match=hint):
        import_model(finding_model(), shapes=SHAPES, bounds=BOUNDS | {name: 3})
