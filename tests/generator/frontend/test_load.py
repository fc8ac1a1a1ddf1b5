import pickle

import numpy as np
import onnx
import pytest

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.load import external_data_names, load_model
from tests.support.batched import text_model

WEIGHT = np.arange(512, dtype=np.float32)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def small_model():
    return text_model("float[512] x", "y = Add(x, w)", w=WEIGHT)


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "my modèl" / "net.onnx"
    path.parent.mkdir()
    onnx.save(small_model(), path, save_as_external_data=True, location="net.onnx.data")
    return path


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LFS, "git lfs pull"),
        (b"PK\x03\x04archive/data.pkl", "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}), "PyTorch checkpoint"),
        (b"\n\n<!DOCTYPE html><html>", "web page"),
        (b'{"error": "not found"}', "JSON"),
        (b"\x1c\0\0\0TFL3\0\0", "a TFLite model"),
    ],
)
def test_other_files_are_named(tmp_path, content, cause):
    (tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "net.onnx")


def test_a_file_cut_anywhere_in_its_graph_is_called_truncated(tmp_path):
    content = small_model().SerializeToString()
    for length in (1, 2, 3, 50, len(content) // 2, len(content) - 1):
        (tmp_path / "net.onnx").write_bytes(content[:length])
        with pytest.raises(ModelError, match="truncated"):
            load_model(tmp_path / "net.onnx")


def test_external_data_is_read(external):
    (stored,) = load_model(external).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), WEIGHT)
    assert external_data_names(external) == ("net.onnx.data",)


@pytest.mark.parametrize(
    ("data", "cause"), [(None, "missing"), (b"1234", "truncated"), (LFS, "LFS")]
)
def test_bad_external_data_is_explained(external, data, cause):
    file = external.with_suffix(".onnx.data")
    file.unlink() if data is None else file.write_bytes(data)
    with pytest.raises(ModelError, match=rf"net\.onnx\.data.*{cause}"):
        load_model(external)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_inside_the_folder(external, tmp_path, way):
    outside = external.with_suffix(".onnx.data").rename(tmp_path / "outside")
    (external.parent / "link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"parent": "../outside", "absolute": str(outside), "link": "link"}[way]
    model.graph.initializer[0].external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside its own folder"):
        load_model(external)
