import math
import subprocess
import sys

import huggingface_hub
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy

from edgeinfer.core.errors import ModelError, ToolError, UsageError
from edgeinfer.generator.frontend.builtin import BUILTIN_NAMES, builtin_key, builtin_model
from tests.support.compiled import onnxruntime_outputs
from tests.support.trained import PHOTO_CLASSES, photo_feeds, trained

# As torchvision lists them; LeNet-5's is 156 + 2,416 + 48,120 + 10,164 + 850.
PARAMETERS = {
    "resnet50": 25_557_032,
    "resnet18": 11_689_512,
    "mobilenetv2": 3_504_872,
    "lenet5": 61_706,
}


def state_of(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


@pytest.fixture(scope="module")
def lenet():
    return builtin_model("lenet5", random_seed=5).model


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_random_weights_have_the_published_size_and_keep_activations_alive(name):
    builtin = builtin_model(name, random_seed=1)
    model = builtin.model
    assert builtin.random_weights
    onnx.checker.check_model(model, full_check=True)
    learnt = [t for t in model.graph.initializer if t.name.endswith((".weight", ".bias"))]
    assert sum(math.prod(tensor.dims) for tensor in learnt) == PARAMETERS[name]

    output = model.graph.output[0].name
    hidden = [node.output[0] for node in model.graph.node if node.op_type in ("Relu", "Clip")]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, hidden))
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    first, second = (
        onnxruntime_outputs(model, {"input": x})
        for x in np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    )
    for tensor in hidden:
        assert 0.1 < first[tensor].std() < 10, tensor
    assert np.abs(first[output] - second[output]).max() > 100 * 1e-4 * np.abs(first[output]).max()


def test_mobilenetv2_has_torchvisions_keys():
    state = state_of(builtin_model("mobilenetv2").model)
    expected = {
        "features.0.0.weight": (32, 3, 3, 3),
        "features.1.conv.0.0.weight": (32, 1, 3, 3),
        "features.1.conv.1.weight": (16, 32, 1, 1),
        "features.1.conv.2.running_var": (16,),
        "features.2.conv.0.0.weight": (96, 16, 1, 1),
        "features.2.conv.1.1.bias": (96,),
        "features.17.conv.2.weight": (320, 960, 1, 1),
        "features.17.conv.3.running_mean": (320,),
        "features.18.0.weight": (1280, 320, 1, 1),
        "classifier.1.weight": (1000, 1280),
    }
    assert {key: state[key].shape for key in expected} == expected


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_trained_weights_know_a_cat_and_an_espresso(name):
    builtin = trained(name)
    assert not builtin.random_weights
    assert (builtin.labels[285], len(builtin.labels)) == ("Egyptian cat", 1000)
    assert (builtin.preprocessing.shorter_side, builtin.preprocessing.filter) == (235, "bicubic")
    for photo, expected in PHOTO_CLASSES.items():
        logits = onnxruntime_outputs(builtin.model, photo_feeds(builtin, photo))["logits"]
        assert logits.argmax() == expected


def test_a_failed_download_names_the_ways_out(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(ToolError, match=r"no route.*--random-weights"):
        builtin_model("resnet18")


def test_the_seed_decides_the_weights(lenet):
    assert builtin_model("lenet5", random_seed=5).model == lenet
    assert builtin_model("lenet5", random_seed=6).model != lenet


def test_a_state_dict_is_read_however_it_was_saved(lenet, tmp_path):
    state = state_of(lenet)
    safetensors.numpy.save_file(state, tmp_path / "a.safetensors")
    untidy = {key: np.asfortranarray(array, ">f8") for key, array in state.items()}
    np.savez_compressed(tmp_path / "a.npz", **untidy, **{"bn.num_batches_tracked": 7})
    for name in ("a.safetensors", "a.npz"):
        builtin = builtin_model("lenet5", weights=tmp_path / name)
        assert builtin.model.graph == lenet.graph
        assert not builtin.random_weights


def test_bfloat16_is_widened(lenet, tmp_path):
    state = {key: array.astype(ml_dtypes.bfloat16) for key, array in state_of(lenet).items()}
    safetensors.numpy.save_file(state, tmp_path / "a.safetensors")
    actual = state_of(builtin_model("lenet5", weights=tmp_path / "a.safetensors").model)
    np.testing.assert_array_equal(actual["fc1.weight"], state["fc1.weight"].astype(np.float32))


def test_a_fine_tuned_head_sets_the_number_of_classes(lenet, tmp_path):
    head = {"fc3.weight": np.ones((26, 84)), "fc3.bias": np.ones(26)}
    np.savez(tmp_path / "a.npz", **state_of(lenet) | head)
    model = builtin_model("lenet5", weights=tmp_path / "a.npz").model
    assert model.graph.output[0].type.tensor_type.shape.dim[1].dim_value == 26


def test_all_faults_of_a_state_dict_are_listed(lenet, tmp_path):
    state = state_of(lenet)
    state["module.conv1.weight"] = state.pop("conv1.weight")
    state["fc2.weight"] = state["fc2.weight"].T
    state["fc1.bias"] = state["fc1.bias"].astype(np.int8)
    np.savez(tmp_path / "a.npz", **state)
    with pytest.raises(ModelError) as raised:
        builtin_model("lenet5", weights=tmp_path / "a.npz")
    for line in (
        "'conv1.weight' is missing (is it 'module.conv1.weight'?)",
        "'module.conv1.weight' is not part of the network",
        "'fc2.weight' has shape (120, 84), and the network needs (84, 120)",
        "'fc1.bias' holds int8",
    ):
        assert line in str(raised.value)


def test_pickles_and_damaged_files_are_refused(tmp_path):
    np.savez(tmp_path / "objects.npz", state={"conv1.weight": 1})
    for name in ("a.pth", "a.npz", "a.safetensors"):
        (tmp_path / name).write_bytes(b"\x80\x04not weights")
    for name, message in [
        ("a.pth", "pickle"),
        ("objects.npz", "Object arrays cannot be loaded"),
        ("a.npz", "Cannot read"),
        ("a.safetensors", "Cannot read"),
        ("absent.npz", "no weights file"),
    ]:
        with pytest.raises(ModelError, match=message):
            builtin_model("lenet5", weights=tmp_path / name)


def test_another_input_size_scales_the_crop():
    builtin = builtin_model("mobilenetv2", shapes={"input": (2, 3, 56, 70)})
    feeds = {"input": np.zeros((2, 3, 56, 70), np.float32)}
    assert onnxruntime_outputs(builtin.model, feeds)["logits"].shape == (2, 1000)
    assert builtin.preprocessing.shorter_side == 64


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": (1, 1, 28, 28)}, "named 'input'"),
        ({"input": (1, 3, 28, 28)}, "Nx1xHxW"),
        ({"input": (1, 1, 99_999, 99_999)}, "smaller --shape"),
        ({"input": (1, 1, 1600, 1600)}, "Layer 'fc1' would have"),
        ({"input": (1, 1, 4, 4)}, "Layer 'conv2'"),
    ],
)
def test_a_shape_that_does_not_fit_is_explained(shapes, message):
    with pytest.raises((UsageError, ModelError), match=message):
        builtin_model("lenet5", shapes=shapes)


def test_the_key_follows_the_weights(tmp_path):
    path = tmp_path / "a.npz"
    keys = {builtin_key("resnet18", random_seed=seed) for seed in (None, 0, 1)}
    for content in (b"one", b"two"):
        path.write_bytes(content)
        keys.add(builtin_key("resnet18", weights=path))
    assert len(keys) == 5


def test_the_key_needs_no_heavy_imports():
    code = "import sys, edgeinfer.generator.frontend.builtin; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
