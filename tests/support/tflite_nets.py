"""TFLite files of many small cases, each an operator or two on the file's own inputs."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from tests.support.tflite import RELU, RELU6, SAME, VALID, Net

DEPTHWISE = "DEPTHWISE_CONV_2D"
BOOL, INT32, FLOAT = ((), "bool"), ((), "int32"), ((), "float32")


def image(net, *shape, dtype="float32", steps=None):
    """A result of a pool, so its axes are in the graph's order and not in the file's."""
    return pool(net, "MAX_POOL_2D", net.input(*shape, dtype=dtype, steps=steps), 1, 1)


def pool(net, kind, x, size, stride, padding=SAME, **more):
    window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
    return net.op(kind, x, options="Pool2D", padding=padding, **window, **more)


def transpose_conv(net, x, weights, bias, shape, padding, **more):
    window = {"strideH": 2, "strideW": 2, "padding": padding} | more
    return net.op("TRANSPOSE_CONV", shape, weights, x, bias, options="TransposeConv", **window)


def movements(net, x):
    """Of a tensor of 1x6x4x8."""
    for kind in ("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"):
        options = kind.title().replace("_", "")
        for how in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
            net.label = f"{kind} {how}"
            net.op(kind, x, [12, 8], options=options, **how)
            net.op(kind, x, [5, 7], options=options, **how)
    net.label = "movement"
    net.op("SQUEEZE", net.op("RESHAPE", x, [1, -1, 8]), options="Squeeze", squeezeDims=[0])
    net.op("EXPAND_DIMS", x, [2])
    net.op("TRANSPOSE", x, [0, 2, 3, 1])
    net.op("CONCATENATION", x, net.op("REVERSE_V2", x, [2]), options="Concatenation", axis=-1)
    net.op("PACK", x, x, options="Pack", axis=1, valuesCount=2)
    net.op("UNPACK", x, options="Unpack", axis=2, num=4, count=4)
    net.op("SPLIT", np.array(3, np.int32), x, options="Split", numSplits=2, count=2, like=1)
    net.op("SPLIT_V", x, [2, -1], [1], options="SplitV", numSplits=2, count=2)
    net.op("SLICE", x, [0, 1, 0, 2], [1, 3, -1, 5])
    cut = (x, [0, 4, 1, -2], [1, 0, 9, 1], [1, -2, 1, -3])
    net.op("STRIDED_SLICE", *cut, options="StridedSlice", endMask=2)
    net.op("STRIDED_SLICE", *cut, options="StridedSlice", shrinkAxisMask=4)
    masks = {"ellipsisMask": 1, "newAxisMask": 2}
    net.op("STRIDED_SLICE", x, [0, 0, 2], [0, 0, 5], [1, 1, 1], options="StridedSlice", **masks)
    net.op("PAD", x, [[0, 0], [0, 1], [2, 1], [0, 0]])
    net.op("PAD", x, [[0, 0], [0, 0], [0, 0], [0, 4]])
    for mode in (0, 1):
        net.op("MIRROR_PAD", x, [[0, 0], [2, 1], [0, 3], [0, 0]], options="MirrorPad", mode=mode)
    net.op("TILE", x, [1, 2, 1, 2])
    net.op("GATHER", x, [3, 0, 3], options="Gather", axis=2)
    net.op("GATHER_ND", x, [[0, 5, 1], [0, 0, 3]])
    net.op("DEPTH_TO_SPACE", x, options="DepthToSpace", blockSize=2)
    net.op("SPACE_TO_DEPTH", x, options="SpaceToDepth", blockSize=2)
    batches = net.op("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [0, 2]])
    net.op("BATCH_TO_SPACE_ND", net.op("REVERSE_V2", batches, [0]), [2, 3], [[0, 1], [2, 0]])
    net.op("REDUCE_MAX", x, [1, 3], options="Reducer", keepDims=True)
    net.op("REDUCE_MIN", x, [2], options="Reducer")
    net.op("ARG_MAX", x, [3], options="ArgMax", outputType=2, to=INT32)
    net.op("ARG_MIN", x, [1], options="ArgMin", outputType=4, to=((), "int64"))
    net.label = "pool"
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        pool(net, kind, x, 3, 2)
        pool(net, kind, x, 2, 1, VALID, fusedActivationFunction=RELU)


def float_layers():
    net = Net()
    x = net.input(1, 9, 10, 6)

    def half(*shape):
        return net.op("DEQUANTIZE", net.weights(*shape, dtype="float16"), to=(shape, "float32"))

    net.label = "conv"
    net.conv(x, net.weights(5, 3, 3, 6), net.weights(5), 2, fusedActivationFunction=RELU6)
    net.conv(x, half(5, 3, 2, 6), half(5), 1, VALID, dilationHFactor=2)
    net.conv(x, net.weights(4, 1, 1, 3), net.weights(4), 3)
    net.conv(x, net.weights(1, 5, 5, 6), net.weights(6), 2, kind=DEPTHWISE)
    net.conv(x, net.weights(1, 3, 3, 12), net.weights(12), kind=DEPTHWISE, dilationWFactor=2)
    net.label = "transposed"
    for shape, padding in (([1, 18, 20, 4], SAME), ([1, 19, 21, 4], VALID), ([1, 17, 19, 4], SAME)):
        transpose_conv(net, x, net.weights(4, 3, 3, 6), net.weights(4), shape, padding, like=2)
    net.label = "dense"
    net.op("FULLY_CONNECTED", x, net.weights(7, 60), None, options="FullyConnected")
    kept = {"keepNumDims": True, "fusedActivationFunction": RELU}
    net.op("FULLY_CONNECTED", x, half(7, 6), half(7), options="FullyConnected", **kept)
    net.op("BATCH_MATMUL", x, x, options="BatchMatMul", adjY=True)
    movements(net, image(net, 1, 6, 4, 8))
    return net


def float_arithmetic():
    net = Net()
    x, y = image(net, 1, 3, 4, 5), net.input(4, 1)
    positive = net.op("EXP", x)
    for net.label in (
        *("ABS", "CEIL", "COS", "ELU", "FLOOR", "NEG", "RELU", "RELU6", "RELU_N1_TO_1"),
        *("RELU_0_TO_1", "ROUND", "SIGN", "SIN", "TANH", "HARD_SWISH", "LOGISTIC", "SQUARE"),
        *("LOG_SOFTMAX", "ZEROS_LIKE"),
    ):
        net.op(net.label, x)
    for net.label in ("LOG", "SQRT", "RSQRT"):
        net.op(net.label, positive)
    for net.label in ("ADD", "SUB", "MUL", "DIV"):
        net.op(net.label, x, y, options=net.label.title(), fusedActivationFunction=RELU6)
    for net.label in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD", "POW"):
        net.op(net.label, positive, y)
    for net.label in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
        net.op(net.label, net.op("ROUND", x), [0.0, 1, -1, 0, 0], to=BOOL)
    for net.label in ("MEAN", "SUM", "REDUCE_PROD"):
        net.op(net.label, x, [1, 2], options="Reducer")
    net.label = "logic"
    a, b = net.op("LESS", x, y, to=BOOL), net.op("GREATER", y, 0.0, to=BOOL)
    net.op("LOGICAL_NOT", net.op("LOGICAL_OR", a, b))
    net.op("REDUCE_ANY", net.op("LOGICAL_AND", a, b), [3], options="Reducer")
    net.op("REDUCE_ALL", a, [1], options="Reducer")
    net.op("SELECT", a, x, positive, like=1)
    net.op("SELECT_V2", b, x, y, like=1)
    net.label = "options"
    net.op("ADD_N", x, positive, x)
    net.op("PRELU", x, net.weights(1, 1, 5))
    net.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.1)
    net.op("GELU", x, options="Gelu", approximate=True)
    net.op("SOFTMAX", x, options="Softmax", beta=2.0)
    net.op("L2_NORMALIZATION", x, options="L2Norm")
    numbers = {"radius": 1, "bias": 2.0, "alpha": 0.3, "beta": 0.75}
    net.op("LOCAL_RESPONSE_NORMALIZATION", x, options="LocalResponseNormalization", **numbers)
    net.op("CUMSUM", x, [2], options="Cumsum", exclusive=True, reverse=True)
    net.op("PADV2", x, [[0, 0], [1, 0], [0, 1], [1, 0]], 7.0)
    pool(net, "L2_POOL_2D", x, 2, 2)
    # As MoveNet finds its key points.
    net.label = "indices"
    flat = net.op("RESHAPE", x, [12, 5])
    best = net.op("ARG_MAX", flat, [0], options="ArgMax", outputType=2, to=INT32)
    row, column = net.op("FLOOR_DIV", best, [4]), net.op("FLOOR_MOD", best, [4])
    places = net.op("PACK", row, column, options="Pack", axis=1, valuesCount=2)
    net.op("GATHER_ND", net.op("RESHAPE", x, [3, 4, 5]), places)
    net.op("CAST", net.op("FLOOR_DIV", net.op("SUB", best, [7], options="Sub"), [3]), to=FLOAT)
    net.op("ONE_HOT", row, [3], 2.0, -1.0, options="OneHot", axis=-1, to=FLOAT)
    net.op("EMBEDDING_LOOKUP", row, net.weights(3, 2), like=1)
    net.op("TOPK_V2", x, [2], to=[FLOAT, INT32])
    net.label = "spectrum"
    bins = net.op("RFFT2D", net.input(2, 3, 1, 25), [1, 32], to=((), "complex64"))
    net.op("COMPLEX_ABS", net.op("RESHAPE", bins, [2, 3, 17]), to=FLOAT)
    net.label = "sizes"
    shape = net.op("SHAPE", x, options="Shape", outType=2, to=INT32)
    net.op("BROADCAST_TO", y, net.op("BROADCAST_ARGS", shape, [2, 1, 1, 1]))
    net.op("FILL", shape, 1.5, to=FLOAT)
    net.op("RANGE", np.array(1, np.int32), net.op("RANK", x, to=INT32), np.array(2, np.int32))
    return net


def quantised_layers(dtype):
    """The older uint8 files have one scale for a layer's weights, and a zero point."""
    net, middle = Net(), 128 * (dtype == "uint8")

    def real(scale, zero=0):
        return (), dtype, (scale, middle + zero)

    def layer(*shape, axis=0, scale=0.05):
        if dtype == "uint8":
            steps = (0.004, 121)
        else:
            steps = (net.random.uniform(0.002, 0.006, shape[axis]).astype(np.float32), 0, axis)
        bias = net.random.integers(-3000, 3000, shape[axis]).astype(np.int32)
        bias_steps = (np.float32(scale) * np.float32(steps[0]), 0)
        return net.weights(*shape, dtype=dtype, steps=steps), net.constant(bias, bias_steps)

    x, y = (net.input(1, 9, 10, 6, dtype=dtype, steps=real(0.05, zero)[2]) for zero in (-9, 20))
    result = real(0.2, -5)
    net.label = "conv"
    net.conv(x, *layer(5, 3, 3, 6), 2, fusedActivationFunction=RELU6, to=result)
    net.conv(x, *layer(16, 3, 3, 6), dilationHFactor=2, dilationWFactor=2, to=result)
    padded = net.op("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    net.conv(padded, *layer(5, 3, 3, 6), 2, VALID, to=result)
    net.conv(x, *layer(1, 5, 5, 6, axis=3), 2, kind=DEPTHWISE, to=result)
    net.conv(x, *layer(1, 10, 4, 12, axis=3), kind=DEPTHWISE, to=result)
    transpose_conv(net, x, *layer(4, 3, 3, 6), [1, 18, 20, 4], SAME, to=result)
    net.op("FULLY_CONNECTED", x, *layer(7, 60), options="FullyConnected", to=result)
    for net.label in ("ADD", "SUB", "MUL"):
        net.op(net.label, x, y, options=net.label.title(), to=real(0.11, 3))
        row = net.weights(6, dtype=dtype, steps=real(0.01)[2])
        net.op(net.label, x, row, options=net.label.title(), to=real(0.11, 3))
    net.label = "function"
    net.op("LOGISTIC", x, to=real(1 / 256, -128))
    net.op("TANH", x, to=real(1 / 128))
    net.op("SOFTMAX", x, options="Softmax", beta=1.0, to=real(1 / 256, -128))
    net.op("HARD_SWISH", x, to=real(0.03, -100))
    net.op("RELU", x, to=real(0.03, -128))
    net.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.1, to=real(0.03, -100))
    net.op("MEAN", x, [1, 2], options="Reducer", to=real(0.01, 4))
    net.op("QUANTIZE", x, to=((), "int8" if middle else "uint8", (0.07, 100)))
    net.op("QUANTIZE", net.input(3, 5), to=real(0.01))
    net.op("DEQUANTIZE", x, to=FLOAT)
    if dtype == "uint8":
        net.op("CONCATENATION", x, y, options="Concatenation", axis=3, to=real(0.06))
    movements(net, image(net, 1, 6, 4, 8, dtype=dtype, steps=real(0.1, 7)[2]))
    return net


def quantised_functions(seed):
    """On all 256 values, with scales as calibration would choose them, and some in chains."""
    net = Net()
    net.random = np.random.default_rng(seed)
    scale, zero = net.random.uniform(0.01, 0.2), int(net.random.integers(-60, 60))
    x = net.input(1, 33, 33, 2, dtype="int8", steps=(scale, zero))
    values = (np.arange(-128, 128) - zero) * scale

    def covering(results):
        low, high = min(results.min(), 0), max(results.max(), 0)
        return (), "int8", ((high - low) / 255, round(-128 - low * 255 / (high - low)))

    def weights(*shape):
        return net.weights(*shape, dtype="int8", steps=(1 / 127, 0))

    for net.label, results in {
        "HARD_SWISH": values * np.clip(values / 6 + 0.5, 0, 1),
        "ABS": np.abs(values),
        "ELU": np.maximum(values, -1),
        "GELU": np.maximum(values, -0.2),
        "RELU6": np.array([6]),
    }.items():
        net.op(net.label, x, to=covering(results))
    for net.label, results in {
        "PRELU": values,
        "SQUARED_DIFFERENCE": values**2,
        "BATCH_MATMUL": 2 * values,
    }.items():
        second = weights(2, 3) if net.label == "BATCH_MATMUL" else weights(1, 1, 2)
        options = "BatchMatMul" if net.label == "BATCH_MATMUL" else None
        net.op(net.label, x, second, options=options, to=covering(results))
    for net.label, results in {"MEAN": values / 4, "SUM": values * 6}.items():
        net.op(net.label, x, [2], options="Reducer", to=covering(results))
        net.op(net.label, x, [1, 2], options="Reducer", keepDims=True, to=covering(results))
    net.label = "DeepLab's end"
    net.op("RESIZE_BILINEAR", x, [513, 257], options="ResizeBilinear", alignCorners=True)
    net.label = "softmax"
    lines = net.op("RESHAPE", x, [2, -1])
    for each in (x, lines):
        net.op("SOFTMAX", each, options="Softmax", beta=1.0, to=((), "int8", (1 / 256, -128)))
    net.label = "chain"
    gate = net.op("LOGISTIC", x, to=((), "int8", (1 / 256, -128)))
    swish = net.op("MUL", x, gate, options="Mul", to=covering(np.maximum(values, -0.28)))
    coarser = net.op("QUANTIZE", swish, to=covering(values * 1.3))
    net.op("QUANTIZE", coarser, to=covering(values / 3))
    return net


def dynamic_range_layers():
    net = Net()
    x = net.input(2, 7, 6, 8)

    def weights(*shape, axis=None):
        scales = 0.004 if axis is None else net.random.uniform(0.002, 0.006, shape[axis])
        return net.weights(*shape, dtype="int8", steps=(scales, 0, axis or 0))

    net.label = "conv"
    net.conv(x, weights(5, 3, 3, 8), net.weights(5), fusedActivationFunction=RELU)
    net.conv(x, weights(5, 3, 3, 8, axis=0), net.weights(5), 2)
    net.conv(x, weights(1, 3, 3, 8, axis=3), net.weights(8), kind=DEPTHWISE)
    transpose_conv(net, x, weights(4, 2, 2, 8, axis=0), None, [2, 14, 12, 4], SAME, like=2)
    for has_offset in (False, True):
        net.label = f"dense {has_offset}"
        how = {"asymmetricQuantizeInputs": has_offset}
        for axis in (None, 0):
            layer = weights(7, 48, axis=axis), net.weights(7)
            net.op("FULLY_CONNECTED", x, *layer, options="FullyConnected", **how)
        # With two batch axes, LiteRT mixes up the rows' scales.
        net.op("BATCH_MATMUL", net.input(2, 6, 8), weights(8, 4), options="BatchMatMul", **how)
    net.label = "weights alone"
    net.op("ADD", x, net.op("DEQUANTIZE", weights(8), to=((8,), "float32")), options="Add")
    return net


def mediapipe_layers(pool_padding=2):
    """XNNPACK, which alone has these, needs declared shapes. Padding 1 is SAME, and 2 VALID."""
    net = Net()
    x = net.input(1, 6, 8, 4)
    layer = net.weights(3, 2, 2, 4), net.weights(3)
    strides = struct.pack("<3i", 1, 2, 2)
    net.op("Convolution2DTransposeBias", x, *layer, custom=strides, to=((1, 12, 16, 3),))
    window = struct.pack("<6i", pool_padding, 2, 2, 2, 2, 0) + bytes(16)
    pooled = net.op("MaxPoolingWithArgmax2D", x, custom=window, to=[((1, 3, 4, 4),)] * 2)
    net.op("MaxUnpooling2D", *pooled, custom=window, to=((1, 6, 8, 4),))
    return net


def detections(net, dtype="float32", background=1, anchors=70, **changes):
    options = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 19}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    places = net.random.uniform(0.2, 0.7, (anchors, 4)).astype(np.float32)
    is_float = dtype == "float32"
    steps = [None] * 3 if is_float else [(0.03, 130), (1 / 256, 0), (1 / 255, 0)]
    return net.op(
        "TFLite_Detection_PostProcess",
        net.input(1, anchors, 4, dtype=dtype, steps=steps[0]),
        net.input(1, anchors, 19 + background, dtype=dtype, steps=steps[1]),
        net.constant(places if is_float else (places * 255).astype(dtype), steps[2]),
        custom=flexbuffers.Dumps({name: v for name, v in options.items() if v is not None}),
        to=[FLOAT] * 4,
    )


def detectors():
    """Scores in bytes have many ties, whose order decides what is kept."""
    net = Net()
    for dtype in ("float32", "uint8"):
        for changes in (
            {"max_detections": 4},
            {"max_detections": 3, "max_classes_per_detection": 3, "background": 0},
            {"use_regular_nms": True, "max_detections": 40, "detections_per_class": 3},
            {"use_regular_nms": True, "max_detections": 40, "nms_score_threshold": 0.995},
        ):
            net.label = f"{dtype} {changes}"
            detections(net, dtype, **changes)
    return net


def small_classifier(seed=0):
    """Takes and gives uint8, and is int8 inside. Another seed is the same model, retrained."""
    net = Net()
    net.random = np.random.default_rng(seed)

    def real(name, scale, zero):
        return (), "int8", (scale * (1 + seed / 10), zero + seed), name

    def layer(x, name, *shape, axis=0):
        scales = net.random.uniform(0.002, 0.006, shape[axis]).astype(np.float32)
        weights = net.weights(*shape, dtype="int8", steps=(scales, 0, axis))
        net.graph.tensors[weights].name = f"{name} weights"
        bias = net.random.integers(-900, 900, shape[axis]).astype(np.int32)
        return x, weights, net.constant(bias, (scales * net.steps(x)[0][0], 0))

    x = net.input(1, 8, 8, 3, dtype="uint8", steps=(1 / 128, 128), name="picture")
    x = net.op("QUANTIZE", x, to=((), "int8", (1 / 128, 0)))
    x = net.conv(*layer(x, "stem", 8, 3, 3, 3), 2, to=real("stem", 0.02, -9))
    x = net.conv(*layer(x, "pointwise", 12, 1, 1, 8), to=real("features", 0.02, 4))
    x = net.op("MEAN", x, [1, 2], options="Reducer", to=real("mean", 0.01, 0))
    dense = layer(x, "dense", 5, 12)
    x = net.op("FULLY_CONNECTED", *dense, options="FullyConnected", to=real("logits", 0.01, 0))
    x = net.op("SOFTMAX", x, options="Softmax", beta=1.0, to=((), "int8", (1 / 256, -128)))
    net.op("QUANTIZE", x, to=((), "uint8", (1 / 256, 0), "scores"))
    return net


NETS = {
    "float layers": float_layers,
    "float arithmetic": float_arithmetic,
    "int8": lambda: quantised_layers("int8"),
    "uint8": lambda: quantised_layers("uint8"),
    "dynamic range": dynamic_range_layers,
    "mediapipe": mediapipe_layers,
    "detectors": detectors,
}
