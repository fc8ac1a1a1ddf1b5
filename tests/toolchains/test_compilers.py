import shutil
from pathlib import Path

import pytest

from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.profiles import host_architecture, load_profile
from edgeinfer.toolchains.compilers import ToolchainChoice, find_toolchain
from edgeinfer.toolchains.zig import translate

ON_X86 = host_architecture() == "x86_64"
NATIVE = load_profile("native")
FOREIGN = load_profile("pi-cm4" if ON_X86 else "x86-avx2")


def test_a_missing_compiler_comes_with_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    package = r"g\+\+-aarch64-linux-gnu" if ON_X86 else r"g\+\+-x86-64-linux-gnu"
    with pytest.raises(ToolError, match=f"sudo apt-get install {package}\n"):
        find_toolchain(FOREIGN, ToolchainChoice())
    with pytest.raises(ToolError, match=r"sudo apt-get install g\+\+\n"):
        find_toolchain(NATIVE, ToolchainChoice())


def test_a_compiler_for_another_architecture_is_refused(tmp_path):
    with pytest.raises(UsageError, match=f"does not compile for {FOREIGN.architecture}"):
        find_toolchain(FOREIGN, ToolchainChoice(compiler="g++"))
    file = tmp_path / "host.cmake"
    file.write_text("set(CMAKE_CXX_COMPILER g++)")
    with pytest.raises(UsageError, match=f"does not compile for {FOREIGN.architecture}"):
        find_toolchain(FOREIGN, ToolchainChoice(toolchain_file=file))


def test_an_old_compiler_is_refused(tmp_path):
    old = tmp_path / "g++-9"
    old.write_text(f'#!/bin/sh\nexec {shutil.which("g++")} -w -U__GNUC__ -D__GNUC__=9 "$@"')
    old.chmod(0o755)
    with pytest.raises(ToolError, match="is gcc 9, and the kernels need gcc 11"):
        find_toolchain(NATIVE, ToolchainChoice(compiler=str(old)))


def test_clang_is_told_to_cross_compile():
    toolchain = find_toolchain(FOREIGN, ToolchainChoice(compiler="clang++"))
    assert toolchain.family == "clang"
    assert toolchain.variables["EDGEINFER_CLANG_TARGET"] == f"{FOREIGN.architecture}-linux-gnu"


def test_a_toolchain_file_may_be_one_of_ours():
    file = Path(__file__).parents[2] / f"toolchains/cmake/{FOREIGN.architecture}-linux-gnu.cmake"
    assert find_toolchain(FOREIGN, ToolchainChoice(toolchain_file=file)).family == "gcc"


def test_a_broken_toolchain_file_shows_cmake_s_own_words(tmp_path):
    file = tmp_path / "sdk.cmake"
    file.write_text('message(FATAL_ERROR "source the SDK first")')
    with pytest.raises(ToolError, match="source the SDK first"):
        find_toolchain(NATIVE, ToolchainChoice(toolchain_file=file))


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("-march=armv8-a+crc", "-mcpu=generic+v8a+crc"),
        ("-march=armv8.2-a+dotprod+fp16", "-mcpu=generic+v8_2a+dotprod+fullfp16"),
        ("-mcpu=cortex-a72+nocrypto", "-mcpu=cortex_a72-crypto"),
        ("-march=x86-64-v3", "-mcpu=x86_64_v3"),
        ("-mavx2", "-mavx2"),
    ],
)
def test_zig_s_spelling_of_a_cpu(flag, expected):
    assert translate(flag, "aarch64-linux-musl") == [expected]
