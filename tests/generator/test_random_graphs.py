"""Seeded random graphs agree with ONNX Runtime."""

import pytest

from edgeinfer.generator.pipeline import optimisations
from tests.support.batched import assert_all_match_onnxruntime
from tests.support.random_graphs import random_graph


def check(seeds, target="native", **options):
    assert_all_match_onnxruntime({f"seed {s}": random_graph(s) for s in seeds}, target, **options)


def test_on_this_machine():
    check(range(30))


def test_on_arm():
    check(range(30, 45), "pi-cm4")


def test_with_every_optimisation_off():
    check(range(45, 53), disabled=frozenset(optimisations()))


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 1100, 50))
def test_many(first):
    check(range(first, first + 50))
