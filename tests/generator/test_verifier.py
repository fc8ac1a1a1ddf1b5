"""The verifier catches each kind of fault, and names the pass that made it."""

from dataclasses import replace

import numpy as np
import pytest

from edgeinfer.generator import ops, pipeline
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.tflite.importer import import_tflite
from edgeinfer.generator.frontend.tflite.load import load_tflite
from edgeinfer.generator.graph import INT32, MalformedGraph, Operation, Tensor, graphs_in
from edgeinfer.generator.graph_text import graph_text
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.verifier import verify
from edgeinfer.profiles import load_profile
from tests.support.batched import text_model
from tests.support.data_sizes import BOUNDS, SHAPES, finding_model
from tests.support.streams import either
from tests.support.tflite_nets import detectors


def network():
    body = "c = Conv(x, w, b) t = Transpose<perm=[0,1,3,2]>(c) y = Add(c, t)"
    return import_model(text_model("float[1,3,4,4] x", body, w=np.ones((8, 3, 1, 1)), b=np.ones(8)))


def compile_graph(graph, observe=None):
    return pipeline.compile_graph(graph, load_profile("portable"), PlanOptions(), observe)


def set_input(node, index, tensor):
    node.inputs[index] = tensor


def set_op(node, **changes):
    node.op = replace(node.op, **changes)


BYTE = ops.Encoding(np.dtype(np.uint8), np.float32(1), 0)
# Each takes the graph and its three nodes.
FAULTS = {
    "'c' to be written before it is read": lambda g, *_: g.nodes.reverse(),
    "'c' to be written once": lambda g, conv, *_: g.nodes.append(conv),
    "'x' to be written once": lambda g, conv, *_: setattr(conv, "outputs", g.inputs),
    "something to define 'c'": lambda g, conv, *_: g.nodes.remove(conv),
    "a node that writes the output 'y'": lambda g, *_: g.nodes.pop(),
    "no writer for the constant 'c'": lambda g, conv, *_: setattr(conv.output, "value", np.ones(1)),
    "one tensor named 'x'": lambda g, conv, *_: setattr(conv.output, "name", "x"),
    "2 inputs at least": lambda g, conv, *_: set_input(conv, 1, None),
    "1 input at most": lambda g, _, transpose, add: transpose.inputs.append(g.inputs[0]),
    "a result": lambda g, conv, *_: conv.outputs.clear(),
    "an origin": lambda g, conv, *_: setattr(conv, "origins", ()),
    "the value of 'b' to have its shape": lambda g, conv, *_: setattr(conv.input(2), "shape", (4,)),
    "the result float32 1x8x4x4": lambda g, *_: setattr(g.outputs[0], "dtype", INT32),
    "the result float32 1x4x8x4": lambda g, _, transpose, add: set_op(transpose, perm=(0, 2, 1, 3)),
    "a permutation": lambda g, _, transpose, add: set_op(transpose, perm=(0, 1, 1, 2)),
    "shapes that broadcast": lambda g, *nodes: set_input(nodes[2], 1, g.inputs[0]),
    "operands of one element type": lambda g, *nodes: set_input(
        nodes[2], 1, Tensor.constant("one", np.array(1))
    ),
    "weights for the input's channels": lambda g, conv, *_: set_op(conv, groups=2),
    "a residual of the result's shape": lambda g, conv, *_: conv.inputs.append(g.inputs[0]),
    "quantised weights": lambda g, conv, *_: set_op(conv, encodings=ops.Encodings(BYTE, None)),
}


@pytest.mark.parametrize("expected", FAULTS)
def test_a_fault_is_caught(expected):
    graph = network()
    verify(graph, "import")
    FAULTS[expected](graph, *graph.nodes)
    with pytest.raises(MalformedGraph, match=f"after breaking: expected {expected}"):
        verify(graph, "breaking")


def test_the_pass_and_the_node_at_fault_are_named(monkeypatch):
    def reverse_nodes(graph):
        graph.nodes.reverse()

    first, *others = pipeline.PASSES
    monkeypatch.setattr(pipeline, "PASSES", (first, reverse_nodes, *others))
    seen = []
    with pytest.raises(MalformedGraph, match=r"after reverse_nodes: .*\n  y: .* = Add of c, t"):
        compile_graph(network(), lambda step, _: seen.append(step))
    assert seen == ["import", first.__name__, "reverse_nodes"]


# From this model, the import and the passes make every kind of node.
EVERY_KIND = """
    conv = Conv(x, w) nd = Conv(x, x) up = ConvTranspose<strides=[2,2]>(x, w) dense = MatMul(x, m)
    max = MaxPool<kernel_shape=[2,2]>(x) best, where = MaxPool<kernel_shape=[2,2]>(x)
    mean = AveragePool<kernel_shape=[2,2]>(x) whole = GlobalAveragePool(x) pad = Pad(x, pads)
    cut = Slice(x, one, two, one) join = Concat<axis=1>(x, x) wide = Tile(x, repeats)
    index = ArgMax(x) some = Gather(x, index) each = GatherElements(x, index)
    top, at = TopK(x, two) sums = CumSum(x, one) lrn = LRN<size=3>(x)
    layer = LayerNormalization(x, v) group = InstanceNormalization(x, v, v)
    near = Resize(x, , scales) linear = Resize<mode="linear">(x, , scales) at2 = GridSample(x, grid)
    scores = MatMul(x, x) weights = Softmax(scores) attended = MatMul(weights, x)
    relu = Relu(x) neg = Neg(relu) int = Cast<to=6>(x) rows = Squeeze(x, zero) rnn = RNN(rows, r, r)
    q = QuantizeLinear(x, step) d = DequantizeLinear(q, step) flipped = Transpose(x)
    h = Tanh(d) table = QuantizeLinear(h, step) s = Add(d, d) sum = QuantizeLinear(s, step)
    put = ScatterElements(x, index, each) det = Det(x) bits = BitCast<to=6>(x)
    noise = RandomUniformLike(x) boxed = RoiAlign(x, box, zero)
    p = GlobalAveragePool(d) pool = QuantizeLinear(p, step)
    g = DequantizeLinear(pool, step) by = Mul(d, g) gated = QuantizeLinear(by, step)
    e = Softmax(d) shares = QuantizeLinear(e, step)
    steps, size, middle = DynamicQuantizeLinear(x)
"""


def kinds(base=Operation):
    for kind in base.__subclasses__():
        is_leaf = not kind.__subclasses__() and kind.__module__.startswith(ops.__name__)
        yield from [kind] if is_leaf else kinds(kind)


def test_every_kind_of_node_checks_its_result(tmp_path):
    results = """conv nd up dense max where mean whole pad cut join wide some each top sums lrn
                 layer group near linear at2 attended neg int rnn table sum pool flipped put det
                 bits boxed shares steps noise gated"""
    floats = {"w": (4, 4, 2, 2), "m": (4, 4), "v": (4,), "grid": (1, 2, 2, 2), "r": (1, 4, 4)}
    model = text_model(
        "float[1,4,4,4] x",
        EVERY_KIND,
        results,
        opset=26,
        box=np.ones((1, 4)),
        **{name: np.ones(shape) for name, shape in floats.items()},
        **{"zero": [0], "one": [1], "two": [2], "step": 0.1, "pads": [0, 0, 1, 1] * 2},
        **{"repeats": [1, 2, 1, 1], "scales": [1.0, 1.0, 2.0, 2.0]},
    )
    checked = set()

    def spoil_each_result(step, graph):
        # A branch has a heading too.
        lines = [len([*g.inputs, *g.nodes, *g.outputs]) + 1 for g in graphs_in(graph)]
        assert graph_text(graph).count("\n") == sum(lines) - 1
        for node in graph.nodes:
            y = node.outputs[0]
            for wrong in (replace(y, shape=(*y.shape, 3)), replace(y, dtype=np.dtype(np.int16))):
                # A Cast's result may be of any type, and an Expand's of any shape that it can fill.
                if not isinstance(
                    node.op, ops.Cast if wrong.shape == y.shape else (ops.Expand, ops.Noise)
                ):
                    with pytest.raises(MalformedGraph):
                        node.op.check(replace(node, outputs=[wrong, *node.outputs[1:]]))
            checked.add(type(node.op))

    compile_graph(import_model(model), spoil_each_result)
    detector = load_tflite(detectors().save(tmp_path / "net.tflite"))
    compile_graph(import_tflite(detector), spoil_each_result)
    ranged = text_model("float[n] a, float[m] b", "sum = Add(a, b) size = Shape(a)", "sum size")
    compile_graph(import_model(ranged, shapes={"a": [(2, 8)], "b": [(2, 9)]}), spoil_each_result)
    choice = "y = " + either("flag", "r", "r = Neg(x)", "r = Concat<axis=0>(x, x)")
    compile_graph(import_model(text_model("float[2] x, bool flag", choice)), spoil_each_result)
    compile_graph(import_model(finding_model(), shapes=SHAPES, bounds=BOUNDS), spoil_each_result)
    assert set(kinds()) - checked == {ops.Range, ops.Eye}  # Which are always folded.


@pytest.mark.parametrize(
    "other", ["[call] b = local.twice(a)", '"call/t" = Abs(a) b = Neg("call/t")']
)
def test_a_name_inside_a_call_gives_way_to_one_that_is_taken(other):
    twice = '<domain: "local", opset_import: ["": 20]> twice (p) => (q) { t = Neg(p) q = Neg(t) }'
    graph = import_model(
        text_model("float[2] x", f"[call] a = local.twice(x) {other}", "b x", functions=twice)
    )
    verify(graph, "import")
    (named,) = [node for node in graph.nodes if node.output.name == "call/t"]
    assert named.output.in_model
    assert named.op is (ops.Function.ABS if "Abs" in other else ops.Function.NEG)
