"""What follows a convolution is fused into it even where a change of layout stands between."""

from tests.support.batched import assert_all_match_onnxruntime
from tests.support.compiled import plan_model
from tests.support.operator_cases import case, labelled, normal

NORM = "n = BatchNormalization(c, s, b, b, v) y = Relu(n)"
NHWC = "c = Conv(x, w) t = Transpose<perm=[0,2,3,1]>(c)"


def layer(shape, body, w, outputs="y", **more):
    channels = {"s": normal(1, 6)[0], "b": normal(6), "v": normal(6, 1)[:, 0] ** 2 + 1}
    return case(shape, body, outputs, w=normal(*w), **channels, **more)


def fused():
    yield layer((2, 4, 9), f"c = Conv(x, w, b) {NORM}", (6, 4, 3))
    yield layer((1, 4, 3, 5), f"c = ConvTranspose<strides=[2,2]>(x, w, b) {NORM}", (4, 6, 2, 2))
    grouped = "c = ConvTranspose<strides=[2,3], group=2, pads=[1,1,1,0]>(x, w)"
    yield layer((2, 4, 3, 5), f"{grouped} {NORM}", (4, 3, 4, 4))
    yield layer((1, 4, 7), f"c = ConvTranspose<strides=[2], pads=[1,1]>(x, w) {NORM}", (4, 6, 4))
    silu = "m = Mul(s, t) d = Sub(k, m) g = Sigmoid(d) y = Mul(d, g)"
    yield layer((1, 4, 6, 6), f"{NHWC} {silu}", (6, 4, 1, 1), k=0.5)
    signal = "a = Conv(x, w) c = Conv<pads=[1,1]>(a, u)"
    for after in ("r = Add(a, c) y = Relu(r)", "r = Relu(c) y = Add(r, a)"):
        yield layer((2, 4, 9), f"{signal} {after}", (6, 4, 3), u=normal(6, 6, 3))
    yield layer((2, 4, 9), "a = Conv(x, w) c = Conv(x, w, b) y = Add(a, c)", (6, 4, 3))


def kept_apart():
    picture = (1, 4, 6, 6)
    yield layer(picture, f"{NHWC} y = Mul(t, rows)", (6, 4, 1, 1), rows=normal(6, 1, 1))
    yield layer(picture, f"{NHWC} y = Relu(t)", (6, 4, 1, 1), "y t")
    yield layer(picture, f"{NHWC} y = Relu(t)", (6, 4, 1, 1), "y c")
    yield layer(picture, f"{NHWC} r = Relu(t) y = Mul(r, t)", (6, 4, 1, 1))
    yield layer((1, 4, 6), "c = Conv(x, w) y = Add(c, b)", (6, 4, 1))
    yield layer((1, 6, 5), "c = Conv(x, w) later = Softmax(x) y = Add(c, later)", (6, 6, 1))


def has_elementwise_layer(model):
    return any(call.kernel.startswith("elementwise") for call in plan_model(model).calls)


def test_only_what_is_per_channel_and_unshared_is_fused():
    assert [has_elementwise_layer(model) for model, _ in fused()] == [False] * 8
    assert [has_elementwise_layer(model) for model, _ in kept_apart()] == [True] * 6


def test_agrees_with_onnxruntime():
    assert_all_match_onnxruntime(labelled([*fused(), *kept_apart()]))
