"""Seeded graphs whose batch, height and width vary, and sizes to run them at."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

RANGES = {"batch": (0, 3), "height": (2, 21), "width": (3, 26)}
_LAST = 2**63 - 1


class _Grower:
    """Knows each image's channels, its least and greatest sides, and which have equal sides."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.name, self.nodes, self.weights = f"ranged{seed}", [], []
        sides = np.array([RANGES["height"], RANGES["width"]])
        self.images = {"x": (self.pick([3, 4, 12, 20]), sides, "x")}

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def constant(self, value, dtype=None):
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, *shape, scale=1.0):
        return self.constant(self.random.normal(size=shape) * scale, np.float32)

    def op(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def image(self, name, like, channels=None, sides=None):
        known = self.images[like]
        kept = known[1:] if sides is None else (np.array(sides), name)
        self.images[name] = (channels or known[0], *kept)
        return name

    def lengths(self, x, start, end):
        return self.op("Shape", x, start=start, end=end)

    def activation(self, x, channels, sides):
        return self.image(self.op(self.pick(["Relu", "Tanh", "HardSwish", "Abs"]), x), x)

    def binary(self, x, channels, sides):
        alike = [
            n for n, (c, _, k) in self.images.items() if (c, k) == (channels, self.images[x][2])
        ]
        other = self.pick([self.pick(alike), self.normal(channels, 1, 1)])
        return self.image(self.op(self.pick(["Add", "Add", "Sub", "Max"]), other, x), x)

    def conv(self, x, channels, sides):
        groups = self.pick([1, 1, channels, 2 - channels % 2])
        k, stride = self.pick([1, 3, 3, 7 if channels == 3 else 2]), self.pick([1, 1, 2])
        outputs = channels if self.pick([True, False]) or groups > 2 else self.pick([2, 10, 34])
        depth = channels // groups
        weights = self.normal(outputs, depth, k, k, scale=(depth * k * k) ** -0.5)
        window = {"pads": [(k - 1) // 2] * 2 + [k // 2] * 2}
        window = self.pick([window, window, {"auto_pad": "SAME_UPPER"} if k > 1 else window])
        y = self.op(
            "Conv", x, weights, self.normal(outputs), group=groups, strides=[stride] * 2, **window
        )
        return self.image(y, x, outputs, None if stride == 1 else (sides + 1) // 2)

    def upconv(self, x, channels, sides):
        k = self.pick([2, 4])
        weights = self.normal(channels, 5, k, k, scale=channels**-0.5)
        y = self.op("ConvTranspose", x, weights, strides=[2, 2], pads=[k // 2 - 1] * 4)
        return self.image(y, x, 5, sides * 2)

    def pool(self, x, channels, sides):
        op = self.pick(["MaxPool", "AveragePool"])
        if sides.min() < 2 or self.pick([True, False]):
            return self.image(self.op(op, x, kernel_shape=[3, 3], pads=[1] * 4), x)
        ceil = self.pick([0, 1])
        y = self.op(op, x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=ceil)
        return self.image(y, x, sides=(sides + ceil) // 2)

    def gate(self, x, channels, sides):
        op, axes = self.pick(["ReduceMean", "ReduceMax"]), self.pick([[2, 3], [1], [3]])
        return self.image(self.op("Mul", x, self.op("Sigmoid", self.op(op, x, axes))), x)

    def softmax(self, x, channels, sides):
        return self.image(self.op("Softmax", x, axis=self.pick([1, 2, 3])), x)

    def transpose(self, x, channels, sides):
        return self.image(self.op("Transpose", x, perm=[0, 1, 3, 2]), x, sides=sides[::-1])

    def slice(self, x, channels, sides):
        axis = self.pick([0, 1])
        cuts = [(0, _LAST, 2), (-1, -_LAST, -1), (-3, _LAST, 1), (0, 4, 1)]
        start, end, step = self.pick(cuts + [(1, _LAST, 1), (0, -1, 3)] * int(sides[axis, 0] > 1))
        sides = sides.copy()
        sides[axis] = [len(range(n)[start:end:step]) for n in sides[axis]]
        return self.image(self.op("Slice", x, [start], [end], [2 + axis], [step]), x, sides=sides)

    def pad(self, x, channels, sides):
        mode = self.pick(["constant", "edge", "wrap", "reflect" if sides.min() > 1 else "edge"])
        y = self.op("Pad", x, [0, 0, 1, 0, 0, 0, 1, 1], mode=mode)
        return self.image(y, x, sides=sides + np.array([[2], [1]]))

    def pad_to_a_multiple(self, x, channels, sides):
        missing = self.op("Mod", self.op("Neg", self.lengths(x, 2, 4)), [4])
        y = self.op("Pad", x, self.op("Concat", [0] * 6, missing, axis=0))
        return self.image(y, x, sides=(sides + 3) // 4 * 4)

    def resize(self, x, channels, sides):
        transform = self.pick(["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"])
        how = {"mode": self.pick(["nearest", "linear"]), "nearest_mode": "floor"}
        how["coordinate_transformation_mode"] = transform
        if self.pick([True, False]):
            y = self.op("Resize", x, "", self.constant([1, 1, 2, 2], np.float32), **how)
            return self.image(y, x, sides=sides * 2)
        other = self.pick(list(self.images))
        y = self.op("Resize", x, "", "", self.lengths(other, 2, 4), axes=[2, 3], **how)
        return self.image(y, other, channels)

    def concat(self, x, channels, sides):
        alike = self.pick([n for n, known in self.images.items() if known[2] == self.images[x][2]])
        if self.pick([True, False]):
            y = self.op("Concat", alike, x, axis=1)
            return self.image(y, x, channels + self.images[alike][0])
        y = self.op("Concat", self.op("Relu", x), x, axis=3)
        return self.image(y, x, sides=sides * [[1], [2]])

    def attend(self, x, channels, sides):
        pixels = self.op("ReduceProd", self.lengths(x, 2, 4))
        flat = self.op("Reshape", x, self.op("Concat", [0, 0], pixels, axis=0))
        tokens = self.op("Transpose", flat, perm=[0, 2, 1])
        queries = self.op("MatMul", tokens, self.normal(channels, channels, scale=1 / channels))
        weights = self.op("Softmax", self.op("MatMul", queries, flat))
        mixed = self.op("Add", self.op("MatMul", weights, tokens), tokens)
        back = self.op("Transpose", mixed, perm=[0, 2, 1])
        return self.image(self.op("Reshape", back, self.op("Shape", x), allowzero=1), x)

    def positions(self, x, channels, sides):
        width = self.op("Gather", self.op("Shape", x), 3)
        steps = self.op("Cast", self.op("Range", 0, width, 1), to=TensorProto.FLOAT)
        share = self.op("Div", steps, self.op("Cast", width, to=TensorProto.FLOAT))
        return self.image(self.op("Add", x, share), x)

    def assign_by_mask(self, x, channels, sides):
        """x[x < 0] *= 2, which a rounding near 0 does not upset."""
        places = self.op("NonZero", self.op("Less", x, self.constant(0, np.float32)))
        self.nodes[-1].name = f"{self.name}_{places}"
        rows = self.op("Transpose", places)
        picked = self.op("GatherND", x, rows)
        return self.image(self.op("ScatterND", x, rows, self.op("Add", picked, picked)), x)

    def grow(self, steps):
        x = "x"
        for _ in range(steps):
            x = self.pick(list(self.images)) if self.random.random() < 0.15 else x
            channels, sides, _ = self.images[x]
            moves = [self.conv] * 5 + [self.binary] * 2 + [self.activation, self.pool, self.gate]
            moves += [self.softmax, self.transpose, self.slice, self.positions, self.assign_by_mask]
            if sides[:, 1].prod() < 700:
                moves += [self.upconv, self.pad, self.pad_to_a_multiple, self.resize, self.resize]
                moves += [self.concat, self.concat, self.attend]
            x = self.pick(moves)(x, channels, sides)


def ranged_graph(seed, steps=10):
    """A model, and its `shapes`. Every loose end is an output."""
    grower = _Grower(seed)
    grower.grow(steps)
    read = {name for node in grower.nodes if node.op_type != "Shape" for name in node.input}
    declared = ["batch", grower.images["x"][0], "height", "width"]
    graph = helper.make_graph(
        grower.nodes,
        grower.name,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, declared)],
        [ValueInfoProto(name=name) for name in list(grower.images)[1:] if name not in read],
        grower.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    return model, {"x": tuple(RANGES.get(size, size) for size in declared)}


def sizes_to_try(seed, count=3):
    """Both ends, one picture of the least size, and seeded sizes."""
    random = np.random.default_rng(seed)
    least, most = ({name: ends[end] for name, ends in RANGES.items()} for end in (0, 1))
    drawn = [
        {name: int(random.integers(max(low, 1), high + 1)) for name, (low, high) in RANGES.items()}
        for _ in range(count)
    ]
    return [most, least, least | {"batch": 1}, *drawn]
