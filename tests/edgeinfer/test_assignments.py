"""Which applications and models the settings give to a device."""

from unittest.mock import Mock

import pytest

from edgeinfer._assignments import assignments_by_device, models_of, warn_of_doubtful_settings
from edgeinfer._settings import read_settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy.releases.contents import extra_items

MODELS = "".join(f'models.{name}.source = "x.onnx"\n' for name in ("detector", "classifier", "ocr"))
CAMERA = 'models = ["detector", "classifier"]\n'
HAS_CAMERA = 'applications = ["camera"]\n'


@pytest.fixture
def read(tmp_path):
    def settings(application=CAMERA, device=HAS_CAMERA):
        tables = f'[applications.camera]\n{application}\n[devices.gate]\nhost = "h"\n{device}'
        (tmp_path / "edgeinfer.toml").write_text(MODELS + tables)
        return read_settings(tmp_path / "edgeinfer.toml")

    return settings


def assigned(settings, wanted=None):
    return assignments_by_device(["gate"], wanted, settings, SILENT)["gate"]


def test_models_default_to_none_beside_an_application(read):
    assert [each.name for each in assigned(read())] == ["camera"]
    assert [each.name for each in assigned(read(device=""))] == ["detector", "classifier", "ocr"]
    both = read(device=HAS_CAMERA + 'models = ["ocr"]')
    assert models_of("gate", both) == ["detector", "classifier", "ocr"]
    for wanted, name in {"camera": "camera", "detector": "camera", "ocr": "ocr"}.items():
        assert [each.name for each in assigned(both, wanted)] == [name]
    with pytest.raises(UsageError, match="`applications` setting of gate does not list camera"):
        assigned(read(device=""), "camera")


def test_an_application_takes_the_device_s_numbers_but_not_its_commands(read):
    device = HAS_CAMERA + 'health_stable = 9\nhealth_timeout = 8\nrestart = "other"'
    settings = read(CAMERA + 'health_check = "true"\nhealth_timeout = 7', device)
    hooks = assigned(settings)[0].hooks
    assert (hooks.stable, hooks.timeout, hooks.restart) == (9, 7, None)
    progress = Mock()
    warn_of_doubtful_settings(["gate"], settings, progress)
    assert "restart would apply only to models" in progress.warn.call_args[0][0]


def test_files_may_differ_by_target(read, tmp_path):
    settings = read(CAMERA + 'files = ["camera"]\ntargets.orin-nx.files = ["orin/camera"]')
    (camera,) = assigned(settings)
    assert camera.files_for("pi-5", settings) == (tmp_path / "camera",)
    assert camera.files_for("orin-nx", settings) == (tmp_path / "orin/camera",)
    settings = read(CAMERA + "targets.orin-xn.files = []")
    with pytest.raises(UsageError, match=r"applications.camera.targets: .*orin-nx"):
        assigned(settings)[0].files_for("pi-5", settings)


def test_an_application_keeps_only_the_name_models_for_itself(tmp_path):
    for name in ("bin", "models"):
        (tmp_path / name).touch()
    assert [item.path for item in extra_items([tmp_path / "bin"], of_application=True)] == ["bin"]
    with pytest.raises(UsageError, match="already has a models"):
        extra_items([tmp_path / "models"], of_application=True)


@pytest.mark.parametrize(
    ("device", "shared"),
    [
        ('restart = "r"', "detector, classifier, ocr"),
        ('restart = "r"\nper_model.classifier.service = "s"', "detector, ocr"),
        ('restart = "r"\nmodels = ["ocr"]', None),
        ("", None),
    ],
)
def test_one_restart_command_for_separate_models_is_warned_of(read, device, shared):
    progress = Mock()
    warn_of_doubtful_settings(["gate"], read(device=device), progress)
    assert progress.warn.call_count == bool(shared)
    if shared:
        assert f"models {shared} have one restart" in progress.warn.call_args[0][0]
        assert "[applications.NAME]" in progress.warn.call_args[0][0]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"application": 'models = ["detecter"]'}, "Did you mean 'detector'"),
        ({"application": "models = []"}, "applications.camera.models"),
        ({"application": CAMERA + 'restart = "a"\nservice = "b"'}, "not both"),
        ({"application": CAMERA + "health_stable = -1"}, "health_stable"),
        ({"application": CAMERA + "health_stabel = 1"}, "health_stable"),
        ({"device": 'applications = ["camra"]'}, "Did you mean 'camera'"),
        ({"device": HAS_CAMERA + 'models = ["camera"]'}, "the same folder"),
    ],
)
def test_bad_settings(read, tables, message):
    with pytest.raises(UsageError, match=message):
        read(**tables)
