import shutil

import pytest

from tests.support.cli import edgeinfer
from tests.support.tiny import save_tiny


@pytest.fixture(scope="session")
def built_tiny_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    save_tiny(folder / "tiny.onnx")
    (folder / "edgeinfer.toml").write_text('[models.tiny]\nsource = "tiny.onnx"\n')
    result = edgeinfer("build", "--target", "native", cwd=folder, status=0)
    assert result.stdout == "build/tiny/native\n"
    return folder


@pytest.fixture
def tiny_project(built_tiny_project, tmp_path, monkeypatch):
    """A copy of a project whose one model is built, as the working directory."""
    folder = shutil.copytree(built_tiny_project, tmp_path / "mon modèle")
    monkeypatch.chdir(folder)
    return folder
