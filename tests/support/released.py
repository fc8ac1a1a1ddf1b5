"""Runs the released edgeinfer, taken from git's history, to get what its users have stored.

It uses today's interpreter and dependencies. Its private modules never change, so a test may use
them through `released_python`.
"""

import fcntl
import io
import os
import shutil
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest

from tests.support.cli import edgeinfer

COMMIT = "f0c071d34558d5ad998d2131304ffda42b8e3991"
VERSION = "0.1.0"

_CHECKOUT = Path(__file__).parents[2]
_SUBPACKAGES = ("core", "deploy", "generator", "kernels", "profiles", "toolchains")


def _git(*arguments):
    return subprocess.run(["git", "-C", _CHECKOUT, *arguments], capture_output=True)


def _install(folder):
    if not shutil.which("git") or _git("cat-file", "-e", COMMIT).returncode:
        pytest.skip(f"needs git, and a clone whose history has the released commit {COMMIT[:7]}")
    archive = _git("archive", COMMIT, "edgeinfer", *_SUBPACKAGES)
    assert archive.returncode == 0, archive.stderr
    draft = folder.with_suffix(".part")
    shutil.rmtree(draft, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(draft, filter="data")
    for name in _SUBPACKAGES:
        (draft / name).rename(draft / "edgeinfer" / name)
    metadata = draft / f"edgeinfer-{VERSION}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: edgeinfer\nVersion: {VERSION}\n")
    draft.rename(folder)


@cache
def released_folder():
    """It holds the package `edgeinfer` as pip would install it."""
    folder = _CHECKOUT / ".pytest_cache" / f"released-{COMMIT[:7]}"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _install(folder)
    return folder


def released_environment():
    """The variables with which a Python process imports the release in place of this checkout."""
    return {"PYTHONPATH": str(released_folder())}


def released_edgeinfer(*args, env=None, **options):
    """The release's command line. It takes what `tests.support.cli.edgeinfer` does."""
    return edgeinfer(*args, env=(env or {}) | released_environment(), **options)


def released_python(*args, cwd=None):
    """What Python prints, given these arguments and the release to import."""
    done = subprocess.run(
        [sys.executable, "-P", *map(str, args)],
        cwd=cwd,
        env=os.environ | released_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
