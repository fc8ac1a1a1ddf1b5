"""Commands, flags, settings and Python names that the release had are still there, unchanged."""

import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from tests.promises.classifier import write_project
from tests.promises.command_line import SCRIPTS
from tests.support.compiled import check_call
from tests.support.released import released_python

EVERY_SETTING = Path(__file__).parents[1] / "formats/version_1/settings.toml"
INSPECT = "inspect lenet5 --random-weights"
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(scope="module")
def interfaces():
    script = SCRIPTS / "describe_interface.py"
    return json.loads(released_python(script)), json.loads(
        check_call([sys.executable, "-P", script])
    )


def takes_the_same(old, new):
    """It may take more choices than it did, and be needed no longer."""
    return (
        new is not None
        and all(old.get(key) == new.get(key) for key in ("takes", "negates"))
        and (old["required"] or (old["default"], False) == (new["default"], new["required"]))
        and set(old["choices"]) <= set(new["choices"])
    )


def broken_flags(old, new):
    broken = [f for f, was in old["flags"].items() if not takes_the_same(was, new["flags"].get(f))]
    broken += [f for f, now in new["flags"].items() if f not in old["flags"] and now["required"]]
    count = len(old["arguments"])
    kept, added = new["arguments"][:count], new["arguments"][count:]
    if len(kept) < count or not all(map(takes_the_same, old["arguments"], kept)):
        broken.append("an argument")
    return broken + ["a new argument" for now in added if now["required"]]


def broken_parameters(old, new):
    """Those that moved, went or have another default, and new ones that a call must give."""
    broken, by_name = [], {now["name"]: now for now in new}
    for position, was in enumerate(old):
        now = by_name.pop(was["name"], None)
        if was["kind"].startswith("VAR_"):
            holds = any(each["kind"] == was["kind"] for each in new)
        else:
            holds = (
                now is not None
                and now["kind"] in (was["kind"], "POSITIONAL_OR_KEYWORD")
                and was["default"] in (None, now["default"])
                and (was["kind"] not in POSITIONAL or new.index(now) == position)
            )
        broken += [] if holds else [was["name"]]
    added = (now for now in by_name.values() if not now["kind"].startswith("VAR_"))
    return broken + [now["name"] for now in added if now["default"] is None]


def test_commands_and_flags(interfaces):
    old, new = (interface["commands"] for interface in interfaces)
    assert "--keep-float" in old["build"]["flags"]
    assert not old.keys() - new.keys()
    assert not [(name, flag) for name in old for flag in broken_flags(old[name], new[name])]


def test_python_names_and_signatures(interfaces):
    old, new = (interface["python"] for interface in interfaces)
    assert {"edgeinfer.Model.labels", "edgeinfer.networks.Network.conv"} <= old.keys()
    assert not old.keys() - new.keys()
    called = {name: (old[name], new[name]) for name in old if old[name] is not None}
    assert not [name for name, (_, now) in called.items() if now is None]
    assert not [(name, each) for name in called for each in broken_parameters(*called[name])]


def test_every_target_is_still_built_in(release, today, tmp_path):
    old, new = (
        {line.split()[0] for line in edgeinfer(tmp_path, "targets").stdout.splitlines() if line}
        for edgeinfer in (release, today)
    )
    assert {"pi-cm4", "portable"} <= old <= new


def test_every_optimisation_can_still_be_disabled(release, today, tmp_path):
    project = write_project(tmp_path / "project", "fp32")
    names = release(project, "inspect --optimisations").stdout.split()
    assert "Winograd" in today(project, "inspect net --target pi-cm4").stdout
    flags = " ".join(f"--disable {name}" for name in names)
    assert "Winograd" not in today(project, f"inspect net --target pi-cm4 {flags}").stdout


def test_every_setting_is_still_known(today, tmp_path):
    """An unknown key is an error, whichever model is asked for."""
    settings = Path(shutil.copy(EVERY_SETTING, tmp_path / "edgeinfer.toml"))
    today(tmp_path, INSPECT)
    settings.write_text(settings.read_text().replace("keep_releases", "kept_releases"))
    assert "kept_releases" in today(tmp_path, INSPECT, statuses=[2]).stderr


def test_the_settings_that_init_wrote(release, today, tmp_path):
    release(tmp_path, "init")
    settings = tmp_path / "edgeinfer.toml"
    assert tomllib.loads(settings.read_text())
    today(tmp_path, INSPECT)
