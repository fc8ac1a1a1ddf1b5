import shutil
from types import SimpleNamespace

import pytest

from edgeinfer import _deploy_plan
from edgeinfer._bundle.build import build_bundle
from edgeinfer._settings import find_settings
from tests.support.applications import Camera, Version, answer, link_camera
from tests.support.boards import MODEL, Board, save_model, write_settings
from tests.support.sshd import toml_table


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """Real builds for this machine. `old`, `new` and `third` differ in their weights alone."""
    folder = tmp_path_factory.mktemp("bundles")
    write_settings(folder)

    def build(name, **model):
        save_model(folder / "tiny.onnx", **model)
        built = build_bundle(MODEL, "native", find_settings(folder))
        return shutil.copytree(built, folder / name)

    made = {name: build(name, seed=seed) for seed, name in enumerate(["old", "new", "third"])}
    # Weights that load, and are not the model's.
    wrong = shutil.copytree(made["new"], folder / "wrong")
    (wrong / "weights.bin").unlink()
    shutil.copy(made["third"] / "weights.bin", wrong)
    return SimpleNamespace(**made, wrong=wrong, reshaped=build("reshaped", classes=20))


@pytest.fixture
def board(tmp_path, server):
    return Board(tmp_path / "project", server)


@pytest.fixture
def serving(board, bundles):
    """A board that has `bundles.old` in service."""
    board.deployed(bundles.old)
    return board


@pytest.fixture(scope="session")
def versions(tmp_path_factory, bundles):
    """Of the two-model program. `new` has both models retrained, and `reshaped` is relinked."""
    folder = tmp_path_factory.mktemp("camera")
    write_settings(folder, toml_table("models.detector", source="tiny.onnx"))

    def detector(seed):
        save_model(folder / "tiny.onnx", seed=seed, classes=4)
        built = build_bundle("detector", "native", find_settings(folder))
        return shutil.copytree(built, folder / f"detector-{seed}")

    old = {"detector": detector(10), MODEL: bundles.old}
    new = {"detector": detector(11), MODEL: bundles.new}
    reshaped = new | {MODEL: bundles.reshaped}
    program, relinked = link_camera(folder / "camera", old), link_camera(folder / "other", reshaped)
    return SimpleNamespace(
        old=Version(old, program, (answer(10, 4), answer(0, 300))),
        new=Version(new, program, (answer(11, 4), answer(1, 300))),
        reshaped=Version(reshaped, relinked, (answer(11, 4), answer(0, 20))),
    )


@pytest.fixture
def camera(tmp_path, server, monkeypatch):
    made = Camera(tmp_path / "project", server)
    monkeypatch.setattr(_deploy_plan, "ensure_bundle", lambda name, *_: made.version.bundles[name])
    yield made
    made.cut_power()
