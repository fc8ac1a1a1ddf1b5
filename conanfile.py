"""Packages and tests the kernel library: `conan create .`. Each bundle has a recipe of its own."""

import tomllib
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy


class Kernels(ConanFile):  # type: ignore[misc]
    name = "edgeinfer-kernels"
    description = "SIMD neural-network kernels in C++17, with no dependencies"
    license = "Apache-2.0"
    package_type = "static-library"
    # Conan replaces `settings` and `options` with objects of its own.
    settings: Any = ("os", "arch", "compiler", "build_type")
    # The flags that choose the instruction set, such as "-mavx2 -mfma".
    options: Any = {"cpu_flags": ["ANY"]}  # noqa: RUF012
    default_options = {"cpu_flags": ""}  # noqa: RUF012
    exports_sources = ("LICENSE", "kernels/CMakeLists.txt", "kernels/ei/*")
    test_package_folder = "tests/package"

    def set_version(self) -> None:
        project = tomllib.loads(Path(self.recipe_folder, "pyproject.toml").read_text("utf-8"))
        self.version = project["project"]["version"]

    def validate(self) -> None:
        if self.settings.get_safe("compiler.cppstd"):
            check_min_cppstd(self, 17)

    def layout(self) -> None:
        cmake_layout(self, build_folder="build/.conan")

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.user_presets_path = False
        toolchain.cache_variables["EDGEINFER_CPU_FLAGS"] = str(self.options.cpu_flags)
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure(build_script_folder="kernels")
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self) -> None:
        self.cpp_info.libs = ["edgeinfer_kernels"]
        self.cpp_info.system_libs = ["pthread", "m"]
        self.cpp_info.cxxflags = ["-ffp-contract=off", *str(self.options.cpu_flags).split()]
        self.cpp_info.set_property("cmake_target_name", "edgeinfer::kernels")
