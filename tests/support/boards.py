"""A project with one small model, and a board to deploy it to."""

import subprocess

import numpy as np
import onnx
from onnx import helper

from edgeinfer._deploy import deploy_devices
from edgeinfer._settings import find_settings
from tests.support.models import make_model
from tests.support.sshd import toml_table

MODEL = "classifier"


def dense_weights(seed, classes):
    return np.random.default_rng(seed).standard_normal((1024, classes), dtype=np.float32)


def save_model(path, seed=0, classes=300):
    """One dense layer, whose weights (1.2 MB) take many packets to send."""
    weights = dense_weights(seed, classes)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["scores"], name="dense")]
    onnx.save(make_model(nodes, {"x": [1, 1024]}, {"scores": [1, classes]}, {"w": weights}), path)


def write_settings(folder, *tables):
    folder.mkdir(exist_ok=True)
    model = toml_table(f"models.{MODEL}", source="tiny.onnx")
    (folder / "edgeinfer.toml").write_text("".join([model, *tables]))


class Board:
    """One device of a project, named `board`. The test reads its files directly."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.configure()

    def configure(self, **keys):
        if "health_check" in keys:
            keys = {"health_stable": 0} | keys
        write_settings(self.project, self.server.settings("board", target="native", **keys))
        directory = keys.get("directory", "edgeinfer").removeprefix("~/")
        self.home = self.server.home / directory / MODEL

    def deploy(self, bundle, **options):
        """The one outcome."""
        settings = find_settings(self.project)
        options = {"bench": False, "report": self.project / "report"} | options
        (outcome,) = deploy_devices(["board"], settings, bundle=bundle, **options).outcomes
        return outcome

    def deployed(self, bundle, **options):
        outcome = self.deploy(bundle, **options)
        assert outcome.exit_status == 0, outcome.entry.error
        assert self.serves(bundle)
        return outcome

    def serves(self, bundle):
        """Whether `current` has this bundle's weights, and its runner runs."""
        current = self.home / "current"
        subprocess.run([current / "bin/runner", "--runs", "1"], check=True, capture_output=True)
        return (current / "weights.bin").read_bytes() == (bundle / "weights.bin").read_bytes()

    def link(self, name):
        return (self.home / name).readlink().name

    def releases(self):
        return sorted(path.name for path in (self.home / "releases").iterdir())

    def snapshot(self):
        """Every file's name, identity and last change."""
        files = [self.server.home, *self.server.home.rglob("*")]
        return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns) for path in files}
