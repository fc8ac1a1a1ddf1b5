"""Clang from the ziglang wheel: a cross compiler for those with no root.

Run as a script, this is the compiler that CMake calls: `zig.py ZIG TRIPLE ARGUMENT...`. That
happens for every source file, so it imports nothing but the standard library.
"""

import importlib.util
import os
import re
import shlex
import sys
from pathlib import Path

# The runner is static, which zig can do with musl alone. The library cannot be musl's too: it is
# linked into programs that use glibc, whose mutexes are larger on Arm.
RUNNER_LIBC = "musl"
LIBRARY_LIBC = "gnu.2.28"

# GCC's names for Arm extensions, where zig has another.
_FEATURES = {"fp16": "fullfp16", "simd": "neon", "fp": "fp_armv8", "rdma": "rdm"}


def find_zig() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    return Path(spec.origin).with_name("zig") if spec and spec.origin else None


def write_tools(zig: Path, triple: str, folder: Path) -> dict[str, str]:
    """Make programs of zig's subcommands, and name them as cmake/linux.cmake expects."""
    commands = {
        "CXX": [sys.executable, "-I", "-S", __file__, str(zig), triple],
        "AR": [str(zig), "ar"],
        "RANLIB": [str(zig), "ranlib"],
    }
    variables = {}
    for role, command in commands.items():
        path = folder / f"zig-{triple}-{role.lower()}"
        path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', encoding="utf-8")
        path.chmod(0o755)
        variables[f"EDGEINFER_{role}"] = str(path)
    return variables


def translate(argument: str, triple: str) -> list[str]:
    """One of Clang's arguments as zig takes it: it reads -march and -mtune as its own -mcpu."""
    flag, _, value = argument.partition("=")
    if flag == "-mtune":
        return ["-Xclang", "-tune-cpu", "-Xclang", value]
    if flag in ("-march", "-mcpu"):
        base, *extensions = value.split("+")
        base = re.sub(r"^armv(.*)-a$", r"generic+v\1a", base)
        return ["-mcpu=" + re.sub("[-.]", "_", base) + "".join(map(_feature, extensions))]
    if argument == "-static" and not triple.endswith(RUNNER_LIBC):
        return []
    return [argument]


def _feature(extension: str) -> str:
    name = extension.removeprefix("no")
    return ("+" if name == extension else "-") + _FEATURES.get(name, name)


def _compile(zig: str, triple: str, *arguments: str) -> None:
    translated = [word for argument in arguments for word in translate(argument, triple)]
    # Unasked, zig adds a sanitizer to unoptimised code, and NDEBUG to optimised code.
    plain = ["-fno-sanitize=undefined", "-UNDEBUG"]
    # The code uses only headers of the C++ library, which zig takes minutes to build for a link.
    driver = "c++" if "-c" in arguments else "cc"
    os.execv(zig, [zig, driver, "-target", triple, *plain, *translated])


if __name__ == "__main__":
    _compile(*sys.argv[1:])
