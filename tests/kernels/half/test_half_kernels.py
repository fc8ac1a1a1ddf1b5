"""The C++ test beside this file, and the machine code of the half-precision tiles."""

import shutil
from functools import cache
from pathlib import Path

import pytest

from edgeinfer.generator.emit import emit_bundle
from edgeinfer.profiles import load_profile
from tests.support.compiled import (
    IDENTITY,
    check_call,
    compile_objects,
    compiler_for,
    emulator_for,
    plan_model,
)
from tests.support.convnet import ConvNet
from tests.support.disassembly import assert_tiles_do_not_spill

HERE = Path(__file__).parent
FORMATS = {
    "orin-nx": ["arithmetic", "staged", "widened"],
    "pi-cm4": ["staged", "widened"],
    "portable": ["staged", "widened"],
    "x86-avx2": ["staged", "widened"],
    "x86-avx512": ["widened"],
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A bundle that uses each of the target's formats. Other tests share its objects."""

    @cache
    def emit(target):
        net = ConvNet()
        shapes = [(9, 16), (9, 3), (1, 3)]
        model = net.model(*(net.conv(net.input(1, 8, n, n), outputs) for n, outputs in shapes))
        directory = tmp_path_factory.mktemp(target)
        emit_bundle(plan_model(model, target, precision="fp16"), directory, IDENTITY)
        return directory

    return emit


@pytest.fixture(scope="module")
def program(sources):
    @cache
    def link(target):
        profile, directory = load_profile(target), sources(target)
        emulator, compiler = emulator_for(profile), compiler_for(profile)
        objects = compile_objects(directory, profile, ["ei"])
        flags = ["-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror", *profile.compiler_flags]
        flags += [f"-I{directory / 'src'}", "-static", "-pthread", "-Wl,--gc-sections"]
        check_call([compiler, *flags, HERE / "formats_test.cpp", *objects, "-o", directory / "t"])
        return [*emulator, directory / "t"]

    return link


@pytest.mark.parametrize("check", ["tiles", "long_sums", "weights", "overflow"])
@pytest.mark.parametrize("target", ["orin-nx", *map(slow, list(FORMATS)[1:])])
def test_each_format_between_guard_pages(target, check, program):
    assert check_call([*program(target), check], timeout=300).split() == FORMATS[target]


def _object_defining(name, directory, profile, **options):
    objects = compile_objects(directory, profile, ["ei/half"], **options)
    return objects[FORMATS[profile.name].index(name)]


@pytest.mark.parametrize("compiler", [None, slow("clang++")])
def test_half_arithmetic_does_not_spill(compiler, sources):
    profile = load_profile("orin-nx")
    if compiler and not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = ["--target=aarch64-linux-gnu"] if compiler else []
    built = _object_defining(
        "arithmetic", sources("orin-nx"), profile, compiler=compiler, flags=flags
    )
    assert_tiles_do_not_spill(built, profile, "multiply_halves", depth_step=8)


@pytest.mark.parametrize("target", ["orin-nx", "x86-avx512", slow("x86-avx2")])
def test_widening_does_not_spill(target, sources):
    profile = load_profile(target)
    built = _object_defining("widened", sources(target), profile)
    # Where weights can be staged, they are from one whole tile of pixels up.
    tallest = profile.tile_pixels - 1 if "staged" in FORMATS[target] else None
    assert_tiles_do_not_spill(built, profile, "multiply_tiles", depth_step=4, tallest=tallest)
