"""The fuzzers still compile against the parsers, and pass on their seeds."""

import shutil

import pytest

from tests.fuzz.__main__ import SEEDS, fuzz


@pytest.mark.slow
@pytest.mark.parametrize("name", SEEDS)
def test_a_short_run_finds_nothing(name, tmp_path):
    if not shutil.which("clang++"):
        pytest.skip("clang++ is not installed")
    assert fuzz(name, 2, tmp_path) == 0
