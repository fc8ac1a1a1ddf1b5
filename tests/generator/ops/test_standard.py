"""The scatters, transforms, region pools, sequences and other rarer standard operators."""

import numpy as np
import pytest

from tests.support.batched import assert_all_match_onnxruntime, run_together
from tests.support.compiled import assert_close
from tests.support.operator_cases import case, declare, labelled, normal, refusal

TARGETS = ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)]
RANDOM = np.random.default_rng(0)


def indexed(shape, body, indices, updates, dtype="float", **options):
    """`i` arrives at run time, and so does `u`."""
    more = f"{declare('i', np.shape(indices), 'int64')}, {declare('u', updates, dtype)}"
    return case(shape, body, dtype=dtype, more=more, feeds={"i": indices}, **options)


def scatters():
    twice = RANDOM.integers(-4, 4, (2, 7, 3))
    for merge, dtype in (("add", "float"), ("mul", "int32"), ("max", "float"), ("min", "int16")):
        body = f'y = ScatterElements<axis=1, reduction="{merge}">(x, i, u)'
        yield indexed((3, 4, 5), body, twice, twice.shape, dtype, last=merge == "add")
    yield indexed((3, 4), "y = Scatter(x, i, u)", [[2, 0, 1]], (1, 3), opset=9)
    yield indexed((6, 4), "y = ScatterND(x, i, u)", [[2]], (1, 4))
    yield indexed(
        (3, 4, 5), 'y = ScatterND<reduction="add">(x, i, u)', [[1, -1], [0, 2], [1, 3]], (3, 5)
    )
    for mode, starts in (("linear", [1, 3]), ("circular", [4, 9])):
        body = f'y = TensorScatter<mode="{mode}">(x, u, i)'
        yield indexed((2, 3, 5, 4), body, starts, (2, 3, 2, 4), opset=24)
    window = "<kernel_shape=[2,2], strides=[2,2]>"
    yield case((2, 3, 4, 6), f"m, i = MaxPool{window}(x) y = MaxUnpool{window}(m, i)")
    yield case((1, 4, 3), "y = Col2Im<strides=[1,2]>(x, s, b)", s=[1, 8], b=[1, 4])
    body = "y = Col2Im<strides=[2,1], pads=[1,0,0,1], dilations=[1,2]>(x, s, b)"
    yield case((2, 12, 6), body, s=[5, 4], b=[3, 2])


def selections():
    body = "i = ArgMax<axis=1, keepdims=0>(x) y = OneHot(i, d, v)"
    yield case((3, 5), body, d=5, v=[0.0, 1.0])
    feeds = {"x": [[0, -1, 4], [-5, 3, -4]]}
    yield case((2, 3), "y = OneHot<axis=1>(x, d, v)", dtype="int64", feeds=feeds, d=4, v=[7, 2])
    for opset in (11, 13):
        yield case((2, 3, 4), "r = Round(x) y = Hardmax<axis=1>(r)", opset=opset)
    for axes in ("", "<time_axis=1, batch_axis=0>"):
        body, lengths = f"y = ReverseSequence{axes}(x, n)", {"n": [3, 1, 2]}
        yield case((3, 3, 2), body, more="int64[3] n", feeds=lengths)
    grams = """y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=2,
        max_skip_count=1, ngram_counts=[0,2], ngram_indexes=[0,1,2,3], pool_int64s=[1,2,0,1,2,2],
        weights=[0.5,1.0,2.0,3.0]>(x)"""
    yield case((2, 9), grams, dtype="int64", feeds={"x": RANDOM.integers(0, 3, (2, 9))})


def arithmetic():
    yield case((2, 3, 4), "y = CumProd<exclusive=1, reverse=1>(x, a)", opset=26, a=1)
    yield case((2, 5), "t = Transpose(x) y = BitCast<to=6>(t)", opset=26)
    yield case((3, 5, 5), "y = Det(x)")
    yield case((2, 2), "y = Det(x)", feeds={"x": [[0, 2], [3, 0]]})
    yield case((2, 3, 3), 'y = Einsum<equation="bii->bi">(x)')
    yield case(
        (2, 3, 4), "y = MatMul(x, w)", dtype="int64", w=RANDOM.integers(-(2**40), 2**40, (4, 5))
    )


def transforms():
    yield case((1, 16, 1), "y = DFT<axis=1, onesided=1>(x)", opset=17)
    yield case((2, 6, 3, 2), "y = DFT<inverse=1>(x, n, a)", n=8, a=1)
    yield case((2, 9, 2), "y = DFT(x, n)", n=5)
    yield case((2, 1000, 1), "y = DFT<onesided=1>(x, n)", n=1024)
    yield case((1, 40, 2), "y = STFT<onesided=0>(x, step, w)", step=5, w=normal(16))


def regions():
    boxes = np.float32([[0, 0, 5, 5], [1.3, 2.1, 7.7, 6.2], [-3, -2, 12, 20], [4, 4, 4.2, 4.1]])
    given = {"more": "float[4,4] r", "feeds": {"r": boxes}, "which": [1, 0, 1, 0]}
    for settings, opset in (
        ("sampling_ratio=2", 16),
        ("spatial_scale=0.8", 16),
        ('mode="max"', 10),
    ):
        body = f"y = RoiAlign<output_height=3, output_width=2, {settings}>(x, r, which)"
        yield case((2, 11, 8, 9), body, opset=opset, **given)
    rois = np.hstack([[[1], [0], [1], [0]], boxes])
    body = "y = MaxRoiPool<pooled_shape=[3,2]>(x, r)"
    yield case((2, 11, 8, 9), body, more="float[4,5] r", feeds={"r": rois})
    body = "y = DeformConv<group=2, offset_group=2, pads=[1,0,1,1], strides=[2,1]>(x, w, o, b, m)"
    more = "float[2,24,3,6] o, float[2,12,3,6] m"
    yield case((2, 4, 5, 6), body, more=more, w=normal(6, 2, 3, 2), b=normal(6))


def sequences():
    places = {"first": 0, "final": -1}
    body = """s = SplitToSequence<axis=1>(x, size) a = SequenceAt(s, first) b = SequenceAt(s, final)
              y = Sub(a, b) n = SequenceLength(s)"""
    yield case((2, 8), body, "y n", size=4, **places)
    body = """s = SplitToSequence<keepdims=0>(x) a = SequenceAt(s, first) n = Neg(a)
              t = SequenceInsert(s, n, final) u = SequenceErase(t, first)
              y = ConcatFromSequence<axis=-1, new_axis=1>(u)"""
    yield case((3, 2), body, **places)
    body = """e = SequenceEmpty() s = Loop(n, "", e) <body = b (int64 i, bool c, seq(float[]) old)
                => (bool d, seq(float[]) new) {
                  d = Identity(c) row = Gather(x, i) new = SequenceInsert(old, row) }>
              m = SequenceMap(s) <body = f (float[2] a) => (float[2] b) { b = Neg(a) }>
              y = ConcatFromSequence<axis=0>(m)"""
    yield case((3, 2), body, n=3)
    yield case((3,), "o = Optional(x) h = OptionalHasElement(o) y = OptionalGetElement(o)", "y h")
    body = """s, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1],
                scan_input_directions=[1], scan_output_axes=[-1], scan_output_directions=[1],
                body = b (float[2] old, float[2] row) => (float[2] new, float[2] out) {
                  new = Add(old, row) out = Mul(new, row) }>"""
    yield case((2, 3), body, "s y", start=normal(2))


@pytest.mark.parametrize("target", TARGETS)
def test_results_match_onnxruntime(target):
    families = (scatters, selections, arithmetic, transforms, regions, sequences)
    assert_all_match_onnxruntime(labelled(each for family in families for each in family()), target)


def test_bad_indices_and_boxes_at_run_time_and_real_inverse_transforms():
    far = indexed((3, 2), "y = ScatterND(x, i, u)", [[0, 2], [-4, 0], [2**62, 0], [1, 1]], (4,))
    boxes = {
        "r": [[0, 0, 2, 2], [0, np.nan, 2, 2], [0, 0, 1e7, 2], [0, 0, 2, 2]],
        "n": [0, 0, 0, 1],
    }
    pooled = case(
        (1, 2, 4, 4), "y = RoiAlign(x, r, n)", more="float[4,4] r, int64[4] n", feeds=boxes
    )
    lengths = (8, 7, 600)
    inverses = [
        case((2, n // 2 + 1, 2), "y = DFT<inverse=1, onesided=1>(x, n)", n=n) for n in lengths
    ]
    written, regions, *signals = run_together([far, pooled, *inverses])

    expected = far[1]["x"].copy()
    expected[1, 1] = far[1]["u"][3]
    assert np.array_equal(written["y"], expected)
    assert np.isnan(regions["y"]).reshape(4, 2).tolist() == [[False] * 2] + [[True] * 2] * 3
    for n, (_, feeds), signal in zip(lengths, inverses, signals, strict=True):
        right = np.fft.irfft(feeds["x"] @ [1, 1j], n).astype(np.float32)
        assert_close(signal["y"], right[..., None])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = ScatterElements(x, far, x)", "expected indices from -2 to 1, got 2"),
        ("y = DFT<onesided=1>(x)", "a last axis of 1, got 2x2"),
        ("y = DFT(x, prime)", "no prime factor over 2048, got 2053"),
        ("y = SplitToSequence(x)", "output 'y': expected a tensor, got a sequence"),
        ("s = SplitToSequence(x) y = Neg(s)", "got a sequence"),
        ("s = SplitToSequence(x) y = SequenceAt(s, prime)", "a sequence of 2, got 2053"),
        (
            "s = SplitToSequence(x) m = Det(x) i = Cast<to=7>(m) y = SequenceAt(s, i)",
            "expected constant position",
        ),
        ("y = Unique(x)", "the shape of its result depends on data"),
    ],
)
def test_refusals(body, message):
    assert message in refusal((2, 2), body, far=[[0, 1], [2, 0]], prime=2053)
