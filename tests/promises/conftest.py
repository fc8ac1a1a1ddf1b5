"""A user's projects as the release left them, and the same projects after an upgrade."""

import fcntl
import json
import os
import shutil

import pytest

from tests.promises.classifier import write_project
from tests.promises.command_line import SCRIPTS, command_line
from tests.support.released import released_environment, released_python


@pytest.fixture(scope="session")
def release():
    with command_line(released_environment()) as run:
        yield run


@pytest.fixture(scope="session")
def today():
    with command_line({}) as run:
        yield run


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the folder of a name. One of all pytest's workers makes it, and no test changes it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder_of(name, make):
        folder, done = root / name, root / f"{name}.done"
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                done.touch()
        return folder

    return folder_of


def build_and_measure(edgeinfer, project):
    """Leaves a bundle, its outputs and reports, and what each command printed, in the project."""
    edgeinfer(project, "build --target native --bundle bundle")
    edgeinfer(project, "run bundle --input image.npy --output outputs.npz")
    data = "--data photos" if (project / "bundle/reference/float.onnx").exists() else ""
    for command in (
        f"verify bundle --input image.npy --layers {data} --report verified --json",
        "bench bundle --threads 1 --runs 5 --layers --report timed --json",
    ):
        printed = edgeinfer(project, command).json
        (project / f"{command.split()[0]}.json").write_text(json.dumps(printed))


@pytest.fixture(scope="session")
def stored(made_once, release):
    """Gives the project of a precision, tuned, built and measured by the release."""

    def project_of(precision):
        def make(project):
            write_project(project, precision)
            released_python(SCRIPTS / "write_tunings.py", "native", cwd=project)
            shutil.copy(project / "tunings/native/0.toml", project / "tuning.toml")
            with (project / "edgeinfer.toml").open("a") as settings:
                settings.write('tuning = "tuning.toml"\n')
            build_and_measure(release, project)

        return made_once(f"stored-{precision}", make)

    return project_of


@pytest.fixture(scope="session")
def upgraded(made_once, stored, today):
    """Gives a copy of the stored project, built and measured again by today's edgeinfer."""

    def project_of(precision):
        def make(project):
            shutil.copytree(stored(precision), project)
            (project / "bundle/notes.txt").write_text("A file of the user's own.")
            build_and_measure(today, project)

        return made_once(f"upgraded-{precision}", make)

    return project_of
