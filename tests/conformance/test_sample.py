"""One case of each operator, on this machine and on Arm. `make conformance` runs them all."""

import dataclasses
from collections import Counter

import pytest

from tests.conformance.cases import collect, run


@pytest.fixture(scope="module")
def cases():
    return collect()


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_no_sampled_case_is_wrong(cases, target):
    sample = list({case.operator: case for case in reversed(cases) if case.is_listed}.values())
    verdicts = run(sample, target)
    assert {name: why for name, (verdict, why) in verdicts.items() if verdict == "wrong"} == {}
    assert (
        Counter(verdict for verdict, _ in verdicts.values())["passed"] >= 0.95 * len(sample) > 100
    )


def test_cases_that_are_not_taken_as_they_come(cases):
    chosen = [c for c in cases if c.name.startswith(("test_dft_inverse", "test_hammingwindow"))]
    verdicts = {name: verdict for name, (verdict, _) in run(chosen).items()}
    assert verdicts["test_dft_inverse"] == "passed" and "wrong" not in verdicts.values()


def test_a_wrong_answer_is_called_wrong(cases):
    case = next(case for case in cases if case.name == "test_add")
    spoiled = dataclasses.replace(case, expected={"sum": case.expected["sum"] * 1.01})
    assert run([spoiled])["test_add"][0] == "wrong"
