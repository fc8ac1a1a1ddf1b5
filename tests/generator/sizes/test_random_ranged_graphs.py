"""Seeded graphs with ranges agree with ONNX Runtime at both ends and between."""

import pytest

from edgeinfer.generator.pipeline import optimisations
from tests.support.compiled import with_tiny_caches
from tests.support.ranged import assert_match_at
from tests.support.ranged_graphs import ranged_graph, sizes_to_try


def check(seeds, target="native", **options):
    cases = {f"seed {seed}": ranged_graph(seed) for seed in seeds}
    assert_match_at(cases, sizes_to_try(seeds[0]), target, **options)


def test_on_this_machine():
    check(range(12))


@pytest.mark.slow
def test_on_arm_in_small_blocks():
    check(range(12, 40), with_tiny_caches("pi-cm4"))


@pytest.mark.slow
def test_with_every_optimisation_off():
    check(range(40, 55), disabled=frozenset(optimisations()))


@pytest.mark.slow
def test_under_sanitizers():
    check(range(55, 80), flags=["-fsanitize=address,undefined", "-fno-sanitize-recover=all"])


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 400, 50))
def test_many(first):
    check(range(first, first + 50), with_tiny_caches("native") if first % 100 else "native")
