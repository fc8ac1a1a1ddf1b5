"""A Python that has NumPy and no edgeinfer, as a board's has."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

# For QEMU: one that lacks what the native target needs.
OLD_CPU = {"x86_64": "Nehalem", "aarch64": "cortex-a53"}[os.uname().machine]


def board_python(script, *folders, cpu=None, status=0):
    """Runs the script with `folders` on its path, and returns its stdout, or stderr if it fails."""
    path = [*map(str, folders), str(Path(np.__file__).parents[1])]
    emulator = [f"qemu-{os.uname().machine}", "-cpu", cpu] if cpu else []
    if cpu:
        emulator += ["-U", "OPENBLAS_CORETYPE"]  # NumPy must choose its kernels for that CPU.
    # -S leaves out the hook by which an editable edgeinfer is found.
    command = [*emulator, sys.executable, "-SI", "-Werror", "-c"]
    script = f"import sys; sys.path += {path!r}\n{textwrap.dedent(script)}"
    done = subprocess.run([*command, script], capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def pip_install(wheel, folder, *more):
    options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--target", folder, *more]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, wheel], check=True)
    return folder
