"""A real dpkg, whose root folder, database and log are the test's own."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def dpkg_deb(*arguments):
    """What it prints. It warns of whatever is malformed."""
    if not shutil.which("dpkg-deb"):
        pytest.skip("dpkg is not installed")
    done = subprocess.run(["dpkg-deb", *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def field(package, name):
    return dpkg_deb("--field", package, name).strip()


def changed(package, change):
    """A copy of the package. `change` is given the folder of its files."""
    tree = Path(tempfile.mkdtemp(dir=package.parent)) / "tree"
    dpkg_deb("--raw-extract", package, tree)
    change(tree)
    dpkg_deb("--root-owner-group", "-Znone", "--build", tree, tree.with_suffix(".deb"))
    return tree.with_suffix(".deb")


def on_cpu(cpu):
    """A change after which every runner meets that CPU, under QEMU."""

    def change(tree):
        for runner in list(tree.rglob("bin/runner")):
            runner.rename(runner.with_name("real"))
            emulator = shlex.join([f"qemu-{os.uname().machine}", "-cpu", cpu])
            runner.write_text(f'#!/bin/sh\nexec {emulator} "${{0%/*}}/real" "$@"\n')
            runner.chmod(0o755)

    return change


class System:
    def __init__(self, root):
        if not shutil.which("dpkg"):
            pytest.skip("dpkg is not installed")
        self.root = root
        for folder in ("info", "updates"):
            (root / "var/lib/dpkg" / folder).mkdir(parents=True)
        (root / "var/lib/dpkg/status").touch()

    def dpkg(self, *arguments, status=0):
        """All that it printed."""
        own = [f"--root={self.root}", f"--log={self.root}/dpkg.log"]
        own += ["--force-script-chrootless", "--force-not-root"]
        done = subprocess.run(
            ["dpkg", *own, *map(str, arguments)],
            env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LC_ALL": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def state(self, name):
        """The version, and the last word of the status."""
        lines = self.dpkg("--status", name).splitlines()
        fields = dict(line.split(": ", 1) for line in lines if ": " in line)
        return fields["Version"], fields["Status"].split()[-1]

    def files(self):
        return sorted(path for path in self.root.glob("usr/**/*") if not path.is_dir())
