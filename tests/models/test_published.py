"""Models that other people trained and exported, against ONNX Runtime."""

import gzip
from pathlib import Path

import numpy as np
import onnx
import pytest
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image

from edgeinfer.checking.parity import check_parity
from edgeinfer.generator.frontend.importer import import_model
from tests.support.compiled import (
    assert_close,
    assert_matches_onnxruntime,
    compile_model,
    onnxruntime_outputs,
)
from tests.support.measured import here, make_bundle, with_weight
from tests.support.published import data_file

slow = pytest.mark.slow


def astronaut(height, width):
    """Blue, green and red planes of 0 to 255, as both detectors were trained on."""
    pixels = np.asarray(Image.fromarray(skimage.data.astronaut()).resize((width, height)))
    return pixels[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32)


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
@slow
def test_fastestdet_sees_a_person(target):
    model = onnx.load(data_file("FastestDet.onnx"))
    feeds = {model.graph.input[0].name: astronaut(352, 352) / 255}
    (found,) = assert_matches_onnxruntime(model, feeds, target).run(feeds).values()
    cells = found.reshape(85, -1)
    assert cells[5:, cells[0].argmax()].argmax() == 0


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
@slow
def test_yunet_sees_a_face(target):
    model, feeds = onnx.load(data_file("yunet_n_dynamic.onnx")), {"input": astronaut(160, 192)}
    compiled = assert_matches_onnxruntime(model, feeds, target, shapes={"input": (1, 3, 160, 192)})
    found = compiled.run(feeds)
    assert max((found[f"cls_{n}"] * found[f"obj_{n}"]).max() for n in (8, 16, 32)) > 0.5


@pytest.mark.parametrize(
    ("target", "tokens"), [("native", 128), pytest.param("pi-cm4", 19, marks=slow)]
)
def test_minilm_with_padding_masked(target, tokens):
    try:
        model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except OSError as error:
        pytest.skip(f"the model is out of reach: {error}")
    feeds = {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, tokens)),
        "attention_mask": (np.arange(tokens)[None] < tokens - 5).astype(np.int64),
        "token_type_ids": np.zeros((1, tokens), np.int64),
    }
    shapes = dict.fromkeys(feeds, (1, tokens))
    compiled = assert_matches_onnxruntime(model, feeds, target, shapes=shapes)
    kernels = [call.kernel for call in compiled.program.calls]
    assert [kernels.count(name) for name in ("attention", "layer norm", "copy")] == [6, 13, 0]


def read_digits(name, header):
    return np.frombuffer(gzip.decompress(data_file(name).read_bytes()), np.uint8, offset=header)


def mnist_in_batches(batch):
    """The file is fixed to one digit, in its input and in the Reshape before its last layer."""
    model = onnx.load(data_file("mnist-8.onnx"))
    del model.graph.value_info[:]
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    for stored in model.graph.initializer:
        if onnx.numpy_helper.to_array(stored).tolist() == [1, 256]:
            stored.CopyFrom(onnx.numpy_helper.from_array(np.int64([batch, 256]), stored.name))
    return model


@pytest.mark.parametrize(
    ("target", "batch"),
    [
        ("native", 500),
        pytest.param("native", 1, marks=slow),
        ("pi-cm4", 500),
    ],
)
@slow
def test_mnist_gives_the_same_answer_on_every_test_digit(target, batch):
    digits = read_digits("t10k-images-idx3-ubyte.gz", 16).reshape(-1, batch, 1, 28, 28)
    model = mnist_in_batches(batch)
    compiled, answers = compile_model(model, target), []
    for pixels in digits.astype(np.float32):
        (actual,) = compiled.run({"Input3": pixels}).values()
        (expected,) = onnxruntime_outputs(model, {"Input3": pixels}).values()
        assert_close(actual, expected)
        assert actual.argmax(1).tolist() == expected.argmax(1).tolist()
        answers += actual.argmax(1).tolist()
    assert np.count_nonzero(answers == read_digits("t10k-labels-idx1-ubyte.gz", 8)) == 9891


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
@slow
def test_mnist_as_it_was_published(target):
    digit = read_digits("t10k-images-idx3-ubyte.gz", 16)[:784].reshape(1, 1, 28, 28)
    model = onnx.load(data_file("mnist-8.onnx"))
    assert_matches_onnxruntime(model, {"Input3": digit.astype(np.float32)}, target)


def seeded_weight(random, shape, reader, position):
    """Values that keep the activations alive, and of a steady size."""
    if len(shape) > 1 and np.prod(shape[1:]) > 1:
        fan_in = np.prod(shape[1:]) if shape[0] > 1 else shape[-1]
        return random.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / fan_in))
    scales = (reader.op_type, position) in (("BatchNormalization", 1), ("BatchNormalization", 4))
    if reader.op_type == "Mul":
        return random.uniform(0.9, 1.4, shape).astype(np.float32)
    if scales:
        return random.uniform(0.5, 1, shape).astype(np.float32)
    return random.normal(0, 0.05, shape).astype(np.float32)


def light_model(name):
    """Its weights are ConstantOfShape nodes, with which any input gives the same output."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = {name: (node, at) for node in graph.node for at, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        reader, position = readers[node.output[0]]
        if reader.op_type == "Unsqueeze":
            reader, position = readers[reader.output[0]]
        value = seeded_weight(random, tuple(stored[node.input[0]]), reader, position)
        graph.initializer.append(onnx.numpy_helper.from_array(value, node.output[0]))
        graph.node.remove(node)
    model.ir_version = 7  # Before 4, each initialiser had to be an input too.
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.ValueInfoProto(name=graph.node[-1].input[0]))
    return model


LARGE = ("bvlc_alexnet", "densenet121", "inception_v2", "resnet50", "vgg19", "zfnet512")


@pytest.mark.parametrize(
    "name",
    ["inception_v1", "shufflenet", "squeezenet", *(pytest.param(n, marks=slow) for n in LARGE)],
)
def test_the_onnx_packages_light_models(name):
    model = light_model(name)
    (image,) = import_model(model).inputs
    first, second = np.random.default_rng(1).standard_normal((2, *image.shape), np.float32)
    compiled = assert_matches_onnxruntime(model, {image.name: first})
    logits = model.graph.output[-1].name
    one, other = (compiled.run({image.name: x})[logits] for x in (first, 2 * second))
    assert np.abs(one - other).max() > 100 * 1e-4 * np.abs(one).max()


@slow
def test_yolox_passes_on_evidence_and_a_wrong_layer_does_not(tmp_path):
    model = onnx.load(data_file("yolox_nano.onnx"))
    compiled = compile_model(model)
    noise = [np.random.default_rng(seed).normal(size=(1, 3, 416, 416)) for seed in range(3)]
    with here(make_bundle(tmp_path / "right", compiled, model)) as staged:
        results = [check_parity(staged, inputs={"images": x}) for x in noise]
    assert all(result.passed for result in results)
    assert any(result.outputs[0].evidence for result in results)

    layer = [node for node in model.graph.node if node.op_type == "Conv"][60]
    wrong = with_weight(model, layer.input[1], lambda w: w * 1.01)
    with here(make_bundle(tmp_path / "wrong", compiled, wrong)) as staged:
        result = check_parity(staged, inputs={"images": noise[0]})
    assert not result.passed
    assert next(each.name for each in result.layers if not each.passed) == layer.name
