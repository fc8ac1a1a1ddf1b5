"""Real builds through Conan and CMake, with each way of naming a compiler."""

import shutil
import subprocess
from pathlib import Path

import pytest

import edgeinfer
from edgeinfer.profiles import host_architecture, load_profile
from edgeinfer.toolchains.compilers import ToolchainChoice, find_toolchain
from edgeinfer.toolchains.driver import run_conan
from tests.support.tiny import X, save_tiny

ROOT = Path(__file__).parents[2]
FOREIGN = load_profile("pi-cm4" if host_architecture() == "x86_64" else "x86-avx2")
TRIPLE = f"{FOREIGN.architecture}-linux-gnu"


@pytest.fixture(autouse=True)
def model_in_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny("tiny.onnx")


def build_and_run(target, **options):
    bundle = edgeinfer.build("tiny.onnx", target, **options)
    with edgeinfer.load(bundle) as model:
        assert model(X)["y"].tolist() == [[2, 0, 12, 0]]
    return bundle


def library_of(bundle):
    (library,) = (bundle / "lib").glob("lib*")
    return library


def test_a_user_s_toolchain_file():
    sdk = Path("mon sdk é").absolute()
    sdk.mkdir()
    (sdk / "toolchain.cmake").write_text(
        f"""
        set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR {FOREIGN.architecture})
        set(CMAKE_CXX_COMPILER {TRIPLE}-g++)
        set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,--build-id=0x{b"from the user's sdk.".hex()})
        """
    )
    bundle = build_and_run(FOREIGN.name, toolchain_file=sdk / "toolchain.cmake")
    assert b"from the user's sdk." in (bundle / "bin/runner").read_bytes()


@pytest.mark.slow
def test_a_user_s_compiler_and_sysroot_with_debug_and_shared(monkeypatch):
    # ccache would rewrite the source paths.
    monkeypatch.delenv("CMAKE_CXX_COMPILER_LAUNCHER", raising=False)
    sysroot = Path("sys root").absolute()
    sysroot.symlink_to("/")
    log, compiler = Path("log").absolute(), Path("mon c++ é").absolute()
    compiler.write_text(f'#!/bin/sh\necho "$@" >>{log}\nexec g++ "$@"')
    compiler.chmod(0o755)
    bundle = build_and_run("native", compiler=compiler, sysroot=sysroot, debug=True, shared=True)
    links = [line for line in log.read_text().splitlines() if " -static " in line]
    assert f"--sysroot={sysroot}" in links[0]
    library = library_of(bundle)
    assert library.suffix == ".so"
    lines = subprocess.check_output(["readelf", "--debug-dump=rawline", library], text=True)
    assert ": src/model\n" in lines


def test_a_compile_error_is_shown(tmp_path):
    Path("mine.toml").write_text('extends = "portable"\ncompiler_flags = ["-fno-such-flag"]')
    with pytest.raises(edgeinfer.ToolError, match=r"error.*-fno-such-flag"):
        edgeinfer.build("tiny.onnx", "mine.toml")
    assert not list(Path("build/tiny").iterdir())


def conan_create(recipe, scratch, *arguments):
    toolchain = find_toolchain(load_profile("native"), ToolchainChoice())
    return run_conan("conan create", ["create", recipe, *arguments], toolchain, scratch)


@pytest.mark.slow
def test_a_bundle_s_recipe_passes_conan_create(tmp_path):
    bundle = build_and_run("native")
    conan_create(bundle / "src", tmp_path)
    assert list(tmp_path.glob(f"conan/p/b/*/p/lib/{library_of(bundle).name}"))


def test_a_conanrc_above_the_temporary_folder_is_not_obeyed(tmp_path):
    (tmp_path / ".conanrc").write_text(f"conan_home={tmp_path}/users-home\n")
    scratch = tmp_path / "tmp=é" / "scratch"
    toolchain = find_toolchain(load_profile("native"), ToolchainChoice())
    run_conan("conan graph", ["graph", "info", ROOT], toolchain, scratch)
    assert (scratch / "conan/settings.yml").is_file()
    assert not (tmp_path / "users-home").exists()


@pytest.mark.slow
def test_the_root_recipe_passes_conan_create(tmp_path):
    # A copy, since Conan builds the test package inside its folder.
    for name in ("kernels", "tests/package"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("conanfile.py", "pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    assert "The products are right" in conan_create(tmp_path, tmp_path)


@pytest.mark.slow
def test_the_system_s_clang_cross_compiles():
    assert (
        b"clang version" in library_of(build_and_run(FOREIGN.name, compiler="clang++")).read_bytes()
    )


@pytest.mark.slow
@pytest.mark.parametrize("target", ["orin-nx", "x86-avx2"])
def test_zig_needs_no_other_compiler(target, monkeypatch, tmp_path):
    pytest.importorskip("ziglang", reason='needs the "clang" extra')
    (tmp_path / "bin").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "bin"))
        patch.delenv("CMAKE_CXX_COMPILER_LAUNCHER", raising=False)
        edgeinfer.build("tiny.onnx", target, compiler="zig")
    bundle = build_and_run(target, compiler="zig")
    assert b"INTERP" not in subprocess.check_output(["readelf", "-l", bundle / "bin/runner"])
