"""Compiles a bundle's src/: Conan drives CMake and Ninja, with no network."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from edgeinfer.profiles import host_architecture
from edgeinfer.toolchains.compilers import FILES, Toolchain
from edgeinfer.toolchains.process import CMAKE, run_tool

_COMPILED = ("bin", "lib")


def compile_bundle(bundle: Path, toolchain: Toolchain, *, debug: bool) -> None:
    """Turn `bundle`/src into `bundle`/bin and `bundle`/lib."""
    # The work is done elsewhere because CMake cannot carry ; " \ or $ in a path, and a bundle's
    # path holds the model's name.
    with tempfile.TemporaryDirectory(prefix="edgeinfer-", ignore_cleanup_errors=True) as name:
        installed = _build(bundle / "src", Path(name), toolchain, debug)
        for folder in _COMPILED:
            shutil.copytree(installed / folder, bundle / folder, symlinks=True, dirs_exist_ok=True)


def run_conan(
    purpose: str, arguments: list[str | Path], toolchain: Toolchain, scratch: Path
) -> str:
    """Run a Conan command with our profiles and a home of its own, made in `scratch`.

    The user's home is never touched, and Conan's cache is not safe to share between builds.
    """
    home = scratch / "conan"
    home.mkdir(parents=True, exist_ok=True)
    # JSON is YAML. Conan refuses a compiler that is newer than the versions that it lists.
    known = {"compiler": {toolchain.family: {"version": [str(toolchain.version)]}}}
    (home / "settings_user.yml").write_text(json.dumps(known))
    command: list[str | Path] = [
        *(sys.executable, "-P", "-m", "conans.conan", *arguments, "--no-remote"),
        *("--profile:host", FILES / "conan" / toolchain.architecture),
        *("--profile:build", FILES / "conan" / host_architecture()),
        *("--settings", f"compiler={toolchain.family}"),
        *("--settings", f"compiler.version={toolchain.version}"),
        *("--settings", "compiler.cppstd=17"),
    ]
    environment = toolchain.environment() | {"CONAN_HOME": str(home), "PYTHONUTF8": "1"}
    return run_tool(purpose, command, environment, scratch)


def _build(sources: Path, scratch: Path, toolchain: Toolchain, debug: bool) -> Path:
    source, output, installed = scratch / "src", scratch / "out", scratch / "installed"
    shutil.copytree(sources, source)
    relative_paths = [str(FILES / "cmake" / "relative-paths.cmake")]
    arguments: list[str | Path] = [
        *("build", source, "--output-folder", output),
        *("--settings", f"build_type={'Debug' if debug else 'Release'}"),
        *("--conf", f"tools.cmake.cmaketoolchain:user_toolchain+={relative_paths!r}"),
    ]
    run_conan(f"Compiling with {toolchain}", arguments, toolchain, scratch)
    build_folder = min(output.rglob("CMakeCache.txt"), key=lambda path: len(path.parts)).parent
    install: list[str | Path] = [CMAKE, "--install", build_folder, "--prefix", installed]
    run_tool("Installing the compiled files", install, toolchain.environment(), scratch)
    return installed
