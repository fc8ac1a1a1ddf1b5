"""A bundle in other people's builds: CMake, Conan and shared libraries."""

import ctypes
import dataclasses
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from edgeinfer.generator.emit import emit_bundle
from edgeinfer.profiles import load_profile
from tests.support.compiled import IDENTITY, check_call, plan_model
from tests.support.models import make_model

NATIVE = f"net_{load_profile('native').name.replace('-', '_')}"
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "CMAKE_GENERATOR": "Ninja",
}

# Prints as many outputs as the library's own shapes say.
C_PROGRAM = """
#include <stdio.h>
#include "HEADER"
int main(int count, char** words) {
  PREFIX_weights* weights;
  PREFIX_context* context;
  float x[16] = {1, 2, 3, 4, 5, 6}, y[16];
  if (count != 2 || PREFIX_weights_load(words[1], &weights) ||
      PREFIX_context_create(weights, NULL, &context) || PREFIX_infer(context, x, y)) return 1;
  for (size_t at = 0; at < PREFIX_output(0)->elements; ++at) printf("%g ", y[at]);
  return 0;
}
"""


def tool(*command, cwd, **environment):
    return check_call(command, cwd=cwd, env=os.environ | ENVIRONMENT | environment)


def emit(folder, gains, target="native", **identity):
    """y = x * gains"""
    shape = [len(gains)]
    nodes = [helper.make_node("Mul", ["x", "gains"], ["y"])]
    model = make_model(nodes, {"x": shape}, {"y": shape}, {"gains": np.array(gains, np.float32)})
    emit_bundle(plan_model(model, target), folder, dataclasses.replace(IDENTITY, **identity))
    return folder


def install(bundle, **environment):
    tool("cmake", "-S", "src", "-B", "out", cwd=bundle)
    tool("cmake", "--build", "out", "-j2", cwd=bundle, **environment)
    tool("cmake", "--install", "out", "--prefix", bundle, cwd=bundle)
    return bundle


def application(folder, cmake, source, *options, language="C"):
    main = {"C": "main.c", "CXX": "main.cpp"}[language]
    folder.mkdir(exist_ok=True)
    (folder / main).write_text(source)
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(app {language})\n"
        f"add_executable(app {main})\n"
        f"target_compile_options(app PRIVATE -Wall -Wextra -Wpedantic -Werror)\n{cmake}"
    )
    tool("cmake", "-S", ".", "-B", "out", *options, cwd=folder)
    tool("cmake", "--build", "out", "-j2", cwd=folder)
    return folder / "out" / "app"


def c_program(prefix):
    return C_PROGRAM.replace("HEADER", f"{prefix}.h").replace("PREFIX", prefix)


@pytest.fixture(scope="module")
def moved_bundle(tmp_path_factory):
    """Optimised as a user's is, since its size is tested."""
    built = install(emit(tmp_path_factory.mktemp("built"), [2, 3]), EDGEINFER_TEST_OPTIMISATION="")
    return built.rename(tmp_path_factory.mktemp("moved") / "a bundle é")


def test_the_runner_is_static_stripped_and_small(moved_bundle):
    runner = moved_bundle / "bin" / "runner"
    assert "samples_ms" in check_call([runner])
    sections = check_call(["readelf", "--sections", runner])
    assert ".text" in sections
    assert ".interp" not in sections
    assert ".symtab" not in sections
    assert runner.stat().st_size <= 1_200_000


def test_find_package_from_a_c_project(moved_bundle, tmp_path):
    cmake = (
        "find_package(net REQUIRED)\ntarget_link_libraries(app edgeinfer::net)\n"
        'file(CREATE_LINK "${net_WEIGHTS}" "${CMAKE_BINARY_DIR}/weights.bin" SYMBOLIC)'
    )
    app = application(tmp_path, cmake, c_program("net"), f"-DCMAKE_PREFIX_PATH={moved_bundle}")
    assert check_call([app, app.parent / "weights.bin"]).split() == ["2", "6"]
    assert "c++" not in check_call(["readelf", "--dynamic", app])


def test_two_targets_in_one_program_by_add_subdirectory_and_find_package(moved_bundle, tmp_path):
    other = emit(tmp_path / "other", [5, 6, 7], "portable")
    cmake = (
        f"find_package({NATIVE} REQUIRED)\nadd_subdirectory(other/src)\n"
        "target_compile_features(app PRIVATE cxx_std_17)\n"
        f"target_link_libraries(app edgeinfer::{NATIVE} edgeinfer::net_portable)"
    )
    source = f"""
    #include <cstdio>
    #include "{NATIVE}.hpp"
    #include "net_portable.hpp"
    template <class Weights, class Context>
    void show(const char* path, std::size_t count) {{
      Weights weights;
      Context first;
      if (first.create(weights).code() != EDGEINFER_ERROR_ARGUMENT) return;
      const auto loaded = weights.load(path);
      if (!loaded.ok()) std::printf("refused ");
      if (!first.create(weights).ok()) return;
      Context context = std::move(first);
      float x[] = {{1, 2, 3}}, y[3];
      if (!context.infer(x, y).ok()) return;
      for (std::size_t at = 0; at < count; ++at) std::printf("%g ", y[at]);
    }}
    int main(int, char** words) {{
      namespace a = edgeinfer::{NATIVE};
      namespace b = edgeinfer::net_portable;
      show<a::Weights, a::Context>(words[1], a::kOutput0Elements);
      show<b::Weights, b::Context>(words[2], b::kOutput0Elements);
      show<b::Weights, b::Context>(words[1], 0);
    }}
    """
    app = application(
        tmp_path, cmake, source, f"-DCMAKE_PREFIX_PATH={moved_bundle}", language="CXX"
    )
    printed = check_call([app, moved_bundle / "weights.bin", other / "weights.bin"])
    assert printed.split() == ["2", "6", "5", "12", "21", "refused"]
    assert not list(app.parent.rglob("runner")), "a subproject builds only its library"


def test_a_shared_library_is_replaced_without_relinking(tmp_path):
    bundle = install(emit(tmp_path / "bundle", [2, 3], shared=True))
    cmake = "find_package(net REQUIRED)\ntarget_link_libraries(app edgeinfer::net)"
    app = application(tmp_path / "app", cmake, c_program("net"), f"-DCMAKE_PREFIX_PATH={bundle}")
    assert check_call([app, bundle / "weights.bin"]).split() == ["2", "6"]

    install(emit(bundle, [1, 1, 1, 10], shared=True))
    assert check_call([app, bundle / "weights.bin"]).split() == ["1", "2", "3", "40"]

    library = bundle / "lib" / f"lib{NATIVE}.so"
    exported = check_call(["nm", "-D", "--defined-only", "--format=just-symbols", library]).split()
    assert [name for name in exported if not name.startswith(f"{NATIVE}_")] == []
    assert "c++" not in check_call(["readelf", "--dynamic", library])
    assert ctypes.CDLL(library)[f"{NATIVE}_input_count"]() == 1


def test_conan_create_and_requires(moved_bundle, tmp_path):
    def conan(*arguments):
        return tool("conan", *arguments, cwd=tmp_path, CONAN_HOME=str(tmp_path / "home"))

    shutil.copytree(moved_bundle / "src", tmp_path / "src")
    conan("profile", "detect")
    conan("create", "src", "--no-remote")
    (tmp_path / "conanfile.txt").write_text(
        f"[requires]\n{NATIVE}/1.0\n[generators]\nCMakeDeps\nCMakeToolchain\n"
    )
    conan("install", ".", "--no-remote", "--output-folder", "conan")
    cmake = f"find_package({NATIVE} REQUIRED)\ntarget_link_libraries(app edgeinfer::{NATIVE})"
    options = [
        "--toolchain",
        tmp_path / "conan/conan_toolchain.cmake",
        "-DCMAKE_BUILD_TYPE=Release",
    ]
    app = application(tmp_path / "app", cmake, c_program("net"), *options)
    assert check_call([app, moved_bundle / "weights.bin"]).split() == ["2", "6"]
