"""Writes quantised ONNX layers, each with the values that integer arithmetic by hand gives it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

F32 = np.float32


@dataclass
class Value:
    """An 8-bit tensor, and the names of its scale and zero point."""

    name: str
    data: np.ndarray
    scale: F32
    zero: int
    encoding: list[str]

    @property
    def centred(self):
        return self.data.astype(np.int64) - self.zero


def windows(x, kernel, strides, dilations, pads, fill=0):
    """[n][c][y][x][ky][kx]"""
    padded = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]], constant_values=fill)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    every = sliding_window_view(padded, spans, axis=(2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


class QuantisedNet:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds, self.expected = [], [], {}, {}
        # Values that are no outputs, so that they may be fused away.
        self.inner = {}

    def constant(self, value):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def op(self, op_type, *inputs, **attributes):
        name = f"{op_type.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name=name, **attributes))
        return name

    def integers(self, shape, dtype, only=None):
        limits = np.iinfo(dtype)
        drawn = self.random.integers(limits.min, limits.max + 1, shape)
        return (drawn if only is None else self.random.choice(only, shape)).astype(dtype)

    def encoding(self, dtype, scale, zero=None):
        zero = self.integers((), dtype) if zero is None else dtype(zero)
        return F32(scale), int(zero), [self.constant(F32(scale)), self.constant(zero)]

    def input(self, shape, dtype=np.uint8, only=None, zero=None, scale=None):
        name = f"input{len(self.feeds)}"
        self.feeds[name] = self.integers(shape, dtype, only)
        scale = scale or self.random.uniform(0.01, 0.05)
        return Value(name, self.feeds[name], *self.encoding(dtype, scale, zero))

    def real(self, x):
        return self.op("DequantizeLinear", x.name, *x.encoding)

    def output(self, name, data):
        self.expected[name] = data

    def hidden(self, x):
        self.inner[x.name] = self.expected.pop(x.name)
        return x

    def _finish(self, name, steps_for, dtype, clip, scale=None):
        """`steps_for` gives the result before rounding, in steps of a given scale."""
        if clip:
            name = self.op("Clip", name, *(self.constant(F32(end)) for end in clip))
        if dtype is F32:
            return self.output(name, np.clip(steps_for(F32(1)), *(clip or (None, None))))
        # A few values saturate at each end, and a clip is narrower still.
        low, high = np.quantile(steps_for(F32(1)), [0.01, 0.99])
        low, high = (clip[0] - 1, clip[1] + 1) if clip else (min(low, 0), max(high, 0))
        zero = np.iinfo(dtype).min + round(255 * low / (low - high))
        scale, zero, encoding = self.encoding(dtype, scale or (high - low) / 255, zero)
        steps = np.rint(steps_for(scale))
        if clip:
            steps = np.clip(steps, *np.rint(F32(clip) / scale))
        data = np.clip(steps + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        result = Value(self.op("QuantizeLinear", name, *encoding), data, scale, zero, encoding)
        self.output(result.name, data)
        return result

    def _filters(self, x, shape, dtype, only, zeros, per_channel):
        values = self.integers(shape, dtype, only)
        count = shape[:1] if per_channel else ()
        scales = self.random.uniform(0.005, 0.01, count).astype(F32)
        zeros = self.integers(count, dtype) if zeros is None else np.full(count, zeros, dtype)
        stored = map(self.constant, (values, scales, zeros))
        name = self.op("DequantizeLinear", *stored, axis=0)
        bias = self.random.integers(-20000, 20000, shape[0]).astype(np.int32)
        unit = x.scale * scales
        bias_name = self.op("DequantizeLinear", self.constant(bias), self.constant(unit), axis=0)
        centred = (values.astype(np.int64).T - zeros).T
        return [name, bias_name], centred, bias, unit

    def conv(
        self, x, channels, kernel=(1, 1), strides=(1, 1), *, dilations=(1, 1), pads=None, group=1,
        weights=np.int8, only=None, zeros=0, per_channel=True, dtype=np.uint8, clip=None,
        scale=None, leaky=False,
    ):  # fmt: skip
        """`only` lists the weights' values; `zeros` of None draws their zero points.

        With `leaky` a LeakyRelu follows, and only its result is rounded.
        """
        pads = pads or [size // 2 for size in kernel] * 2
        shape = (channels, x.data.shape[1] // group, *kernel)
        names, w, bias, unit = self._filters(x, shape, weights, only, zeros, per_channel)
        attributes = {"strides": strides, "dilations": dilations, "pads": pads, "group": group}
        name = self.op("Conv", self.real(x), *names, **attributes)
        taps = windows(x.centred, kernel, strides, dilations, pads)
        taps = taps.reshape(len(taps), group, -1, *taps.shape[2:])
        sums = np.einsum("ngcyxij,gocij->ngoyx", taps, w.reshape(group, -1, *shape[1:]))
        sums = sums.reshape(len(sums), channels, *sums.shape[3:]) + bias[:, None, None]
        unit = np.reshape(unit, (-1, 1, 1))
        if leaky:
            return self._leaky_relu(name, sums.astype(F32) * unit, dtype)
        return self._scaled(name, sums, unit, dtype, clip, scale)

    def dense(self, x, channels, dtype=np.uint8):
        shape = (channels, x.data.shape[1])
        names, w, bias, unit = self._filters(x, shape, np.int8, None, 0, True)
        name = self.op("Gemm", self.real(x), *names, transB=1)
        return self._scaled(name, x.centred @ w.T + bias, unit, dtype, None)

    def _scaled(self, name, sums, unit, dtype, clip, scale=None):
        return self._finish(name, lambda s: sums.astype(F32) * (unit / s), dtype, clip, scale)

    def add(self, a, b, dtype=np.uint8, clip=None, scale=None):
        def steps(scale):
            return sum(x.centred.astype(F32) * (x.scale / scale) for x in (a, b))

        name = self.op("Add", self.real(a), self.real(b))
        return self._finish(name, steps, dtype, clip, scale)

    def multiply(self, a, b, dtype=np.uint8, clip=None, scale=None):
        def steps(scale):
            ratio = F32(float(a.scale) * float(b.scale) / float(scale))
            return (a.centred * b.centred).astype(F32) * ratio

        name = self.op("Mul", self.real(a), self.real(b))
        return self._finish(name, steps, dtype, clip, scale)

    def leaky_relu(self, x, dtype=np.uint8):
        return self._leaky_relu(self.real(x), x.centred.astype(F32) * x.scale, dtype)

    def _leaky_relu(self, name, real, dtype):
        name = self.op("LeakyRelu", name, alpha=0.25)
        return self._finish(name, lambda s: np.maximum(real, real / F32(4)) / s, dtype, None)

    def max_pool(self, x, kernel, strides, pads, dilations=(1, 1)):
        attributes = {"strides": strides, "pads": pads, "dilations": dilations}
        name = self.op("MaxPool", self.real(x), kernel_shape=kernel, **attributes)
        taps = windows(x.data, kernel, strides, dilations, pads, np.iinfo(x.data.dtype).min)
        name = self.op("QuantizeLinear", name, *x.encoding)
        self.output(name, taps.max(axis=(4, 5)))
        return Value(name, self.expected[name], x.scale, x.zero, x.encoding)

    def alternate_channels(self, x, start):
        bounds = (self.constant([value]) for value in (start, 1 << 30, 1, 2))
        name = self.op("Slice", x.name, *bounds)
        return Value(name, x.data[:, start::2], x.scale, x.zero, x.encoding)

    def average_pool(self, x, kernel=None, strides=(1, 1), pads=(0, 0, 0, 0), count_pads=0):
        if kernel is None:
            name, kernel = self.op("GlobalAveragePool", self.real(x)), x.data.shape[2:]
        else:
            attributes = {"strides": strides, "pads": pads, "count_include_pad": count_pads}
            name = self.op("AveragePool", self.real(x), kernel_shape=kernel, **attributes)
        sums, counts = (
            windows(values, kernel, strides, (1, 1), pads, fill).sum(axis=(4, 5)).astype(F32)
            for values, fill in ((x.centred, 0), (np.ones_like(x.centred), count_pads))
        )
        return self._finish(name, lambda s: sums * (x.scale / s / counts), np.uint8, None)

    def model(self):
        def declared(arrays):
            return [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in arrays.items()
            ]

        ends = declared(self.feeds), declared(self.expected)
        graph = helper.make_graph(self.nodes, "net", *ends, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
