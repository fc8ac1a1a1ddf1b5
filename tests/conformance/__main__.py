"""`python -m tests.conformance`: fails if any case is wrong, or fewer than 95% pass."""

import argparse
import sys
from collections import Counter

from tests.conformance.cases import collect, run

LEAST_PASSING = 0.95


def main():
    parser = argparse.ArgumentParser(description="Run ONNX's node cases through generated code.")
    parser.add_argument("operators", nargs="*", help="default: every operator that we list")
    parser.add_argument("--target", default="native")
    arguments = parser.parse_args()
    cases = [c for c in collect() if not arguments.operators or c.operator in arguments.operators]
    if not cases:
        parser.error("no case is for these operators")
    verdicts = run(cases, arguments.target)
    for name, (verdict, reason) in sorted(verdicts.items()):
        if verdict != "passed":
            print(f"{verdict:8}{name}: {reason}")
    counts = Counter(verdict for verdict, _ in verdicts.values())
    share = counts["passed"] / len(cases)
    print(
        f"{len(cases)} cases of {len({case.operator for case in cases})} operators on "
        f"{arguments.target}: {counts['passed']} passed ({share:.1%}), "
        f"{counts['refused']} refused, {counts['wrong']} wrong"
    )
    return int(counts["wrong"] > 0 or share < LEAST_PASSING)


if __name__ == "__main__":
    sys.exit(main())
