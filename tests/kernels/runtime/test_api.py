"""The C API, from C programs, under the sanitizers."""

import platform
import re
import subprocess
from pathlib import Path

import pytest
import xxhash

from edgeinfer.generator.emit import emit_bundle
from tests.support.compiled import IDENTITY, check_call, compile_objects, plan_model
from tests.support.detectors import colour_finder, identity_for
from tests.support.embedded import (
    INPUT,
    WITH_PICTURES,
    link_c_program,
    prepare_files,
    small_network,
)

PROGRAMS = Path(__file__).parent / "programs"
SANITIZED = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CLASSIFIER = {"preprocessing": {"resize": "letterbox"}, "labels": WITH_PICTURES.labels}
CASES = re.findall(r"^  CASE\((\w+)\);", (PROGRAMS / "api_cases.c").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    return folder, prepare_files(folder, identity_for(small_network(), **CLASSIFIER))


@pytest.fixture(scope="module")
def api_cases(bundle):
    return link_c_program(PROGRAMS / "api_cases.c", *bundle, flags=SANITIZED)


def run_sanitized(program, *arguments):
    """Older sanitizers cannot map their shadow memory under the address randomisation of newer
    kernels, so it is switched off where the system allows."""
    fixed = ["setarch", platform.machine(), "-R"]
    prefix = fixed if subprocess.run([*fixed, "true"], capture_output=True).returncode == 0 else []
    return check_call([*prefix, program, *arguments], cwd=program.parent, timeout=300)


@pytest.mark.parametrize("case", CASES)
def test_api_under_address_and_undefined_behaviour_sanitizers(api_cases, case):
    assert run_sanitized(api_cases, case) == ""


@pytest.mark.slow
def test_predictions_under_the_sanitizers(tmp_path):
    program = plan_model(model := colour_finder())
    emit_bundle(program, tmp_path, identity_for(model))
    source = PROGRAMS / "predictions.c"
    assert run_sanitized(link_c_program(source, tmp_path, program.profile, flags=SANITIZED)) == ""
    compiler = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc++"]
    check_call([*compiler, "-I", tmp_path / "include", "-"], input='#include "net.hpp"')


def test_four_threads_see_old_or_new_weights_through_1000_swaps(tmp_path):
    # Threads work alike on every target, and this one compiles fastest.
    profile = prepare_files(tmp_path, IDENTITY, INPUT[..., :10, :10].copy(), "portable")
    flags = ["-O1", "-fsanitize=thread"]
    program = link_c_program(PROGRAMS / "swaps.c", tmp_path, profile, flags=flags)
    old, new = map(int, run_sanitized(program).split())
    assert old > 0
    assert new >= 100


def test_a_child_forked_during_inferences_and_updates_can_update_the_weights(bundle):
    program = link_c_program(PROGRAMS / "forks.c", *bundle)
    assert check_call([program], cwd=program.parent) == "40 children\n"


def test_an_inference_allocates_nothing(bundle):
    program = link_c_program(PROGRAMS / "allocations.c", *bundle, link=["-Wl,--wrap=mmap"])
    for_set_up, for_inferences = map(int, check_call([program], cwd=program.parent).split())
    assert for_set_up >= 7  # An object and a mapping each for the weights and two contexts.
    assert for_inferences == 0


def test_the_library_shares_no_symbol_and_no_state_and_needs_no_cxx_library(bundle):
    listing = check_call(["nm", *compile_objects(*bundle, ["ei", "model"])])
    symbols = re.findall(r"^[0-9a-f ]{16} (\w) (\S+)$", listing, re.MULTILINE)
    prefix = re.sub(r"\W", "_", f"net_{bundle[1].name}")
    foreign = {(kind, name) for kind, name in symbols if prefix not in name}
    assert len(symbols) > 100
    # The linker would merge such a symbol with another model's, built for another CPU.
    assert [name for kind, name in foreign if kind in "TWVuRD"] == []
    assert [name for kind, name in symbols if kind in "bB"] == []
    needed = {name for kind, name in foreign if kind == "U"}
    assert [name for name in needed if name.startswith(("_Z", "__cxa", "__gxx"))] == []
    assert needed.isdisjoint({"abort", "exit", "printf", "fprintf", "puts", "fputs", "write"})


def test_the_checksum_is_xxh64_at_every_length(bundle):
    source = bundle[0] / "src"
    program = bundle[0] / "checksums"
    units = [PROGRAMS / "checksums.cpp", source / "ei/runtime/checksum.cpp"]
    check_call(["g++", "-std=c++17", "-I", source, *units, "-o", program])
    text = "".join(chr(33 + n * n % 90) for n in range(200))
    expected = [xxhash.xxh64_intdigest(text[:length].encode()) for length in range(201)]
    assert list(map(int, check_call([program], input=text).split())) == expected
