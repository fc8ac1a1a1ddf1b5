"""--precision, --calibration and --keep-float, and the folder of samples."""

import os

import numpy as np
import onnx
import pytest
from PIL import Image

from edgeinfer._bundle.key import build_key
from edgeinfer._bundle.request import make_request
from edgeinfer._bundle.source import load_source, plan_model
from edgeinfer._data.folders import sample_files
from edgeinfer._data.samples import read_samples
from edgeinfer._settings import find_settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo, read_manifest
from tests.support.batched import text_model
from tests.support.cli import edgeinfer
from tests.support.operator_cases import normal

INT8 = {"precision": "int8", "calibration": "data"}
X = TensorInfo(name="x", shape=(1, 3, 4, 5), dtype="float32")
IDS = TensorInfo(name="ids", shape=(2, 3), dtype="int64")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = "[first] a = Conv(x, w) b = Relu(a) [second] y = Conv(b, w)"
    onnx.save(text_model("float[1,3,4,5] x", body, w=normal(3, 3, 1, 1)), "net.onnx")
    onnx.save(text_model("float[3] x", "y = QuantizeLinear(x, s)", s=0.1), "bytes.onnx")
    (tmp_path / "data" / "night").mkdir(parents=True)
    np.save("data/night/a.npy", normal(1, 3, 4, 5))
    return tmp_path


def request(model="net.onnx", **options):
    return make_request(model, "native", find_settings(), options)


def planned(model="net.onnx", **options):
    asked = request(model, **options)
    return plan_model(load_source(asked).model, asked)


def input_range(**options):
    model = load_source(request(**INT8 | options)).model
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return (np.array([0, 255]) - stored["x_zero_point"]) * stored["x_scale"]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("net.onnx", {"precision": "int8"}, "Add --calibration DIR"),
        ("net.onnx", {"calibration": "data"}, "Add --precision int8"),
        ("net.onnx", {"precision": "int4"}, "'fp32', 'fp16', 'fp16-fast' or 'int8'"),
        ("net.onnx", {"precision": "fp16", "accumulate": "kahan"}, "kahan is for fp32"),
        ("net.onnx", {"precision": "fp16", "keep_float": ["frist"]}, "Did you mean 'first'"),
        ("net.onnx", INT8 | {"keep_float": ["a"]}, "the node 'first' writes it"),
        ("net.onnx", INT8 | {"keep_float": ["first", "second"]}, "besides those kept in float"),
        ("net.onnx", INT8 | {"calibration": "absent"}, "absent does not exist"),
        ("net.onnx", INT8 | {"calibration": "net.onnx"}, "is a file"),
        ("net.onnx", INT8 | {"keep_float": ["*i*", "s*"]}, "besides those kept in float"),
        ("net.onnx", INT8 | {"keep_float": ["firs?", "third*"]}, "no such node"),
        ("net.onnx", {"calibration_method": "percentile"}, "Add --precision int8 and"),
        ("net.onnx", {"min_output_snr_db": 30}, "Add --precision int8 and"),
        ("net.onnx", INT8 | {"min_output_snr_db": float("nan")}, "min_output_snr_db"),
        ("net.onnx", INT8 | {"min_output_snr_db": 90}, "With even one layer in int8"),
        ("bytes.onnx", {"precision": "fp16"}, "fp16 is for float models"),
        ("bytes.onnx", INT8, "--calibration is for float models"),
        ("bytes.onnx", {"keep_float": ["y"]}, "--keep-float is for float models"),
        ("bytes.onnx", {"accumulate": "kahan"}, "kahan is for float models"),
    ],
)
def test_options_that_do_not_suit_are_explained(model, options, words):
    with pytest.raises(UsageError, match=words):
        planned(model, **options)


def test_one_flag_tries_another_precision(project):
    table = '[models.net]\nsource = "net.onnx"\nprecision = "int8"\ncalibration = "data"\n'
    table += 'calibration_method = "min-max"\nbias_correction = false\nmin_output_snr_db = 9\n'
    (project / "edgeinfer.toml").write_text(table + 'keep_float = ["first"]\n')
    assert planned("net").precision == planned("bytes.onnx").precision == "int8"
    assert [planned("net", precision=p).precision for p in ("fp32", "fp16")] == ["fp32", "fp16"]


@pytest.mark.parametrize("options", [INT8, {"precision": "fp16"}])
def test_a_pattern_keeps_the_nodes_that_it_matches(options):
    def kernels(*kept):
        return [call.kernel for call in planned(**options, keep_float=kept).calls]

    assert kernels("f*t") == kernels("first") != kernels()


def test_the_samples_alone_make_a_bundle_stale(project):
    first = build_key(request(**INT8), ())
    for stray in (".DS_Store", "labels.txt", "night/._a.npy"):
        (project / "data" / stray).write_text("stray")
    (project / "data" / "night" / "loop").symlink_to(project / "data")
    os.mkfifo("data/pipe.npy")
    assert sample_files(project / "data") == [project / "data/night/a.npy"]
    assert build_key(request(**INT8), ()) == first
    np.save("data/night/a.npy", 2 * normal(1, 3, 4, 5))
    assert build_key(request(**INT8), ()) != first
    (project / "data/night/a.npy").unlink()
    with pytest.raises(UsageError, match=r"holds no pictures.* such as labels\.txt"):
        build_key(request(**INT8), ())


def test_one_process_calibrates_again_only_if_it_must():
    first = load_source(request(**INT8)).model
    assert load_source(request(**INT8, disable=["winograd"])).model is first
    np.save("data/b.npy", 9 * normal(1, 3, 4, 5))
    second = load_source(request(**INT8)).model
    assert first != second != load_source(request(**INT8, keep_float=["first"])).model
    assert load_source(request(**INT8, bias_correction=False)).model != second


@pytest.mark.parametrize("layout", ["onnx", "nhwc"])
def test_pictures_are_preprocessed_and_arrays_are_as_the_bundle_takes_them(layout):
    np.save("data/night/a.npy", np.full((1, 4, 5, 3) if layout == "nhwc" else X.shape, -4.0))
    Image.new("RGB", (30, 20), (200, 0, 0)).save("data/RED.PNG")
    options = {"input_layout": layout, "preprocessing": {"scale": 0.1, "mean": [4, 0, 0]}}
    np.testing.assert_allclose(input_range(**options), [-4, 16], rtol=1e-6)
    with pytest.raises(UsageError, match=r"RED\.PNG is a picture.*--preprocessing"):
        input_range(input_layout=layout)


@pytest.mark.parametrize(
    ("shape", "count"), [((1, 3, 4, 5), 1), ((3, 4, 5), 1), ((7, 3, 4, 5), 7), ((2, 1, 3, 4, 5), 2)]
)
def test_an_array_may_hold_several_samples(project, shape, count):
    np.save("many.npy", normal(*shape).astype(np.float64))
    np.savez("many.npz", x=normal(*shape), ids=np.ones((2 * count, 3), np.int32), labels=[1])
    for name, inputs in (("many.npy", [X]), ("many.npz", [X, IDS])):
        values = [sample["x"] for sample in read_samples(project / name, inputs, None)]
        np.testing.assert_array_equal(values, normal(*shape).reshape(count, *X.shape), strict=True)


@pytest.mark.parametrize(
    ("name", "content", "inputs", "words"),
    [
        ("a.npy", np.full(X.shape, np.nan), [X], "holds NaN or Inf"),
        ("a.npy", np.zeros((1, 4, 5, 3)), [X], "channels are on another axis"),
        ("a.npy", np.zeros((0, 3, 4, 5)), [X], "shape 0x3x4x5"),
        ("a.npy", np.zeros((3, 3), int), [IDS], "shape 3x3"),
        ("a.npy", np.array([{}]), [X], "not a NumPy file of numbers"),
        ("a.npy", np.zeros(X.shape), [X, IDS], "numpy.savez"),
        ("a.npy", b"", [X], "damaged"),
        ("a.npz", b"text", [X], "damaged"),
        ("a.npz", {"x": np.zeros(X.shape)}, [X, IDS], "no array for input 'ids'"),
        ("a.npz", {"x": np.zeros(X.shape), "ids": np.zeros((4, 3))}, [X, IDS], "1 and 2 samples"),
    ],
)
def test_a_bad_sample_is_named(project, name, content, inputs, words):
    if isinstance(content, bytes):
        (project / name).write_bytes(content)
    elif isinstance(content, dict):
        np.savez(name, **content)
    else:
        np.save(name, content)
    with pytest.raises(UsageError, match=f"{name}.*{words}"):
        list(read_samples(project / name, inputs, None))


def test_inspect_shows_what_is_int8_and_nothing_of_onnxruntime():
    flags = ("--precision", "int8", "--calibration", "data", "--keep-float", "first")
    result = edgeinfer("inspect", "net.onnx", *flags, status=0)
    rows = {words[1]: line for line in result.stdout.splitlines() if (words := line.split())[1:]}
    assert ("int8" in rows["first"], "int8" in rows["second"]) == (False, True)
    steps, remainder = result.stderr.split("note: ")
    assert all(line.startswith(("Calibrating", "Planning")) for line in steps.splitlines())
    assert "'first': named in keep_float" in remainder


@pytest.mark.slow
def test_new_calibration_data_changes_the_weights_alone(project):
    command = ("build", "net.onnx", "--target", "native", "--precision", "int8")
    command += ("--calibration", "data")
    bundle = project / edgeinfer(*command, status=0).stdout.strip()
    before = read_manifest(bundle)
    assert (before.precision, before.options["calibration"]) == ("int8", "data")
    assert onnx.load(bundle / "reference/float.onnx") == onnx.load("net.onnx")
    assert "up to date" in edgeinfer(*command, status=0).stderr
    np.save("data/b.npy", 3 * normal(2, 3, 4, 5))
    assert "nothing was compiled" in edgeinfer(*command, status=0).stderr
    after = read_manifest(bundle)
    assert after.structure_hash == before.structure_hash
    assert after.files["weights.bin"] != before.files["weights.bin"]
    edgeinfer("verify", bundle, status=0)
