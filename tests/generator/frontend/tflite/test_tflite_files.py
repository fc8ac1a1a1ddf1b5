"""TFLite files as people have them: old, packed, described, damaged or too large."""

import json
import sys
import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edgeinfer.core.errors import ModelError, ToolError, UsageError
from edgeinfer.generator.frontend.formats import load_any_model
from edgeinfer.generator.frontend.tflite.constants import value_of
from edgeinfer.generator.frontend.tflite.importer import import_tflite
from edgeinfer.generator.frontend.tflite.metadata import read_metadata
from edgeinfer.generator.limits import MAX_MODEL_BYTES
from edgeinfer.generator.tasks.tflite import tflite_metadata
from tests.support.tflite import Net, litert_outputs, plan_tflite
from tests.support.tflite_nets import FLOAT, detections, small_classifier


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my modèl.tflite"


def imported(path, **options):
    return import_tflite(load_any_model(path), **options)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\x89HDF\r\n", "Keras"),
        (b"\xff\xff\xff\x7fTFL3", "truncated or damaged"),
    ],
)
def test_other_files_are_named(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        imported(path)


def test_a_file_is_known_by_its_content(tmp_path):
    assert imported(small_classifier().save(tmp_path / "model.lite")).outputs[0].name == "scores"


def test_a_file_cut_anywhere_is_called_truncated(path):
    content = small_classifier().save(path).read_bytes()
    for length in range(1, len(content) - 8, 61):
        path.write_bytes(content[:length])
        with pytest.raises(ModelError, match="truncated or damaged"):
            imported(path)


@pytest.mark.parametrize("count", [150, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_file_with_stray_bytes_is_planned_or_refused(path, count):
    net, random, refused = small_classifier(), np.random.default_rng(count), 0
    detections(net, anchors=3)
    content = np.frombuffer(net.save(path).read_bytes(), np.uint8)
    for _ in range(count):
        damaged = content.copy()
        damaged[random.integers(0, len(content), 2)] = random.choice([0, 1, 2, 7, 127, 255], 2)
        path.write_bytes(damaged.tobytes())
        try:
            plan_tflite(path)
        except ModelError:
            refused += 1
    assert count / 10 < refused < count


def test_a_file_past_the_limit_is_refused_unread(path):
    with small_classifier().save(path).open("r+b") as stream:
        stream.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(ModelError, match=r"2\.00 GiB"):
        imported(path)


def unknown_operators(net, x):
    net.op("EXP", net.op("edgetpu-custom-op", x, custom=b"0", to=((1, 4, 4, 2),)))
    net.op("SVDF", net.op("NEG", x))


def stateful(net, x):
    handle = net.op("VAR_HANDLE", to=((), "resource"))
    net.op("ADD", x, net.op("READ_VARIABLE", handle, to=FLOAT), options="Add")


def circular(net, x):
    net.graph.outputs = [net.op("ADD", x, len(net.graph.tensors), options="Add")]


def spectrum(net):
    return net.op("RFFT2D", net.input(1, 1, 8), [1, 8], to=((), "complex64"))


def short_weights(net, x):
    weights = net.weights(3, 1, 1, 2)
    net.graph.tensors[weights].shape = [4, 1, 1, 2]
    net.conv(x, weights)


REFUSALS = {
    r"(?s)2 nodes.*Edge TPU.*\(SVDF\).*--cut-at": unknown_operators,
    "keeps state between calls": stateful,
    "Select TF ops": lambda net, x: net.op("FlexErf", x, custom=b"0"),
    "cycle|circle": circular,
    "damaged: it does not fill 4x1x1x2": short_weights,
    "weights of 3x1x1x5 do not fit": lambda net, x: net.conv(x, net.weights(3, 1, 1, 5)),
    "output .* complex": lambda net, x: spectrum(net),
    "only be moved": lambda net, x: net.op("COMPLEX_ABS", net.op("NEG", spectrum(net)), to=FLOAT),
    "positive strides": lambda net, x: net.conv(x, net.weights(3, 1, 1, 2), stride=0),
    "8-bit activations": lambda net, x: net.op("QUANTIZE", x, to=((), "int16", (0.1, 0))),
    "holds STRING": lambda net, x: net.op("RESHAPE", net.input(2, dtype="string"), [2, 1]),
    "input .* limit": lambda net, x: net.op("NEG", net.input(70000, 70000)),
    "TILE.* limit": lambda net, x: net.op("TILE", x, [1, 9000, 9000, 1]),
    "RESIZE.* limit": lambda net, x: net.op("RESIZE_BILINEAR", x, [90000, 90000]),
    "PostProcess.* limit": lambda net, x: detections(net, max_detections=2**30),
    "the option y_scale": lambda net, x: detections(net, y_scale=None),
    "scores for 5 classes": lambda net, x: detections(net, num_classes=5),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_their_cause(path, cause):
    net = Net()
    REFUSALS[cause](net, net.input(1, 4, 4, 2))
    with pytest.raises(ModelError, match=cause):
        imported(net.save(path))


def test_the_missing_extra_is_named(path, monkeypatch):
    small_classifier().save(path)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.schema_py_generated", None)
    with pytest.raises(ToolError, match=r"pip install 'edgeinfer\[tflite\]'"):
        imported(path)


def test_open_sizes_are_the_interpreter_s_until_pinned(path):
    net = Net()
    x = net.input(1, 4, 4, 2, name="x")
    net.graph.tensors[x].shapeSignature = [-1, -1, -1, 2]
    net.conv(x, net.weights(3, 3, 3, 2), stride=2)
    net.save(path)
    assert imported(path).outputs[0].info.shape == (1, 2, 2, 3)
    assert imported(path, shapes={"x": (2, 9, 6, 2)}).outputs[0].info.shape == (2, 5, 3, 3)
    with pytest.raises(UsageError, match="Only open sizes"):
        imported(path, shapes={"x": (1, 4, 4, 3)})


def level(size=0, segments=None, indices=None):
    if size:
        return schema.DimensionMetadataT(format=schema.DimensionType.DENSE, denseSize=size)
    kind = schema.SparseIndexVector.Int32Vector
    lists = (kind, schema.Int32VectorT(segments), kind, schema.Int32VectorT(indices))
    return schema.DimensionMetadataT(schema.DimensionType.SPARSE_CSR, 0, *lists)


def test_sparse_weights_are_as_litert_makes_them_dense(path):
    net = Net()
    packed = net.weights(3, 2)
    net.graph.tensors[packed].shape = [3, 4]
    levels = [level(3), level(segments=[0, 1, 1, 3], indices=[1, 0, 1]), level(2)]
    net.graph.tensors[packed].sparsity = schema.SparsityParametersT([0, 1, 2], [1], levels)
    dense = net.op("DENSIFY", packed, to=((3, 4), "float32"))
    net.op("ADD", net.input(3, 4, name="x"), dense, options="Add")
    (expected,) = litert_outputs(net.save(path), {"x": np.zeros((3, 4), np.float32)}).values()
    assert np.count_nonzero(expected) == 6
    np.testing.assert_array_equal(imported(path).nodes[0].input(1).data, expected)


def test_four_bit_weights_have_their_low_half_first(path):
    net = Net()
    weights = net.constant(np.array([0x7F, 0x08], np.uint8))
    table = net.graph.tensors[weights]
    table.name, table.shape, table.type = "w", [3], schema.TensorType.INT4
    assert value_of(load_any_model(net.save(path)).tensors["w"]).tolist() == [-1, 7, -8]


def test_an_appended_archive_is_read_and_leaves_the_model_whole(path):
    with zipfile.ZipFile(small_classifier().save(path), "a") as archive:
        archive.writestr("metadata.json", json.dumps({"task": "classify"}))
    assert read_metadata(load_any_model(path)).properties == {"task": "classify"}
    assert imported(path).outputs[0].shape == (1, 5)


def naming_labels(name):
    """A metadata record: a model, its subgraph, an output of that, and the output's label file."""
    builder = flatbuffers.Builder()
    text = builder.CreateString(name)
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(0, text, 0)
    builder.PrependInt8Slot(2, 2, 0)
    table = builder.EndObject()
    for field in (6, 3, 3):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(table)
        tables = builder.EndVector()
        builder.StartObject(field + 1)
        builder.PrependUOffsetTRelativeSlot(field, tables, 0)
        table = builder.EndObject()
    builder.Finish(table, b"M001")
    return bytes(builder.Output())


def test_a_file_cut_within_its_labels_is_pointed_out(path):
    net, record = small_classifier(), schema.MetadataT()
    record.name, record.buffer = "TFLITE_METADATA", net.buffer(naming_labels("labels.txt"))
    net.model.metadata = [record]
    with zipfile.ZipFile(net.save(path), "a") as archive:
        archive.writestr("labels.txt", "a\nb\nc\nd\ne\n")
    whole = tflite_metadata(load_any_model(path))
    assert (whole.labels, whole.problem) == (tuple("abcde"), None)
    path.write_bytes(path.read_bytes()[:-30])
    cut = tflite_metadata(load_any_model(path))
    assert not cut.labels and "'labels.txt' is missing, so the file may be truncated" in cut.problem
