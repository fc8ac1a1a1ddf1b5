"""x86-avx2-vnni's own machine code. QEMU lacks AVX-VNNI, so a signal handler stands in for it."""

import re
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.generator.emit.cpu_features import FEATURES
from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.profiles import load_profile, runs_here
from tests.kernels.integer.test_exact import built, cases
from tests.support import compiled
from tests.support.compiled import check_call
from tests.support.disassembly import assert_tiles_do_not_spill
from tests.support.kernels import build_kernel_test, kernel_object

TARGET = "x86-avx2-vnni"
EMULATION = Path(__file__).with_name("emulate_avx_vnni.cpp")
CLANG = ("clang++", ["--target=x86_64-linux-gnu"])


@pytest.fixture
def as_if_present(monkeypatch):
    if not runs_here("x86_64", load_profile("x86-avx2").cpu_features):
        pytest.skip("this CPU lacks AVX2")
    monkeypatch.setattr(compiled, "runs_here", lambda *_: True)
    monkeypatch.setitem(FEATURES["x86_64"], "avx_vnni", FEATURES["x86_64"]["avx2"])


@pytest.mark.parametrize(("name", "instruction"), [("int8", "vpdpbusd"), ("int16", "vpdpwssd")])
@pytest.mark.parametrize(
    "compiler", [(), pytest.param(CLANG, marks=pytest.mark.slow)], ids=["gcc", "clang"]
)
def test_the_inner_loops_have_the_vex_encoding_and_no_spills(compiler, name, instruction):
    profile = load_profile(TARGET)
    found = kernel_object(TARGET, f"gemm/{name}", *compiler)
    assert_tiles_do_not_spill(found, profile, getattr(microkernels(profile), name))
    # An instruction that starts with 62 is AVX-512's.
    listing = check_call(["x86_64-linux-gnu-objdump", "-d", "--insn-width=15", found])
    assert set(re.findall(rf":\t(\w\w) .*{instruction}", listing)) == {"c4"}
    assert ":\t62 " not in listing


def test_every_partial_tile_and_short_run_between_guard_pages(as_if_present):
    program = build_kernel_test(TARGET, Path(__file__).with_name("edges_test.cpp"), EMULATION)
    assert int(check_call(program)) > 0


@pytest.mark.slow
def test_integer_layers_are_exact(as_if_present, tmp_path, monkeypatch):
    net, bundle = cases(), built(TARGET)
    check_call(["g++", "-O2", "-shared", "-fPIC", EMULATION, "-o", tmp_path / "emulation.so"])
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "emulation.so"))
    # One thread, since the pool's block every signal.
    actual = bundle.run(net.feeds)
    for name, expected in net.expected.items():
        np.testing.assert_array_equal(actual[name], expected, err_msg=name, strict=True)
