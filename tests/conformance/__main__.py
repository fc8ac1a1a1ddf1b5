"""`python -m tests.conformance`: fails if any case is wrong, or under 95% of the table's pass."""

import argparse
import sys
from collections import Counter

from tests.conformance.cases import collect, run

LEAST_PASSING = 0.95


def main():
    parser = argparse.ArgumentParser(description="Run ONNX's node cases through generated code.")
    parser.add_argument("operators", nargs="*", help="default: every operator")
    parser.add_argument("--target", default="native")
    arguments = parser.parse_args()
    cases = [c for c in collect() if not arguments.operators or c.operator in arguments.operators]
    if not cases:
        parser.error("no case is for these operators")
    verdicts = run(cases, arguments.target)
    for name, (verdict, reason) in sorted(verdicts.items()):
        if verdict != "passed":
            print(f"{verdict:8}{name}: {reason}")
    listed = [case for case in cases if case.is_listed]
    share = report(listed, verdicts, f"the operator table on {arguments.target}")
    report(cases, verdicts, "inference on numeric tensors")
    return int(any(verdict == "wrong" for verdict, _ in verdicts.values()) or share < LEAST_PASSING)


def report(cases, verdicts, title):
    """Prints the counts, and returns the share that passed."""
    counts = Counter(verdicts[case.name][0] for case in cases)
    share = counts["passed"] / len(cases) if cases else 1
    print(
        f"{title}: {len(cases)} cases of {len({case.operator for case in cases})} operators, "
        f"{counts['passed']} passed ({share:.1%}), "
        f"{counts['refused']} refused, {counts['wrong']} wrong"
    )
    return share


if __name__ == "__main__":
    sys.exit(main())
