"""A real program with two models, and a project that deploys it as an application."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from edgeinfer._deploy import deploy_devices
from edgeinfer._releases import rollback
from edgeinfer._settings import find_settings
from edgeinfer.core.progress import SILENT
from tests.support.boards import dense_weights
from tests.support.sshd import toml_table, wait_until


class Version(NamedTuple):
    # By model.
    bundles: dict[str, Path]
    program: Path
    # What the program has to compute.
    answers: tuple[float, float]


def link_camera(program, bundles):
    source = Path(__file__).with_name("camera.c")
    includes = [f"-I{bundle}/include" for bundle in bundles.values()]
    libraries = [path for bundle in bundles.values() for path in bundle.glob("lib/*.a")]
    command = ["gcc", *includes, source, *libraries, "-lm", "-pthread", "-o", program]
    subprocess.run(command, check=True)
    return program


def answer(seed, classes):
    """The program feeds each model (1, 0, 0, ...), and keeps the last output."""
    return float(dense_weights(seed, classes)[0, -1])


def commands(program):
    """Each knows its own program alone, as `pkill NAME` does."""
    pid = f"$(cat ~/{program}.pid)"
    is_alive = f"grep -q '^State:.[^Z]' /proc/{pid}/status"
    return {
        "restart": f"kill {pid} 2>/dev/null; ./{program} & echo $! >~/{program}.pid",
        "health_check": f"while {is_alive} && [ ! -s ~/answers/{pid} ]; do sleep 0.02; done; "
        f"{is_alive} && touch ~/seen/{pid}",
    }


class Camera:
    """The application `camera` on the device `board`. Builds give the bundles of `version`."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.home = server.home / "edgeinfer/camera"
        for folder in (project, server.home / "answers", server.home / "seen"):
            folder.mkdir()

    def configure(self, version, *, program="camera", flags=(), device=None, **keys):
        """`flags` are empty files that go with the release."""
        self.version = version
        shutil.copy(version.program, self.project / program)
        for flag in flags:
            (self.project / flag).touch()
        defaults = {"files": [program, *flags], "health_stable": 0, **commands(program)}
        device = {"target": "native", "applications": ["camera"]} | (device or {})
        tables = [
            *(toml_table(f"models.{name}", source=f"{name}.onnx") for name in version.bundles),
            toml_table("applications.camera", models=list(version.bundles), **defaults | keys),
            self.server.settings("board", **device),
        ]
        (self.project / "edgeinfer.toml").write_text("".join(tables))

    def deploy(self, **options):
        options = {"bench": False, "report": self.project / "report"} | options
        return deploy_devices(["board"], find_settings(self.project), **options)

    def deployed(self, version, **keys):
        """The release's name."""
        self.configure(version, **keys)
        done = self.deploy()
        assert done.exit_status == 0, done.report.devices[0].error
        self.assert_runs(version)
        return done.report.devices[0].release

    def roll_back(self, to=None, model=None, progress=SILENT):
        settings = find_settings(self.project)
        (only,) = rollback(["board"], model, settings, progress, to=to, allow_new_structure=False)
        return only

    def running(self):
        """By process, the answers of each copy of the program that is alive."""
        written = {int(path.name): path for path in (self.server.home / "answers").iterdir()}
        return {
            pid: tuple(map(float, written[pid].read_text().split()))
            for pid in self.pids()
            if pid in written
        }

    def assert_runs(self, *versions):
        """One program is running, with both models of one of `versions`, which is in service."""
        wait_until(lambda: [len(each) for each in self.running().values()] == [2], self.running)
        ((pid, answers),) = self.running().items()
        assert any(answers == pytest.approx(each.answers) for each in versions), answers
        assert Path(f"/proc/{pid}/cwd").resolve() == (self.home / "current").resolve()
        return pid

    def pids(self):
        """Of all that runs on this board, which its HOME gives away."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                variables = (process / "environ").read_bytes().split(b"\0")
                if os.fsencode(f"HOME={self.server.home}") in variables:
                    found.append(int(process.name))
        return found

    def wait_until_left_alone(self):
        wait_until(lambda: set(self.pids()) <= self.running().keys(), self.server.processes)

    def cut_power(self, meanwhile=lambda: None):
        """No process gets to react to another's end."""
        stopped = set()
        while fresh := set(self.pids()) - stopped:
            self._signal(fresh, signal.SIGSTOP)
            stopped |= fresh
        meanwhile()
        wait_until(lambda: not self._signal(self.pids(), signal.SIGKILL))

    def boot(self):
        """As the manual says to start an application without systemd."""
        script = f"sh ./recover && cd current && {{ {commands('camera')['restart']}; }}"
        (self.server.home / "camera.pid").unlink(missing_ok=True)
        environment = {"HOME": str(self.server.home), "PATH": self.server._path}
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        subprocess.run(["sh", "-c", script], cwd=self.home, env=environment, check=True, **quiet)

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids
