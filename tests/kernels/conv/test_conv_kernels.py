"""The C++ tests beside this file, for each instruction set."""

from pathlib import Path

import pytest

from tests.support.compiled import check_call
from tests.support.kernels import build_kernel_test


@pytest.mark.parametrize(
    "target",
    [
        "native",
        pytest.param("x86-avx2", marks=pytest.mark.slow),
        "pi-cm4",
        pytest.param("portable", marks=pytest.mark.slow),
        pytest.param("x86-avx512", marks=pytest.mark.slow),
    ],
)
def test_every_edge_between_guard_pages(target):
    program = build_kernel_test(target, *Path(__file__).parent.glob("*.cpp"))
    windows, pool = map(int, check_call(program, timeout=300).split())
    assert windows > 400
    assert pool == 600
