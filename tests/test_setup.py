"""What `make` installs, on a make-believe machine whose package tools only keep a log."""

import shutil
import subprocess
from pathlib import Path

import pytest

SETUP = Path(__file__).parents[1] / "scripts/setup"


@pytest.fixture
def machine(tmp_path):
    programs, log = tmp_path / "bin", tmp_path / "log"
    programs.mkdir()
    (tmp_path / "venv/bin").mkdir(parents=True)
    for name in ("sh", "cat", "cksum", "dirname", "env", "grep", "sed", "tr"):
        (programs / name).symlink_to(shutil.which(name))

    def set_up(extra, *, user=0, processor="x86_64", has=()):
        scripts = {
            "id": f"echo {user}",
            "uname": f"echo {processor}",
            "apt-get": f'echo "apt-get $*" >>"{log}"',
            "apt-cache": "true",
            "../venv/bin/python": f'[ "$3" = --version ] || echo "python $*" >>"{log}"',
        } | dict.fromkeys(has, f'echo sudo >>"{log}"; exec "$@"')
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        log.write_text("")
        environment = {"PATH": str(programs), "VENV": str(tmp_path / "venv")}
        result = subprocess.run(
            ["sh", SETUP, extra], env=environment, capture_output=True, text=True
        )
        return result, log.read_text().split()

    return set_up


def test_only_what_is_missing_is_installed_and_only_once(machine):
    result, words = machine("demo")
    assert "Installing system packages with apt-get: g++" in result.stderr
    assert {"g++", ".[demo]"} <= set(words)
    assert not {"sudo", "qemu-user"} & set(words)

    result, words = machine("demo", has=["g++"])
    assert result.returncode == 0
    assert not {"g++", ".[demo]"} & set(words)


def test_an_ordinary_user_on_arm_gets_the_other_compiler_through_sudo(machine):
    result, words = machine("dev", user=1000, processor="aarch64", has=["sudo"])
    assert result.returncode == 0
    assert {"sudo", "g++-x86-64-linux-gnu", "qemu-user", "clang", ".[dev]"} <= set(words)
    assert "no package libclang-rt-dev" in result.stderr
    assert "libclang-rt-dev" not in words


def test_without_root_or_sudo_the_command_is_shown(machine):
    result, words = machine("demo", user=1000)
    assert (result.returncode, words) == (3, [])
    assert "apt-get install g++" in result.stderr
