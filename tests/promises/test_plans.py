"""The release's tuning files and profiles steer today's plans as they steered its own."""

import json
import re

import pytest

from tests.promises.classifier import PRECISIONS, write_project
from tests.promises.command_line import SCRIPTS
from tests.support.released import released_folder, released_python

# A tile of its own, and caches so small that layers run depth first.
OWN_KEYS = {
    "tile_pixels": 3,
    "tile_vectors": 2,
    "l1_kib": 2,
    "l2_kib": 8,
    "l3_kib": 1024,
    "cores": 1,
}
# How a layer's `kernel` shows what a tuning file can set.
CHOICE = re.compile(r"direct|dense|F\(\dx\d|block \d+|split \w+|prefetch \d+|by \d+ rows")


def write_own_profile(project, target):
    """Every key is written out, as in a copy of one of the release's profiles."""
    resolved = "from edgeinfer.profiles import *; print(load_profile(%r).model_dump_json())"
    keys = json.loads(released_python("-c", resolved % target)) | OWN_KEYS | {"name": "own"}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (project / "own.toml").write_text("".join(lines))


def tuned_layers(path):
    return re.findall(r'^"(\S+) ', path.read_text(), re.MULTILINE)


def assert_same_choices(old_table, new_table, layers):
    old, new = (
        dict(re.findall(r"^ *\d+  (\S+)(.*)", table, re.MULTILINE))
        for table in (old_table, new_table)
    )
    wanted = [(name, each) for name in set(layers) for each in CHOICE.findall(old.get(name, ""))]
    assert wanted
    for name, choice in wanted:
        tile = re.search(r"(?:direct|dense) (\d+)x", new[name])
        if tile and choice.startswith("block"):
            # Both round a block up to whole tiles, and the tile is the planner's to choose.
            block, rows = int(choice.split()[1]), int(tile[1])
            found = int(re.search(r"block (\d+)", new[name])[1])
            assert found % rows == 0 and abs(found - block) < rows, (old[name], new[name])
        else:
            assert choice in CHOICE.findall(new[name]), (old[name], new[name])


def kernels_in_bundle(project):
    layers = json.loads((project / "bundle/manifest.json").read_text())["layers"]
    return "".join(f"{n}  {layer['name']}  {layer['kernel']}\n" for n, layer in enumerate(layers))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_kind_of_tuning_is_obeyed(precision, release, today, tmp_path):
    project = write_project(tmp_path / "project", precision)
    targets = ["x86-avx2", "pi-cm4", "pi-5"]
    if precision == "fp32":
        write_own_profile(project, "pi-cm4")
        targets.append("own.toml")
    released_python(SCRIPTS / "write_tunings.py", *targets, cwd=project)
    files = sorted(project.glob("tunings/*/*.toml"))
    assert any("depth first" in path.read_text() for path in files) == (precision == "fp32")
    assert {path.parent.name for path in files} == set(targets)
    for path in files:
        command = f"inspect net --target {path.parent.name} --tuning {path.relative_to(project)}"
        old, new = (edgeinfer(project, command).stdout for edgeinfer in (release, today))
        assert_same_choices(old, new, tuned_layers(path))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_build_uses_the_tuning_file(precision, stored, upgraded):
    layers = tuned_layers(stored(precision) / "tuning.toml")
    old, new = (kernels_in_bundle(of(precision)) for of in (stored, upgraded))
    assert_same_choices(old, new, layers)


@pytest.mark.slow
def test_a_build_uses_a_profile_s_own_tile(today, tmp_path):
    project = write_project(tmp_path / "project", "fp32")
    write_own_profile(project, "native")
    today(project, "build --target own.toml --bundle bundle")
    today(project, "verify bundle --layers")
    tiles = set(re.findall(r" (\d+)x(\d+)\b", kernels_in_bundle(project)))
    # A layer of one vector of channels may spend the same registers on twice the pixels.
    assert {pixels for pixels, _ in tiles} - {"6"} == {"3"}
    assert {channels for _, channels in tiles} <= {"8", "16", "32"}


def test_copies_of_the_release_s_profiles_and_one_that_only_sets_a_tile(today, tmp_path):
    project = write_project(tmp_path / "project", "fp32")
    for path in (released_folder() / "edgeinfer/profiles").glob("*.toml"):
        (project / "copy.toml").write_text(path.read_text())
        assert "net for copy" in today(project, "inspect net --target copy.toml").stdout
    (project / "tile.toml").write_text('extends = "pi-5"\ntile_pixels = 5\ntile_vectors = 3\n')
    assert " 5x12" in today(project, "inspect net --target tile.toml").stdout
