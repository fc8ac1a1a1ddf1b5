"""Layers as dynamic quantisation writes them, and dense layers with 8-bit weights alone."""

import numpy as np

from tests.support.batched import text_model
from tests.support.operator_cases import case, normal


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    random = np.random.default_rng(shape)
    return random.integers(limits.min, limits.max, shape, endpoint=True).astype(dtype)


def scaled_sums(op, after=""):
    return f"""q, s, z = DynamicQuantizeLinear(x) both = Mul(s, ws) sums = {op}(q, w, z, wz)
               f = Cast<to=1>(sums) scaled = Mul(f, both) y = Add(b, scaled) {after}"""


def dense_weights(depth, count, dtype=np.int8, by_channel=True, centred=False):
    each = (count,) * by_channel
    return {
        "w": integers(dtype, depth, count),
        "wz": np.zeros(each, dtype) if centred else integers(dtype, *each),
        "ws": abs(normal(*each, 1)[..., 0]) / 100,
        "b": normal(count),
    }


def conv_weights(*shape, dtype=np.uint8):
    bias = normal(shape[0], *[1] * (len(shape) - 2))
    return {"w": integers(dtype, *shape), "wz": integers(dtype), "ws": 0.003, "b": bias}


def dynamic_layers():
    """Each is one call after its quantisation, and rounds nothing that the model does not."""
    dense = scaled_sums("MatMulInteger")
    yield case((2, 13, 64), dense, **dense_weights(64, 128, centred=True))
    yield case((1, 301), dense, **dense_weights(301, 77))
    yield case((19,), dense, **dense_weights(19, 3, np.uint8, by_channel=False))
    yield case((70, 500), dense, **dense_weights(500, 35, np.uint8, by_channel=False))
    without_lowest = dense_weights(40, 32, centred=True)
    yield case((9, 40), dense, **without_lowest | {"w": np.maximum(without_lowest["w"], -127)})
    residual = scaled_sums("MatMulInteger", "sum = Add(x, y) out = Relu(sum)")
    for width in (37, 64):
        yield case((15, width), residual, "out", **dense_weights(width, width, np.uint8))
    for shape, filters, attributes, last in [
        ((1, 10, 50), (35, 10, 3), "pads=[1,1], strides=[2]", False),
        ((2, 3, 11, 9), (19, 3, 3, 3), "pads=[1,2,0,1]", False),
        ((1, 32, 6, 7), (32, 32, 3, 3), "pads=[1,1,1,1]", True),
        ((1, 12, 5, 5), (6, 4, 2, 2), "group=3, pads=[1,1,1,1], dilations=[2,1]", True),
    ]:
        body = scaled_sums(f"ConvInteger<{attributes}>")
        yield case(shape, body, last=last, **conv_weights(*filters))


def byte_weights(rows, dtype, depth=37, count=75):
    """A language model's table, which its last layer shares."""
    body = """e = Gather(w, ids) embedded = DequantizeLinear(e, s, z) t = Transpose(w)
              d = DequantizeLinear(t, s, z) y = MatMul(x, d)"""
    weights = {"w": integers(dtype, count, depth), "s": 0.01, "z": integers(dtype)}
    ids = {"more": "int64[3] ids", "feeds": {"ids": [0, count - 1, -40]}}
    return case((rows, depth), body, "embedded y", **ids, **weights)


def feed_forward():
    """Two layers as ONNX Runtime's tool writes them, over any number of rows."""
    body = scaled_sums(
        "MatMulInteger",
        """hidden = Tanh(y) q2, s2, z2 = DynamicQuantizeLinear(hidden) both2 = Mul(s2, ws2)
           sums2 = MatMulInteger(q2, w2, z2, wz2) f2 = Cast<to=1>(sums2) scaled2 = Mul(f2, both2)
           biased = Add(scaled2, b2) out = Add(biased, x)""",
    )
    first = dense_weights(48, 200) | {"ws": abs(normal(200)) / 1000}
    second = {f"{name}2": value for name, value in dense_weights(200, 48, np.uint8).items()}
    return text_model("float[1, rows, 48] x", body, "out", **first, **second)
