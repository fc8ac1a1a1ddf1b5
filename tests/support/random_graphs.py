"""Seeded graphs with odd sizes, branches, broadcasts and groups, for comparison with an oracle."""

import math

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Elu", "Abs", "Neg", "Erf")
_MOST_ELEMENTS = 30_000


class _Grower:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.shapes = {"x": (self.pick([1, 1, 2]), self.pick([3, 4, 12, 20]), *self.some(2, 3, 12))}

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def some(self, count, low, high):
        return self.random.integers(low, high + 1, count).tolist()

    def constant(self, value):
        self.weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, shape, scale=1.0):
        return self.constant(np.asarray(self.random.normal(size=shape) * scale, np.float32))

    def add(self, op, inputs, *shapes, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(len(shapes))]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        self.shapes.update(zip(names, map(tuple, shapes), strict=True))
        return names if len(names) > 1 else names[0]

    def reshape(self, x, shape):
        return self.add("Reshape", [x, self.constant(list(shape))], shape)

    def activation(self, x, shape):
        return self.add(self.pick(_ACTIVATIONS), [x], shape)

    def silu(self, x, shape):
        return self.add("Mul", [x, self.add("Sigmoid", [x], shape)], shape)

    def binary(self, x, shape):
        if self.pick([True, False]):
            other = self.pick([name for name, found in self.shapes.items() if found == shape])
        else:
            other = self.normal([self.pick([1, n]) for n in shape][self.pick([0, 1, 1, 4]) :])
        inputs = self.pick([[x, other], [other, x]])
        return self.add(self.pick(["Add", "Add", "Sub", "Mul", "Max", "Min"]), inputs, shape)

    def conv(self, x, shape):
        groups = self.pick([1, *(g for g in (1, 2, 3, shape[1]) if shape[1] % g == 0)])
        k, stride, dilation = self.pick([1, 1, 3]), self.pick([1, 1, 1, 2]), self.pick([1, 1, 2])
        channels = shape[1] if self.pick([True, False]) else groups * self.pick([1, 2, 5])
        depth = shape[1] // groups
        weights = [
            self.normal((channels, depth, k, k), (depth * k * k) ** -0.5),
            self.normal([channels]),
        ]
        result = (shape[0], channels, *((n - 1) // stride + 1 for n in shape[2:]))
        window = {
            "strides": [stride] * 2,
            "dilations": [dilation] * 2,
            "pads": [k // 2 * dilation] * 4,
        }
        return self.add("Conv", [x, *weights], result, group=groups, **window)

    def pool(self, x, shape):
        op = self.pick(["MaxPool", "AveragePool"])
        return self.add(op, [x], shape, kernel_shape=[3, 3], pads=[1] * 4)

    def gate(self, x, shape):
        axes = self.pick([[2, 3], [1], [3]])
        small = [1 if axis in axes else n for axis, n in enumerate(shape)]
        mean = self.add("ReduceMean", [x, self.constant(axes)], small)
        return self.add("Mul", [x, self.add("Sigmoid", [mean], small)], shape)

    def softmax(self, x, shape):
        return self.add("Softmax", [x], shape, axis=self.pick([1, 2, 3]))

    def dense(self, x, shape):
        width = self.pick([1, 5, 17])
        return self.add(
            "MatMul", [x, self.normal((shape[3], width), shape[3] ** -0.5)], (*shape[:3], width)
        )

    def transpose(self, x, shape):
        perm = self.random.permutation(4).tolist()
        return self.add("Transpose", [x], [shape[axis] for axis in perm], perm=perm)

    def regroup(self, x, shape):
        n, c, h, w = shape
        return self.reshape(
            x, self.pick([(n, c, w, h), (n, c, 1, h * w), (n, c * h, w, 1), (1, n * c, h, w)])
        )

    def shuffle(self, x, shape):
        n, c, h, w = shape
        groups = self.pick([g for g in (1, 2, 2, 3, 4) if c % g == 0])
        split = self.reshape(x, (n, groups, c // groups, h, w))
        moved = self.add("Transpose", [split], (n, c // groups, groups, h, w), perm=[0, 2, 1, 3, 4])
        return self.reshape(moved, shape)

    def slice(self, x, shape):
        axis, step = self.pick([1, 2, 3]), self.pick([1, 2, -1, -2, 3])
        start = self.pick(range(min(shape[axis], 2))) if step > 0 else -1
        length = len(range(shape[axis])[start::step])
        bounds = [self.constant([value]) for value in (start, 10**6 * step, axis, step)]
        return self.add("Slice", [x, *bounds], (*shape[:axis], length, *shape[axis + 1 :]))

    def tile(self, x, shape):
        repeats = [1, *self.some(3, 1, 2)]
        return self.add("Tile", [x, self.constant(repeats)], np.multiply(shape, repeats).tolist())

    def join(self, parts, axis):
        shape = list(self.shapes[parts[0]])
        shape[axis] = sum(self.shapes[part][axis] for part in parts)
        return self.add("Concat", parts, shape, axis=axis)

    def concat(self, x, shape):
        axis = self.pick([0, 1, 1, 1, 2, 3])
        rest = shape[:axis], shape[axis + 1 :]
        fitting = [
            n for n, s in self.shapes.items() if len(s) == 4 and (s[:axis], s[axis + 1 :]) == rest
        ]
        return self.join(
            [self.pick(fitting), x, self.activation(x, shape)][self.pick([0, 1]) :], axis
        )

    def split_and_join(self, x, shape):
        axis = self.pick([1, 1, 2])
        if shape[axis] < 2:
            return x
        sizes = [shape[axis] // 2, shape[axis] - shape[axis] // 2]
        shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
        a, b = self.add("Split", [x, self.constant(sizes)], *shapes, axis=axis)
        return self.join([*self.pick([(a, b), (a, b), (b, a)]), self.pool(b, shapes[1])], axis)

    def grow(self, steps):
        x = "x"
        for _ in range(steps):
            if self.random.random() < 0.15:
                x = self.pick([name for name, shape in self.shapes.items() if len(shape) == 4])
            moves = [self.conv] * 4 + [self.binary] * 3 + [self.activation, self.silu, self.pool]
            moves += [
                self.gate,
                self.softmax,
                self.dense,
                self.transpose,
                self.regroup,
                self.shuffle,
            ]
            moves += [self.slice, self.tile, self.concat, self.concat, self.split_and_join]
            small = math.prod(self.shapes[x]) < _MOST_ELEMENTS
            x = self.pick(moves if small else [self.slice])(x, self.shapes[x])


def random_graph(seed, steps=10):
    """A model and its feeds. Every loose end is an output, and so is one tensor on the way."""
    grower = _Grower(seed)
    grower.grow(steps)
    read = {name for node in grower.nodes for name in node.input}
    written = list(grower.shapes)[1:]
    outputs = dict.fromkeys([*(name for name in written if name not in read), grower.pick(written)])
    graph = helper.make_graph(
        grower.nodes,
        f"random{seed}",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, grower.shapes["x"])],
        [ValueInfoProto(name=name) for name in outputs],
        grower.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return model, {"x": grower.random.normal(size=grower.shapes["x"]).astype(np.float32)}
