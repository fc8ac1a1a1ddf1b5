"""Users keep these files and read them with scripts. Never edit a sample: add a version."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

from edgeinfer._settings import read_settings
from edgeinfer.core.manifest import TensorInfo, read_manifest
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.deploy.releases.history import Record
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.deploy.report import read_report
from edgeinfer.generator.tuning import read_tuning
from edgeinfer.profiles import load_profile

VERSION_1 = Path(__file__).parent / "version_1"
READERS = {
    "application-release.json": lambda path: Record.model_validate_json(path.read_text()),
    "commands.json": lambda path: Hooks.model_validate_json(path.read_text()),
    "manifest.json": lambda path: read_manifest(path.parent),
    "profile.toml": lambda path: load_profile(str(path)),
    "release.json": lambda path: Record.model_validate_json(path.read_text()),
    "report.json": read_report,
    "settings.toml": read_settings,
    "tuning.toml": read_tuning,
}


def leaves(value, place=()):
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place, value


@pytest.mark.parametrize("path", sorted(VERSION_1.iterdir()), ids=lambda path: path.name)
def test_every_field_is_still_read_and_written(path):
    parse = json.loads if path.suffix == ".json" else tomllib.loads
    frozen = dict(leaves(parse(path.read_text())))
    today = dict(leaves(READERS[path.name](path).model_dump(mode="json")))
    assert {place: today.get(place, "missing") for place in frozen} == frozen


def test_a_tensor_file(tmp_path):
    frozen = b"EITENSOR" + bytes.fromhex("01000000 01000000 0800000000000000 0000803f 000000c0")
    path, info = tmp_path / "tensors.bin", TensorInfo(name="x", shape=(2,), dtype="float32")
    path.write_bytes(frozen)
    assert read_tensors(path, [info])[0].tolist() == [1, -2]
    write_tensors(path, [np.float32([1, -2])])
    assert path.read_bytes() == frozen


def test_a_layers_precision_is_found_in_a_manifest_without_the_field():
    assert [layer.precision for layer in read_manifest(VERSION_1).layers] == ["fp32", "int8"]
