"""A small classifier in float and in int8, for the tests of parity and accuracy loss."""

import logging
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx

from tests.support.measured import make_bundle, parse

CLASSES = 4


def samples(count, seed=0):
    """Each is bright in one channel or dark in all, which is its class: number % CLASSES."""
    random = np.random.default_rng(seed)
    images = random.normal(size=(count, 1, 3, 8, 8))
    for number, image in enumerate(images):
        image[0] += np.vstack([np.eye(3), -np.ones(3) / 2])[number % CLASSES, :, None, None]
    return list(images.astype(np.float32))


@cache
def original():
    """One weight of `coarse` is huge and meets only zeros, so the others get few steps."""
    random = np.random.default_rng(0)

    def weight(*shape):
        return (random.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5).astype(np.float32)

    w1, w2 = weight(16, 3, 3, 3), weight(16, 16, 3, 3)
    w1[0], w2[0, 0, 0, 0] = 0, 12
    return parse(
        """net (float[1, 3, 8, 8] image) => (float[1, 4] logits) {
            first = Conv<pads = [1, 1, 1, 1]>(image, w1)
            a = Relu(first)
            coarse = Conv<pads = [1, 1, 1, 1]>(a, w2, b2)
            b = Relu(coarse)
            third = Conv(b, w3)
            soft = Softsign(third)
            both = Concat<axis = 1>(soft, a)
            pooled = GlobalAveragePool(both)
            flat = Flatten(pooled)
            logits = Gemm<transB = 1>(flat, w4, b4)
        }""",
        **{"w1": w1, "w2": w2, "w3": weight(16, 16, 1, 1), "w4": weight(CLASSES, 32)},
        **{"b2": np.zeros(16, np.float32), "b4": np.zeros(CLASSES, np.float32)},
    )


@cache
def _quantised(form):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({"image": image} for image in samples(32))

        def get_next(self):
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder) / "float.onnx", Path(folder) / "int8.onnx"
        model = onnx.ModelProto.FromString(original().SerializeToString())
        del model.opset_import[1:]
        onnx.save(model, source)
        logging.disable(logging.WARNING)
        quantization.quantize_static(
            source,
            result,
            Reader(),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType.QUInt8,
        )
        logging.disable(logging.NOTSET)
        return onnx.load(result)


def qdq():
    return _quantised("QDQ")


def qlinear():
    return _quantised("QOperator")


def int8_bundle(directory, source=qdq, reference=None, *, with_float=True, **manifest_fields):
    make_bundle(directory, source, reference, precision="int8", **manifest_fields)
    if with_float:
        onnx.save(original(), directory / "reference" / "float.onnx")
    return directory
