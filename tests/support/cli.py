"""Runs the command line as a user does, in a process of its own."""

import os
import subprocess
import sys


def command_line(*args):
    # -P: in the checkout, the working directory must not shadow the installed package.
    return [sys.executable, "-P", "-m", "edgeinfer", *map(str, args)]


def edgeinfer(*args, cwd=None, env=None, status=None, timeout=900):
    """`env` adds to the environment. With `status`, any other exit status fails the test."""
    result = subprocess.run(
        command_line(*args),
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert status in (None, result.returncode), (
        f"exit status {result.returncode}\n{result.stdout}{result.stderr}"
    )
    return result
