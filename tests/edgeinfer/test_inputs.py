import numpy as np
import pytest
from PIL import Image

from edgeinfer._data.inputs import read_inputs
from edgeinfer._parity_request import parity_arguments
from edgeinfer._settings import find_settings
from edgeinfer.core.arrays import write_npz
from edgeinfer.core.binding.inputs import conform_all
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import Preprocessing
from tests.support.reports import MANIFEST

X = np.arange(24, dtype=np.float32).reshape(1, 3, 2, 4)
TWO = MANIFEST.model_copy(
    update={
        "inputs": (
            TensorInfo(name="x", shape=X.shape, dtype="float32"),
            TensorInfo(name="a=b", shape=(2,), dtype="uint8"),
        )
    }
)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "saved", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(">f8"), X.astype("i2")]
)
def test_any_order_endianness_or_width(saved):
    np.save("x.npy", saved)
    np.savez_compressed("x.npz", x=saved)
    for file in ("x.npy", "x.npz"):
        value = read_inputs([file], TWO)["x"]
        assert value.dtype == np.float32 and value.flags.c_contiguous
        np.testing.assert_array_equal(value, X)


@pytest.mark.parametrize(
    "specs",
    [
        ["x.npy", "n=2.npy"],
        ["n=2.npy", "x=x.npy"],
        ["a=b=n=2.npy", "x.npy"],
        ["both.npz"],
        ["x=both.npz", "a=b=unnamed.npz"],
    ],
)
def test_files_find_their_inputs(specs):
    np.save("x.npy", X)
    np.save("n=2.npy", [7, 9])
    np.savez("both.npz", **{"a=b": [7, 9], "x": X})
    np.savez("unnamed.npz", [7, 9])
    values = read_inputs(specs, TWO)
    assert (values["x"].tolist(), values["a=b"].tolist()) == (X.tolist(), [7, 9])


@pytest.mark.parametrize(
    ("name", "saved", "message"),
    [
        ("x", X[0], r"float32 1x3x2x4.*shape 3x2x4.*reshape\(\(1, 3, 2, 4\)\)"),
        ("x", X.transpose(0, 2, 3, 1), r"array.transpose\(0, 3, 1, 2\)"),
        ("x", np.zeros((1, 3, 8, 8)), "--shape"),
        ("x", X.astype(float) * 1e300, "cannot hold"),
        ("x", X.astype(complex), "takes numbers"),
        ("x", X.astype(object), "never unpickled"),
        ("a=b", [1, 256], "cannot hold the value 256"),
        ("a=b", [1, 0.5], "cannot hold the value 0.5"),
        ("xx", X, "Did you mean 'x'"),
    ],
)
def test_an_array_that_does_not_fit_is_explained(name, saved, message):
    np.save("bad.npy", saved)
    with pytest.raises(UsageError, match=message):
        read_inputs([f"{name}=bad.npy"], TWO)


def test_bad_files_are_explained(tmp_path):
    np.save("x.npy", X)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-5])
    (tmp_path / "empty.npz").touch()
    with (tmp_path / "huge.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    np.save("n.npy", [1, 2])
    for specs, message in [
        (["cut.npy"], "damaged"),
        (["empty.npz"], "damaged"),
        (["huge.npy"], "1000000x1000000"),
        (["none.npy"], "No such file"),
        (["x=x.npy", "x=x.npy"], "twice"),
        (["x.npy", "n.npy", "x.npy"], "too many"),
    ]:
        with pytest.raises(UsageError, match=message):
            read_inputs(specs, TWO)


def test_a_picture_needs_declared_preprocessing():
    Image.new("RGB", (9, 9), (255, 0, 51)).save("p.png")
    with pytest.raises(UsageError, match=r"models\.net\.preprocessing"):
        read_inputs(["p.png"], TWO)
    declared = TWO.model_copy(update={"preprocessing": Preprocessing()})
    assert read_inputs(["p.png"], declared)["x"][0, :, 0, 0] == pytest.approx([1, 0, 0.2])


def test_parity_settings_are_relative_to_their_file_and_give_way_to_arguments(tmp_path):
    (tmp_path / "project").mkdir()
    np.save("project/x.npy", X)
    (tmp_path / "project" / "edgeinfer.toml").write_text(
        '[models.net]\nsource = "n.onnx"\nparity = { inputs = ["x=x.npy"], tolerance = 0.01 }\n'
    )
    settings = find_settings(tmp_path / "project")
    inputs, limits = parity_arguments(TWO, settings)
    assert (inputs["x"].tolist(), limits.tolerance, limits.max_steps) == (X.tolist(), 0.01, 1)
    assert parity_arguments(TWO, settings, {"x": 1}) == ({"x": 1}, limits)


def test_an_archive_takes_any_output_name(tmp_path):
    arrays = {name: np.array(n) for n, name in enumerate(["file", "/a/b:0", "allow_pickle", "ü\n"])}
    write_npz(tmp_path / "out", arrays)
    assert dict(np.load(tmp_path / "out")) == arrays


def test_names_that_differ_after_a_null_survive_an_archive(tmp_path):
    arrays = {"a\0b": np.float32([1]), "a\0c": np.float32([2])}
    infos = tuple(TensorInfo(name=name, shape=(1,), dtype="float32") for name in arrays)
    write_npz(tmp_path / "both.npz", arrays)
    assert read_inputs(["both.npz"], MANIFEST.model_copy(update={"inputs": infos})) == arrays


def test_an_input_under_its_archive_name_is_still_that_input():
    info = TensorInfo(name="a\0b", shape=(2,), dtype="float32")
    assert list(conform_all({"a\ufffdb": [1, 2]}, [info])) == [info.name]


def test_a_ragged_list_is_explained():
    with pytest.raises(UsageError, match="takes an array"):
        conform_all({"x": [[1], [2, 3]]}, TWO.inputs)
