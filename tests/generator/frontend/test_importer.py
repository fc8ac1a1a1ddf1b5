import re
import shlex

import numpy as np
import onnx
import pytest

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.generator.frontend import translator
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.readers.source import OPERATORS, Operator
from edgeinfer.generator.ops import Function, If, Reshape
from tests.support.batched import text_model

LOCAL = '<domain: "local", opset_import: ["": 20, "local": 1]>'


def ops_of(model, **options):
    return [node.op for node in import_model(model, **options).nodes]


def refusal(model, **options):
    with pytest.raises(ModelError) as caught:
        import_model(model, **options)
    return str(caught.value)


def test_a_shape_chain_is_folded():
    body = """s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, axes) t = Concat<axis=0>(u, rest)
              y = Reshape(x, t)"""
    graph = import_model(text_model("float[2,3,4] x", body, zero=0, axes=[0], rest=[-1]))
    assert [node.op for node in graph.nodes] == [Reshape()]
    assert graph.outputs[0].shape == (2, 12)


def folded(body, opset=20, **weights):
    (node,) = import_model(text_model("", body, opset=opset, **weights)).nodes
    return node.input(0).data


def test_folding_follows_the_opset():
    ones = np.ones((1, 2, 4))
    assert folded("y = Softmax(w)", 11, w=ones).flat[0] == 1 / 8
    assert folded("y = Softmax(w)", 13, w=ones).flat[0] == 1 / 4


def test_constants_may_use_what_the_kernels_lack():
    assert folded("y = NonZero(w)", w=[0, 3, 0, 5]).tolist() == [[1, 3]]
    half = np.float16([1.5, -2])
    assert folded("r = Relu(w) y = Cast<to=1>(r)", w=half).tolist() == [1.5, 0]


def test_integer_division_is_folded_towards_zero():
    assert folded("y = Div(a, b)", a=[-7, 7, -8], b=[2, -2, 2]).tolist() == [-3, -3, -4]


def test_an_open_batch_becomes_one_with_a_note():
    notes = []
    progress = Progress()
    progress.note = notes.append
    graph = import_model(text_model("float[N,3] x", "y = Relu(x)"), progress=progress)
    assert graph.inputs[0].shape == (1, 3)
    assert "batch" in notes[0]


def test_other_open_sizes_show_the_flag():
    model = text_model("float[N,3,H,W] x", "y = Relu(x)")
    assert "--shape x=1x3x224x224" in refusal(model)
    assert import_model(model, shapes={"x": (2, 3, 5, 7)}).outputs[0].shape == (2, 3, 5, 7)
    with pytest.raises(UsageError, match=r"declares \[N, 3, H, W\]"):
        import_model(model, shapes={"x": (1, 4, 5, 7)})


def suggested(model):
    """The shapes in the refusal's flags, which must build."""
    flags = shlex.split(refusal(model).splitlines()[-1])[1::2]
    shapes = {f.split("=")[0]: tuple(map(int, f.split("=")[1].split("x"))) for f in flags}
    import_model(model, shapes=shapes)
    return shapes


def test_a_suggested_shape_builds():
    body = "c = Conv<strides=[2], pads=[1,1]>(x, w) t = Transpose<perm=[0,2,1]>(c) y = Add(t, at)"
    speech = text_model("float[N,a,b] x", body, w=np.ones((8, 40, 3)), at=np.ones((150, 8)))
    assert suggested(speech) == {"x": (1, 40, 300)}
    body = "c = Conv<strides=[8,8]>(x, w) f = Flatten(c) y = Gemm(f, d)"
    flat = text_model("float[N,C,H,W] x", body, w=np.ones((2, 1, 8, 8)), d=np.ones((50, 3)))
    assert suggested(flat) == {"x": (1, 1, 40, 40)}
    assert suggested(text_model("float[N,T] x", "y = Neg(x)")) == {"x": (1, 16000)}
    tokens = text_model("int64[batch,tokens] ids, int64[batch,tokens] mask", "y = Add(ids, mask)")
    assert suggested(tokens) == {"ids": (1, 128)}


def test_a_streaming_model_is_offered_one_chunk_and_one_state():
    body = """u = Unsqueeze(x, one) frames = Conv<strides=[470]>(u, w)
              frame = Squeeze(frames, two) y = Add(frame, state)"""
    inputs = "float[?,?] x, float[2,?,4] state"
    model = text_model(inputs, body, w=np.ones((4, 1, 100)), one=[1], two=[2])
    assert suggested(model) == {"x": (1, 512), "state": (2, 1, 4)}


def test_a_suggested_shape_comes_from_the_metadata():
    model = text_model("float[N,3,H,W] x, float[N,T,C] sound", "y = Relu(x)")
    onnx.helper.set_model_props(model, {"imgsz": "[384, 640]", "T": "39", "channels": "2"})
    assert suggested(model) == {"x": (1, 3, 384, 640), "sound": (1, 39, 2)}


def test_open_sizes_inputs_and_nodes_are_refused_in_one_run():
    body = """a = Relu(x) n = Unique(a) m = local.Mystery(text)
              y = If(c) <then_branch = t () => (float[] r) { r = local.Hidden(x) },
                         else_branch = e () => (float[] r) { r = Abs(x) }>"""
    message = refusal(text_model("float[N,3,H,W] x, string[1] text, bool c", body, "y n m"))
    for part in ("x=1x3x224x224", "input 'text'", "(Unique)", "(Mystery)", "(If)", "(Hidden)"):
        assert part in message


def test_a_refusal_of_many_nodes_is_brief_and_its_cut_works():
    branches = " ".join(f"b{i} = Neg(stem) n{i} = Unique(b{i})" for i in range(300))
    model = text_model(
        "float[2] x", f"stem = Relu(x) {branches}", " ".join(f"n{i}" for i in range(300))
    )
    message = refusal(model)
    assert len(message) < 500 and "and 297 more (Unique)" in message
    assert import_model(model, cut_at=shlex.split(message.splitlines()[-1])[1::2]).nodes


def test_a_pin_reaches_inputs_that_share_the_axis():
    model = text_model("int64[batch,tokens] ids, int64[batch,tokens] mask", "y = Add(ids, mask)")
    assert import_model(model, shapes={"ids": (2, 9)}).inputs[1].shape == (2, 9)
    with pytest.raises(UsageError, match="Did you mean 'mask'"):
        import_model(model, shapes={"maks": (2, 9)})


def test_every_refusal_comes_at_once_with_a_cut_that_works():
    body = """a = Relu(x) b = Tanh(x) side = Neg(b)
              [find] n = Unique(a) f = Cast<to=1>(n)
              [mine] m = local.Mystery(f, b)
              [bad] g = Gelu<approximate="cubic">(b)
              [after] d = DepthToSpace<blocksize=2>(g)"""
    model = text_model("float[2,3] x", body, "m d side")
    message = refusal(model)
    for part in ("4 nodes", "'find' (Unique)", "'mine' (Mystery)", "'bad' (Gelu)", "'after'"):
        assert part in message
    cut = shlex.split(message.splitlines()[-1])[1::2]
    assert [tensor.name for tensor in import_model(model, cut_at=cut).outputs] == ["a", "b", "side"]


def test_cut_at_suggests_a_name():
    model = text_model("float[2] x", "[act] hidden = Relu(x) y = Neg(hidden)")
    for name in ("hiden", "act"):
        with pytest.raises(UsageError, match="'hidden'"):
            import_model(model, cut_at=[name])


def test_a_node_that_nothing_needs_is_not_refused():
    assert ops_of(text_model("float[2] x", "n = Unique(x) y = Neg(x)")) == [Function.NEG]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Add(x, w)", r"\(Add\): expected shapes that broadcast, got 2x3 and 4"),
        ("y = Add(x, i)", "as float32, got int64"),
        ("y = Reshape(x, i)", r"6 elements of 2x3, got \[4\]"),
        ("y = Reshape(x, n)", "'n', which depends on data"),
        ("y = Relu<alpha=1.0>(x)", "'alpha' is not defined"),
        ("y = Flatten<axis=1.0>(x)", "axis as INT, got FLOAT"),
        ("y = Relu(x, x)", "expected 1 inputs, got 2"),
        ("y = Cast<to=16>(x)", "got bfloat16"),
        ("y = Concat<axis=2>(x, x)", "axis from -2 to 1"),
        ("a = Neg(b) b = Neg(a) y = Neg(b)", "cycle: node '[ab]'"),
        ("y = Neg(nothing)", "'nothing', which nothing defines"),
        ("y = Neg(x) y = Abs(x)", "defined twice"),
    ],
)
def test_errors_say_what_was_expected(body, expected):
    model = text_model("float[2,3] x, int64[2] n", body, w=np.ones(4), i=[4])
    assert re.search(expected, refusal(model))


def test_an_attribute_that_its_reader_ignores_is_refused(monkeypatch):
    model = text_model("float[2] x", "y = Elu<alpha=2.0>(x)")
    import_model(model)
    monkeypatch.setitem(OPERATORS, "Elu", Operator(lambda source: source.input(0), ""))
    assert "alpha is not supported" in refusal(model)


@pytest.mark.parametrize("opset", [6, 99])
def test_opsets_out_of_range(opset):
    assert f"opset {opset}" in refusal(text_model("float[2] x", "y = Neg(x)", opset=opset))


def test_a_stale_output_shape_is_a_warning():
    model = text_model("float[2] x", "y = Neg(x)")
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [3]))
    (warning,) = import_model(model).warnings
    assert "as [3], which the model declares, got 2" in warning


def test_nodes_out_of_order_are_sorted():
    assert ops_of(text_model("float[2] x", "y = Abs(a) a = Neg(x)")) == [Function.NEG, Function.ABS]


def test_functions_are_inlined_with_their_attributes():
    leak = (
        f"{LOCAL} Leak<slope: float = 0.5>(a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}"
    )
    body = "h = local.Leak<slope=0.25>(x) y = local.Leak(h)"
    nodes = import_model(text_model("float[2] x", body, functions=leak)).nodes
    assert [(n.output.name, n.op.alpha) for n in nodes] == [
        ("h", 0.25),
        ("y", 0.5),
    ]


def test_a_constant_if_leaves_only_its_branch():
    body = """y = If(c) <then_branch = t () => (float[2] r) { r = Neg(x) },
                         else_branch = e () => (float[2] r) { r = Abs(x) }>"""
    assert ops_of(text_model("float[2] x", body, c=True)) == [Function.NEG]
    assert ops_of(text_model("float[2] x", body, c=False)) == [Function.ABS]
    assert [type(op) for op in ops_of(text_model("float[2] x, bool c", body))] == [If]


def test_recursive_and_exploding_functions_are_refused(monkeypatch):
    endless = f"{LOCAL} F(a) => (b) {{ b = local.F(a) }}"
    assert "calls itself" in refusal(text_model("float[2] x", "y = local.F(x)", functions=endless))
    monkeypatch.setattr(translator, "MAX_NODES", 500)
    doubling = f"{LOCAL} F0(a) => (b) {{ b = Neg(a) }}" + "".join(
        f"{LOCAL} F{i + 1}(a) => (b) {{ h = local.F{i}(a) b = local.F{i}(h) }}" for i in range(30)
    )
    assert "500 nodes" in refusal(text_model("float[2] x", "y = local.F30(x)", functions=doubling))


@pytest.mark.parametrize(
    "body",
    [
        "y = ConstantOfShape(huge)",
        "y = Expand(x, huge)",
        "y = Tile(x, huge)",
        "y = Range(zero, far, one)",
        "y = HannWindow(far)",
        "a = ConstantOfShape(large) b = ConstantOfShape(large) y = Add(a, b)",
    ],
)
def test_a_small_model_cannot_ask_for_much_memory(body):
    sizes = {"huge": [10**5, 10**6], "large": [1 << 28], "zero": 0, "one": 1, "far": 10**11}
    assert "over the limit" in refusal(text_model("float[1,1] x", body, **sizes))


def test_a_huge_input_and_a_short_weight_are_refused():
    assert "over the limit" in refusal(text_model("float[100000,1000000] x", "y = Neg(x)"))
    model = text_model("float[4] x", "y = Add(x, w)", w=np.ones(4))
    model.graph.initializer[0].raw_data = b"123"
    assert "'w': its data is damaged" in refusal(model)


@pytest.mark.parametrize("word", [b"LeakyRelu", b"alpha", b"Softmax", b"inner", b"local", b"rows"])
def test_text_that_is_not_utf_8_is_refused_wherever_it_is(word):
    branch = "g() => (float[1,1] z) { inner = Softmax(x) z = local.F(inner) }"
    model = text_model(
        "float[rows,1] x",
        f"y = If<then_branch = {branch}, else_branch = {branch}>(c)",
        functions=f"{LOCAL} F(a) => (b) {{ b = LeakyRelu<alpha = 0.5>(a) }}",
        c=True,
    )
    model.doc_string = model.graph.name = "remark"
    content = model.SerializeToString().replace(b"remark", b"r\xe9mark")
    assert ops_of(onnx.ModelProto.FromString(content))
    damaged = onnx.ModelProto.FromString(content.replace(word, b"\xff" + word[1:]))
    assert "is not UTF-8" in refusal(damaged)
