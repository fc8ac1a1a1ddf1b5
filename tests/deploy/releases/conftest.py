import shutil
from types import SimpleNamespace

import pytest

from edgeinfer._bundle.build import build_bundle
from edgeinfer._settings import find_settings
from tests.support.boards import MODEL, Board, save_model, write_settings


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
