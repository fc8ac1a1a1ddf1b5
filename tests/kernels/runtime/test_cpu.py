"""A CPU that lacks a feature gets a message, not an illegal instruction."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

from edgeinfer.profiles import builtin_names, load_profile
from edgeinfer.profiles.host import host_architecture, host_features
from tests.support.compiled import check_call, compile_model
from tests.support.embedded import compiled_network
from tests.support.tiny import X, save_tiny


@pytest.mark.parametrize(
    ("target", "cpu", "feature"),
    [("pi-5", "cortex-a72", "atomics"), ("x86-avx2", "Nehalem", "avx2")],
)
def test_the_runner_names_the_missing_feature(target, cpu, feature, tmp_path):
    compiled = compile_model(onnx.load(save_tiny(tmp_path / "tiny.onnx")), target)
    emulator = f"qemu-{compiled.program.profile.architecture}"
    if not shutil.which(emulator):
        pytest.skip(f"{emulator} is not installed")
    np.testing.assert_array_equal(compiled.run({"x": X})["y"], [[2, 0, 12, 0]])

    command = [emulator, "-cpu", cpu, compiled.directory / "bin" / "runner"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "")
    assert f"lacks the feature '{feature}'" in done.stderr


def test_features_are_found_as_the_kernel_reports_them(tmp_path):
    source = compiled_network().directory / "src"
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "ei/runtime/cpu.h"\n'
        "int main(int count, char** words) {\n"
        "  for (int at = 1; at < count; ++at) {\n"
        "    const char* const wanted[] = {words[at]};\n"
        "    if (!EI_NAMESPACE::runtime::missing_feature(wanted)) std::puts(words[at]);\n"
        "  }\n}\n"
    )
    units = [tmp_path / "main.cpp", source / "ei/runtime/cpu.cpp"]
    check_call(["g++", "-std=c++17", "-I", source, *units, "-o", tmp_path / "features"])
    profiles = [
        p for p in map(load_profile, builtin_names()) if p.architecture == host_architecture()
    ]
    wanted = {feature for profile in profiles for feature in profile.cpu_features} | {"unheard_of"}
    found = check_call([tmp_path / "features", *wanted]).split()
    assert set(found) == wanted & host_features()
