"""Whole quantised models: ours by calibration, and ONNX Runtime's in each of its formats."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from edgeinfer.checking.calibration import quantise_model
from edgeinfer.checking.parity.noise import snr_db
from edgeinfer.generator.frontend.importer import import_model
from tests.models.test_published import mnist_in_batches, read_digits
from tests.support.batched import run_together
from tests.support.compiled import compile_model, onnxruntime_outputs, plan_model
from tests.support.convnet import ConvNet
from tests.support.trained import PHOTO_CLASSES, photo_feeds, trained


def calibrated(model, samples):
    graph = import_model(model)
    return quantise_model(model, graph.inputs, graph.outputs, samples)


def kernels_of(compiled, *operators):
    calls = [call for call in compiled.program.calls if call.kernel != "copy"]
    return [call.kernel for call in calls if call.operator.split("+")[0] in operators]


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
@pytest.mark.slow
def test_mnist_in_integers(target):
    digits = read_digits("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 500, 1, 28, 28)
    batches = [{"Input3": pixels} for pixels in digits.astype(np.float32)]
    compiled = compile_model(calibrated(mnist_in_batches(500), batches[:1]), target)
    assert [kernel[:5] for kernel in kernels_of(compiled, "Conv", "Gemm")] == ["int8 "] * 3
    answers = [compiled.run(feeds)["Plus214_Output_0"].argmax(1) for feeds in batches]
    labels = read_digits("t10k-labels-idx1-ubyte.gz", 8)
    assert np.count_nonzero(np.concatenate(answers) == labels) >= 9870


@pytest.mark.slow
def test_resnet50_loses_no_more_than_onnxruntime_does():
    builtin = trained("resnet50")
    photos = (*PHOTO_CLASSES, "astronaut", "rocket", "hubble_deep_field", "immunohistochemistry")
    samples = [photo_feeds(builtin, photo) for photo in photos]
    model = calibrated(builtin.model, samples)
    compiled = compile_model(model)
    assert {kernel[:5] for kernel in kernels_of(compiled, "Conv", "Gemm", "Add")} == {"int8 "}
    ours, theirs, classes = [], [], []
    for feeds in samples:
        exact = onnxruntime_outputs(builtin.model, feeds)["logits"]
        logits = compiled.run(feeds, threads=2)["logits"]
        ours.append(snr_db(logits, exact))
        theirs.append(snr_db(onnxruntime_outputs(model, feeds)["logits"], exact))
        classes.append(logits.argmax())
    print(f"edgeinfer {np.mean(ours):.2f} dB, ONNX Runtime {np.mean(theirs):.2f} dB")
    assert np.mean(ours) >= np.mean(theirs) - 1 > 20
    assert classes[:2] == list(PHOTO_CLASSES.values())


def mixed_network():
    net = ConvNet()
    x = net.relu(net.conv(net.input(1, 3, 14, 14), 8, 3))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net.relu6(net.conv(x, 8, 3, group=8)), 8)
    x = net.op("Add", x, net.op("Mul", y, net.op("Sigmoid", y)))
    y = net.op("AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    features = net.op("Concat", net.op("LeakyRelu", net.conv(x, 4)), y, axis=1)
    x = net.op("Flatten", net.op("GlobalAveragePool", features))
    x = net.op("MatMul", x, net.constant(net.random.normal(size=(12, 9))))
    weights, bias = net.random.normal(size=(9, 20)), net.random.normal(size=20)
    return net.model(features, net.op("Gemm", x, net.constant(weights), net.constant(bias)))


def noise(seed):
    return {"input0": np.random.default_rng(seed).standard_normal((1, 3, 14, 14), np.float32)}


def as_onnxruntime_writes_it(path, form, data, weights, per_channel):
    from onnxruntime import quantization

    samples = map(noise, range(4))
    quantization.quantize_static(
        mixed_network(),
        path,
        SimpleNamespace(get_next=lambda: next(samples, None)),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        # Without VNNI, ONNX Runtime's own sums of full-range products saturate.
        reduce_range=True,
        activation_type=quantization.QuantType[data],
        weight_type=quantization.QuantType[weights],
    )
    return onnx.load(path)


@pytest.mark.parametrize(
    "kinds",
    [
        [("QDQ", "QInt8", "QInt8", False), ("QOperator", "QUInt8", "QInt8", True)],
        pytest.param(
            [
                (form, *types, per_channel)
                for form in ("QDQ", "QOperator")
                for types in (("QUInt8", "QInt8"), ("QInt8", "QInt8"), ("QUInt8", "QUInt8"))
                for per_channel in (False, True)
            ],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_files_from_onnxruntimes_quantiser(kinds, tmp_path):
    models = [as_onnxruntime_writes_it(tmp_path / "model.onnx", *kind) for kind in kinds]
    results = run_together([(model, noise(0)) for model in models])
    for kind, model, actual in zip(kinds, models, results, strict=True):
        calls = plan_model(model).calls
        assert sum(call.kernel.startswith("int8 ") for call in calls) >= 10, kind
        for name, expected in onnxruntime_outputs(model, noise(0)).items():
            assert snr_db(actual[name], expected) > 35, (kind, name)
