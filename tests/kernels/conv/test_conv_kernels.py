"""The C++ tests beside this file, and the microkernel's machine code, for each instruction set."""

from functools import cache
from pathlib import Path

import pytest

from edgeinfer.generator.emit.flags import COMMON_FLAGS, GCC_ARM_FLAGS
from edgeinfer.profiles import load_profile
from tests.support.compiled import check_call, compiler_for, emulator_for
from tests.support.disassembly import assert_tiles_do_not_spill, spills

HERE = Path(__file__).parent
KERNELS = HERE.parents[2] / "kernels"


def compile_command(profile):
    flags = [*COMMON_FLAGS, *profile.compiler_flags, f"-DEI_ISA_{profile.isa.upper()}=1"]
    flags += [f"-DEI_TILE_PIXELS={profile.tile_pixels}"]
    flags += [f"-DEI_TILE_VECTORS={profile.tile_vectors}"]
    flags += GCC_ARM_FLAGS if profile.architecture == "aarch64" else []
    return [compiler_for(profile), "-std=c++17", "-O2", "-fPIC", "-Werror", f"-I{KERNELS}", *flags]


@pytest.fixture(scope="module")
def product_object(tmp_path_factory):
    @cache
    def build(profile):
        built = tmp_path_factory.mktemp(profile.name) / "product.o"
        check_call([*compile_command(profile), "-c", KERNELS / "ei/conv/product.cpp", "-o", built])
        return built

    return build


@pytest.mark.parametrize("target", ["x86-avx512", "x86-avx2", "pi-cm4", "portable"])
def test_every_partial_tile_and_edge_between_guard_pages(target, product_object, tmp_path):
    profile = load_profile(target)
    emulator = emulator_for(profile)
    sources = [path for path in (KERNELS / "ei/conv").glob("*.cpp") if path.stem != "product"]
    sources += [KERNELS / "ei/runtime/thread_pool.cpp", KERNELS / "ei/ops/activation.cpp"]
    sources += [*HERE.glob("*.cpp"), product_object(profile)]
    check_call([*compile_command(profile), *sources, "-static", "-pthread", "-o", tmp_path / "t"])
    product, windows, pool = map(int, check_call([*emulator, tmp_path / "t"], timeout=300).split())
    assert product == 4 * 17 * (2 * profile.tile_channels + 1)
    assert windows > 400
    assert pool == 600


def test_the_spill_detector_knows_a_spill():
    stacked = ["str\tq0, [sp, #224]", "ldp\tq1, q2, [sp]", "vmovaps %ymm4,0xa0(%rsp)"]
    streamed = ["ldp\tq31, q30, [x3]", "vbroadcastss (%rsi,%rax,4),%ymm14"]
    assert spills(stacked + streamed) == stacked


@pytest.mark.parametrize("target", ["x86-avx512", "x86-avx2", "pi-cm4", "orin-nx"])
def test_no_inner_loop_spills(target, product_object):
    profile = load_profile(target)
    assert_tiles_do_not_spill(
        product_object(profile), profile, "multiply_(?:plain_)?tiles", depth_step=4
    )
