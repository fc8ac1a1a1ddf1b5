import pytest

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.passes.recognise_activations import recognise_activations
from tests.support.batched import assert_all_match_onnxruntime, text_model, with_feeds

NUMBERS = {"half": 0.5, "one": 1.0, "three": 3.0, "six": 6.0, "zero": 0.0, "k": 1.702}
NUMBERS |= {"root": 2**0.5, "inverse": 0.5**0.5, "cubic": 0.044715, "scale": 0.7978845608}
ERF = "d = Div(x, root) e = Erf(d) g = Add(e, one)"
SPELLINGS = [
    ("silu", "s = Sigmoid(x) y = Mul(s, x)"),
    ("swish", "m = Mul(x, k) s = Sigmoid(m) y = Mul(x, s)"),
    ("gelu", f"{ERF} m = Mul(x, g) y = Mul(m, half)"),
    ("gelu", f"{ERF} m = Mul(half, g) y = Mul(x, m)"),
    ("gelu", "d = Mul(inverse, x) e = Erf(d) g = Add(one, e) m = Mul(x, half) y = Mul(m, g)"),
    (
        "gelu_tanh",
        "p = Pow(x, three) c = Mul(p, cubic) a = Add(x, c) u = Mul(a, scale) t = Tanh(u) "
        "g = Add(t, one) m = Mul(x, half) y = Mul(m, g)",
    ),
    ("hard_swish", "s = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, s)"),
    ("hard_swish", "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
    ("mish", "s = Softplus(x) t = Tanh(s) y = Mul(x, t)"),
]
NEAR_MISSES = [
    ("s = HardSigmoid(x) y = Mul(x, s)", "y"),
    ("s = Sigmoid(x) y = Mul(s, z)", "y"),
    ("s = Sigmoid(x) y = Mul(s, x)", "y s"),
    (f"{ERF} m = Mul(x, g) y = Mul(m, k)", "y"),
    ("d = Div(x, k) e = Erf(d) g = Add(e, one) m = Mul(x, g) y = Mul(m, half)", "y"),
]


def model(body, outputs="y"):
    return text_model("float[5,41] x, float[5,41] z", body, outputs, **NUMBERS)


def recognised(body, outputs="y"):
    graph = import_model(model(body, outputs))
    recognise_activations(graph)
    return graph.nodes


@pytest.mark.parametrize(("kind", "body"), SPELLINGS)
def test_a_spelling_becomes_one_node(kind, body):
    (node,) = recognised(body)
    assert node.op.kind == kind
    assert len(node.origins) == body.count(" = ")


@pytest.mark.parametrize(("body", "outputs"), NEAR_MISSES)
def test_a_near_miss_is_left_alone(body, outputs):
    assert len(recognised(body, outputs)) == body.count(" = ")


def test_the_values_stay():
    assert_all_match_onnxruntime({body: with_feeds(model(body)) for _, body in SPELLINGS})
