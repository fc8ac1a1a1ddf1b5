"""Finds the compiler for a target, and checks that it fits before anything is built."""

import re
import shutil
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path

from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.profiles import Profile, host_architecture
from edgeinfer.toolchains.process import CMAKE, run_tool, scratch_folder, tool_environment
from edgeinfer.toolchains.zig import find_zig

FILES = Path(str(resources.files("edgeinfer.toolchains")))

_OLDEST = {"gcc": 11, "clang": 14}
_NO_ROOT = (
    'Without root, install edgeinfer with its "clang" extra (or `pip install ziglang`) and build '
    "with --compiler zig."
)


@dataclass(frozen=True)
class ToolchainChoice:
    """What the user asked for; by default, the system's GCC."""

    compiler: str | None = None
    sysroot: Path | None = None
    toolchain_file: Path | None = None


@dataclass(frozen=True)
class Toolchain:
    architecture: str
    # The compiler, or the toolchain file.
    path: Path
    # "gcc" or "clang", and the major version, as Conan names them.
    family: str
    version: int
    # For cmake/linux.cmake.
    variables: dict[str, str] = field(default_factory=dict)
    is_zig: bool = False

    def environment(self) -> dict[str, str]:
        # A Yocto SDK's toolchain file takes its compiler and flags from the environment.
        from_file = "EDGEINFER_TOOLCHAIN_FILE" in self.variables
        return tool_environment(keep_compiler_variables=from_file) | self.variables

    def __str__(self) -> str:
        return f"{self.family} {self.version} ({self.path})"


def find_toolchain(profile: Profile, choice: ToolchainChoice) -> Toolchain:
    architecture = profile.architecture
    if choice.toolchain_file is not None:
        if choice.compiler or choice.sysroot:
            raise UsageError(
                "A toolchain file names its own compiler and sysroot. Give either it or those."
            )
        return _from_file(choice.toolchain_file, profile)
    if choice.compiler == "zig":
        if choice.sysroot:
            raise UsageError("zig brings its own C library. Leave out the sysroot.")
        if (zig := find_zig()) is None:
            raise ToolError(
                '--compiler zig needs edgeinfer\'s "clang" extra. Install it with:\n'
                "  pip install ziglang"
            )
        macros = _macros([str(zig), "c++", "-target", f"{architecture}-linux-musl"])
        return Toolchain(architecture, zig, *_identify(macros, zig, profile), is_zig=True)

    compiler = _locate(choice.compiler, profile)
    variables = {"EDGEINFER_CXX": str(compiler)}
    if choice.sysroot is not None:
        if not choice.sysroot.is_dir():
            raise UsageError(f"The sysroot {choice.sysroot} is not a folder.")
        variables["EDGEINFER_SYSROOT"] = str(choice.sysroot)
    macros = _macros([str(compiler)])
    if "__clang_major__" in macros and f"__{architecture}__" not in macros:
        triple = variables["EDGEINFER_CLANG_TARGET"] = f"{architecture}-linux-gnu"
        macros = _macros([str(compiler), f"--target={triple}"])
    return Toolchain(architecture, compiler, *_identify(macros, compiler, profile), variables)


def _locate(named: str | None, profile: Profile) -> Path:
    if named is not None:
        if found := shutil.which(named):
            return Path(found).absolute()
        raise ToolError(
            f"The compiler {named} was not found, or is not executable. Correct --compiler or the "
            "`compiler` setting, or leave it out to use the system's GCC."
        )
    if profile.architecture == host_architecture():
        names, package = ["g++", "clang++", "c++"], "g++"
    else:
        # Debian's name, then that of Arm's own releases.
        names = [
            f"{profile.architecture}-{system}-g++" for system in ("linux-gnu", "none-linux-gnu")
        ]
        package = f"g++-{profile.architecture.replace('_', '-')}-linux-gnu"
    if found := next(filter(None, map(shutil.which, names)), None):
        return Path(found).absolute()
    raise ToolError(
        f"The target {profile.name} needs {names[0]}, which is not installed. On Debian or "
        f"Ubuntu:\n  sudo apt-get install {package}\n{_NO_ROOT}"
    )


def _from_file(path: Path, profile: Profile) -> Toolchain:
    if not path.is_file():
        raise UsageError(f"The toolchain file {path} does not exist.")
    environment = tool_environment(keep_compiler_variables=True)
    with scratch_folder() as scratch:
        probe = [CMAKE, "-G", "Ninja", "-S", str(FILES / "cmake/probe"), "--toolchain", str(path)]
        run_tool(f"Trying the toolchain file {path}", probe, environment, scratch)
        macros = _parse_macros((scratch / "macros.txt").read_text())
    variables = {"EDGEINFER_TOOLCHAIN_FILE": str(path)}
    return Toolchain(profile.architecture, path, *_identify(macros, path, profile), variables)


def _macros(compiler: list[str]) -> dict[str, str]:
    command = [*compiler, "-dM", "-E", "-x", "c++", "/dev/null"]
    return _parse_macros(run_tool(f"Trying {compiler[0]}", command, tool_environment(), Path("/")))


def _parse_macros(text: str) -> dict[str, str]:
    return dict(re.findall(r"^#define (\w+) (\d+)$", text, re.MULTILINE))


def _identify(macros: dict[str, str], path: Path, profile: Profile) -> tuple[str, int]:
    family, macro = (
        ("clang", "__clang_major__") if "__clang_major__" in macros else ("gcc", "__GNUC__")
    )
    if macro not in macros:
        raise ToolError(f"{path} gives neither GCC nor Clang, one of which the kernels need.")
    if f"__{profile.architecture}__" not in macros:
        raise UsageError(
            f"{path} does not compile for {profile.architecture}, which the target "
            f"{profile.name} is. Name one that does, or another target."
        )
    version = int(macros[macro])
    if version < _OLDEST[family]:
        raise ToolError(
            f"{path} is {family} {version}, and the kernels need {family} {_OLDEST[family]} or "
            f"later. Name a newer one with --compiler. {_NO_ROOT}"
        )
    return family, version
