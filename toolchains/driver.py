"""Compiles a bundle's src/: Conan drives CMake and Ninja, with no network."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from edgeinfer.profiles import host_architecture
from edgeinfer.toolchains import zig
from edgeinfer.toolchains.compilers import FILES, Toolchain
from edgeinfer.toolchains.process import CMAKE, run_tool, scratch_folder


def compile_bundle(bundle: Path, toolchain: Toolchain, *, debug: bool, loadable: bool) -> None:
    """Turn `bundle`/src into `bundle`/bin and `bundle`/lib, with lib/python if `loadable`."""
    if not toolchain.is_zig:
        _compile(bundle, ("bin", "lib"), toolchain, debug, loadable)
        return
    for folder, libc in (("bin", zig.RUNNER_LIBC), ("lib", zig.LIBRARY_LIBC)):
        with scratch_folder() as tools:
            triple = f"{toolchain.architecture}-linux-{libc}"
            chosen = replace(toolchain, variables=zig.write_tools(toolchain.path, triple, tools))
            _compile(bundle, (folder,), chosen, debug, loadable and folder == "lib")


def run_conan(
    purpose: str, arguments: list[str | Path], toolchain: Toolchain, scratch: Path
) -> str:
    """Run a Conan command with our profiles and a home of its own, made in `scratch`.

    The user's home is never touched, and Conan's cache is not safe to share between builds.
    """
    home = scratch / "conan"
    home.mkdir(parents=True, exist_ok=True)
    # The nearest .conanrc above the working directory overrides CONAN_HOME, so this is the nearest.
    (scratch / ".conanrc").write_text(f"conan_home=./{home.name}\n")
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
    environment = toolchain.environment() | {"PYTHONUTF8": "1"}
    return run_tool(purpose, command, environment, scratch)


def _compile(
    bundle: Path, folders: tuple[str, ...], toolchain: Toolchain, debug: bool, loadable: bool
) -> None:
    # Not in the bundle: its path holds the model's name, and CMake cannot carry ; " \ or $.
    with scratch_folder() as scratch:
        source, output, installed = scratch / "src", scratch / "out", scratch / "installed"
        _copy_folder(bundle / "src", source)
        relative_paths = [str(FILES / "cmake" / "relative-paths.cmake")]
        variables = {"EDGEINFER_PYTHON": "ON" if loadable else "OFF"}
        arguments: list[str | Path] = [
            *("build", source, "--output-folder", output),
            *("--settings", f"build_type={'Debug' if debug else 'Release'}"),
            *("--conf", f"tools.cmake.cmaketoolchain:user_toolchain+={relative_paths!r}"),
            *("--conf", f"tools.cmake.cmaketoolchain:extra_variables={variables!r}"),
        ]
        run_conan(f"Compiling with {toolchain}", arguments, toolchain, scratch)
        cache = min(output.rglob("CMakeCache.txt"), key=lambda path: len(path.parts))
        install: list[str | Path] = [CMAKE, "--install", cache.parent, "--prefix", installed]
        run_tool("Installing the compiled files", install, toolchain.environment(), scratch)
        for folder in folders:
            _copy_folder(installed / folder, bundle / folder)


def _copy_folder(source: Path, target: Path) -> None:
    """Stops at the first error, where `copytree` would go on and then list them all as text."""
    for path in source.rglob("*"):
        if path.is_symlink() or path.is_file():
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)
