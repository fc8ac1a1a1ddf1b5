import re
from pathlib import Path

import pytest

from edgeinfer._bundle.request import make_request
from edgeinfer._settings import find_settings
from edgeinfer.core.errors import UsageError

SETTINGS = """
[models.classifier]
source = "resnet50"
weights = "trained/café.npz"
shapes = { input = "1x3x160x160" }
compiler = "clang++"
debug = true

[models.classifier.targets.pi-cm4]
toolchain_file = "sdk/toolchain.cmake"

[models.detector]
source = "models/best.onnx"

[devices.pi-cm4]
host = "board.invalid"

[devices.porch]
target = "boards/mine.toml"
host = "porch.invalid"

[groups]
cameras = ["porch", "pi-cm4"]
"""


def settings_from(folder, text=SETTINGS):
    (folder / "edgeinfer.toml").write_text(text, encoding="utf-8")
    return find_settings(folder)


def test_found_from_below_with_paths_from_the_file(tmp_path, monkeypatch):
    settings_from(tmp_path)
    (tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b")
    settings = find_settings()
    assert settings.root == tmp_path
    assert settings.models["classifier"].weights == tmp_path / "trained/café.npz"
    assert settings.target_of("pi-cm4") == "pi-cm4"
    assert settings.target_of("porch") == str(tmp_path / "boards/mine.toml")
    assert settings.device_names(["pi-cm4", "cameras"]) == ["pi-cm4", "porch"]
    assert settings.model_names(None) == ["classifier", "detector"]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = settings_from(tmp_path)
    assert settings_from(tmp_path, "\ufeff" + SETTINGS.replace("\n", "\r\n")) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[groups]", "[group]", "group: unknown key. Did you mean 'groups'?"),
        ("shapes =", "shape =", "models.classifier.shape: unknown key. Did you mean 'shapes'?"),
        ("toolchain_file", "toolchain-file", "Did you mean 'toolchain_file'?"),
        ("debug = true", "preprocessing.color = 'bgr'", "Did you mean 'colour'?"),
        ('host = "board', 'hots = "board', "Did you mean 'host'?"),
        ('source = "resnet50"', "", "models.classifier.source: this key is required"),
        ("1x3x160x160", "1x3xHxW", "'1x3xHxW' is not a shape"),
        ("1x3x160x160", "1x3x9..2x160", "ends before it starts"),
        ("debug = true", "cut_at = 'logits'", "cut_at: expected a list"),
        ('["porch",', '["proch",', "unknown device 'proch'. Did you mean 'porch'?"),
        ("cameras =", "porch =", "a device has this name too"),
        ("[devices.porch]", "[devices.porch]\nmodels = ['detecter']", "Did you mean 'detector'?"),
        ("debug = true", "debug = ", "line 7"),
        ("\n[models.classifier]", "format_version = 2\n[models.classifier]", "Upgrade edgeinfer"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        settings_from(tmp_path, SETTINGS.replace(old, new))


def test_flags_win_over_a_target_s_table_and_that_over_the_model_s(tmp_path, monkeypatch):
    settings = settings_from(tmp_path)
    monkeypatch.chdir("/")
    plain = make_request("classifier", "orin-nx", settings).options
    assert (plain.compiler, plain.toolchain_file, plain.debug) == ("clang++", None, True)

    own = make_request("classifier", "pi-cm4", settings).options
    assert (own.compiler, own.toolchain_file) == (None, tmp_path / "sdk/toolchain.cmake")

    flags = {"debug": False, "compiler": "bin/g++", "random_weights": True, "shapes": {"b": [2]}}
    typed = make_request("classifier", "pi-cm4", settings, flags).options
    assert (typed.debug, typed.compiler, typed.toolchain_file) == (False, "/bin/g++", None)
    assert typed.weights is None
    assert typed.shapes == {"input": (1, 3, 160, 160), "b": (2,)}


def test_a_bundle_s_default_place(tmp_path):
    settings = settings_from(tmp_path)
    profile = tmp_path / "mine.toml"
    profile.write_text('extends = "pi-5"')
    for target, folder in [("pi-5", "pi-5"), ("native", "native"), (str(profile), "mine")]:
        request = make_request("classifier", target, settings)
        assert request.default_bundle == tmp_path / "build/classifier" / folder


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("clasifier", {}, "Did you mean 'classifier'?"),
        ("resnet-50", {}, "Did you mean 'resnet50'?"),
        ("RESNET50", {}, "Did you mean 'resnet50'?"),
        ("dangling.onnx", {}, "a link to gone"),
        ("n" * 300 + ".onnx", {}, "does not exist"),
        ("nte.onnx", {}, "Did you mean 'net.onnx'?"),
        ("net.onnx", {"random_weights": True}, "holds its own weights"),
        ("...onnx", {}, "cannot be named '..'"),
        ("lenet5", {"seed": 3}, "Add --random-weights"),
        ("lenet5", {"acumulate": "kahan"}, "Did you mean 'accumulate'?"),
    ],
)
def test_a_wrong_request_is_explained(tmp_path, monkeypatch, model, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("net.onnx").touch()
    Path("...onnx").touch()
    Path("dangling.onnx").symlink_to("gone")
    with pytest.raises(UsageError, match=re.escape(message)):
        make_request(model, "pi-5", settings_from(tmp_path), flags)


def test_options_for_a_misspelt_target_are_not_ignored(tmp_path):
    settings = settings_from(tmp_path, SETTINGS.replace("targets.pi-cm4", "targets.pi-cm5"))
    with pytest.raises(UsageError, match="Did you mean 'pi-cm4'"):
        make_request("classifier", "pi-cm4", settings)


def test_labels_keep_their_line_numbers(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes("\ufeffcat \r\n\r\ncafé, au lait\r\n\r\n".encode())
    request = make_request("lenet5", "pi-5", find_settings(tmp_path), {"labels": path})
    assert request.labels() == ("cat", "", "café, au lait")


def test_a_file_name_that_is_not_utf_8_gives_a_name_that_is(tmp_path):
    path = tmp_path / "caf\udce9.onnx"
    path.touch()
    request = make_request(str(path), "pi-5", find_settings(tmp_path))
    assert (request.name, request.source_name) == ("caf\ufffd", "caf\ufffd.onnx")
