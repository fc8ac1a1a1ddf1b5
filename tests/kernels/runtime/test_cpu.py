"""A CPU that lacks a feature gets a message, not an illegal instruction."""

import shutil
import subprocess

import numpy as np
import onnx
import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.emit.cpu_features import FEATURES, feature_rows
from edgeinfer.profiles import builtin_names, load_profile
from edgeinfer.profiles.host import host_architecture, host_features
from tests.support.compiled import IDENTITY, check_call, compile_model, plan_model
from tests.support.embedded import compiled_network
from tests.support.tiny import X, save_tiny


@pytest.mark.parametrize(
    ("target", "cpu", "feature"),
    [
        ("orin-nx", "cortex-a72", "atomics"),
        pytest.param("pi-5", "cortex-a72", "atomics", marks=pytest.mark.slow),
        ("x86-avx2", "Nehalem", "avx2"),
    ],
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
    wanted = set(FEATURES[host_architecture()])
    profile = load_profile("native").model_copy(update={"cpu_features": sorted(wanted)})
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "ei/runtime/cpu.h"\n'
        "using namespace EI_NAMESPACE::runtime;\n"
        f"constexpr CpuFeature kAll[] = {{{', '.join(feature_rows(profile))}}};\n"
        "int main() { for (auto& each : kAll) if (is_present(each)) std::puts(each.name); }\n"
    )
    check_call(["g++", "-std=c++17", "-I", source, "main.cpp", "-o", "features"], cwd=tmp_path)
    found = set(check_call([tmp_path / "features"]).split())
    # Linux hides some features that the CPU has, but none that a built-in profile needs.
    needed = {feature for name in builtin_names() for feature in load_profile(name).cpu_features}
    assert found >= wanted & host_features()
    assert found & needed == needed & host_features()


@pytest.mark.parametrize("name", builtin_names())
def test_the_built_in_profiles_need_only_what_can_be_detected(name):
    profile = load_profile(name)
    assert set(profile.cpu_features) <= set(FEATURES[profile.architecture])


@pytest.mark.parametrize(
    ("target", "feature", "advice"),
    [
        ("x86-avx2", "sse4.2", "Did you mean 'sse4_2'"),
        ("x86-avx2", "asimd", "Features: abm, avx, "),
        ("pi-5", "dotprod", "asimddp"),
        ("pi-5", "avx2", "Features: aes, asimd, "),
    ],
)
def test_a_feature_that_cannot_be_detected_is_refused(target, feature, advice, tmp_path):
    profile = load_profile(target).model_copy(update={"cpu_features": (feature,)})
    program = plan_model(onnx.load(save_tiny(tmp_path / "tiny.onnx")), profile)
    with pytest.raises(UsageError, match=f"feature '{feature}'.*{advice}"):
        emit_bundle(program, tmp_path / "bundle", IDENTITY)
    assert not (tmp_path / "bundle").exists()
