"""The float microkernels between guard pages, and the machine code of every microkernel."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.profiles import load_profile
from tests.support.compiled import check_call
from tests.support.disassembly import assert_tiles_do_not_spill, spills
from tests.support.kernels import build_kernel_test, kernel_object

EVERYWHERE = ["fp32", "fp16_staged", "fp16_widened"]
TARGETS = ["x86-avx512-vnni", "orin-nx", "pi-cm4"]
IN_ORDER = ["pi-3", "rk3566"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@cache
def program(target):
    return build_kernel_test(target, Path(__file__).with_name("gemm_test.cpp"))


@pytest.mark.parametrize("check", ["tiles", "long_sums", "weights", "overflow"])
@pytest.mark.parametrize(
    "target",
    ["native", "orin-nx", *map(slow, ("x86-avx512", "x86-avx2", "pi-cm4", "portable", *IN_ORDER))],
)
def test_each_microkernel_between_guard_pages(target, check):
    expected = EVERYWHERE + ["fp16"] * (target in ("orin-nx", "rk3566"))
    assert check_call([*program(target), check], timeout=300).split() == expected


def test_the_spill_detector_knows_a_spill():
    stacked = ["str\tq0, [sp, #224]", "ldp\tq1, q2, [sp]", "vmovaps %ymm4,0xa0(%rsp)"]
    streamed = ["ldp\tq31, q30, [x3]", "vbroadcastss (%rsi,%rax,4),%ymm14"]
    assert spills(stacked + streamed) == stacked


@pytest.mark.parametrize("name", ["fp32", "fp16_widened", "fp16", "fp16_fast", "int8", "int16"])
@pytest.mark.parametrize("target", [*TARGETS, *map(slow, ("x86-avx512", "x86-avx2", *IN_ORDER))])
def test_no_inner_loop_spills(target, name):
    profile = load_profile(target)
    table = microkernels(profile)
    if microkernel := getattr(table, name):
        # Where weights can be staged, they are from one whole tile of pixels up.
        is_cut = name == "fp16_widened" and table.fp16_staged
        tallest = microkernel.tile_rows - 1 if is_cut else None
        built = kernel_object(target, f"gemm/{name}")
        assert_tiles_do_not_spill(built, profile, microkernel, tallest)
    else:
        assert "asimdhp" not in profile.cpu_features


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fp32", "fp16", "fp16_fast", "int8"])
@pytest.mark.parametrize("target", ["orin-nx", "rk3566"])
def test_no_inner_loop_spills_with_clang(target, name):
    if not shutil.which("clang++"):
        pytest.skip("clang++ is not installed")
    profile = load_profile(target)
    built = kernel_object(target, f"gemm/{name}", "clang++", ["--target=aarch64-linux-gnu"])
    assert_tiles_do_not_spill(built, profile, getattr(microkernels(profile), name))
