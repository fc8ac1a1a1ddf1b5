"""Runs a build tool, and explains its failure."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cmake
import ninja

from edgeinfer.core.errors import ToolError

# Flags meant for other projects, such as -march=native or -ffast-math, would make a bundle wrong.
_COMPILER_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD)FLAGS")
_STEERING_VARIABLES = re.compile(
    r"DESTDIR|CONAN_.*|CMAKE_(TOOLCHAIN_FILE|GENERATOR.*|BUILD_TYPE|INSTALL_MODE)"
    r"|EDGEINFER_(TOOLCHAIN_FILE|CXX|CLANG_TARGET|AR|RANLIB|SYSROOT)"
)
_FIRST_ERROR = re.compile(r"FAILED:|CMake Error|\berror\b|No space left", re.IGNORECASE)
_SHOWN_LINES = 30

CMAKE = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    # A compiler that was just told to stop may still be writing there.
    with tempfile.TemporaryDirectory(prefix="edgeinfer-", ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def tool_environment(*, keep_compiler_variables: bool = False) -> dict[str, str]:
    """The user's environment with our CMake and Ninja first, since ours may not be activated."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not _STEERING_VARIABLES.fullmatch(name)
        and (keep_compiler_variables or not _COMPILER_VARIABLES.fullmatch(name))
    }
    folders = [cmake.CMAKE_BIN_DIR, os.environ.get("PATH", os.defpath), ninja.BIN_DIR]
    return environment | {"PATH": os.pathsep.join(folders)}


def run_tool(
    purpose: str, command: Sequence[str | Path], environment: Mapping[str, str], cwd: Path
) -> str:
    """All that the tool printed. `purpose` begins the sentence "... failed"."""
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise ToolError(f"{purpose} failed: cannot run {command[0]} ({error.strerror}).") from error
    with process:
        try:
            output, _ = process.communicate()
        except BaseException:
            # Not SIGKILL: Ninja has to pass it on to the compilers.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode != 0:
        message = f"{purpose} failed:\n{_excerpt(output) or f'status {process.returncode}'}"
        # CMake does not say why it could not write a file.
        if "No space left" in output or not shutil.disk_usage(cwd).free:
            message += (
                f"\nThe temporary folder {tempfile.gettempdir()} is full. Free some space there, "
                "or name another in TMPDIR."
            )
        raise ToolError(message)
    return output


def _excerpt(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    errors = (number for number, line in enumerate(lines) if _FIRST_ERROR.search(line))
    first = next(errors, max(0, len(lines) - _SHOWN_LINES))
    return "\n".join(f"  {line[:400]}" for line in lines[first : first + _SHOWN_LINES])
