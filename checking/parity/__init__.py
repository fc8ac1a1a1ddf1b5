"""Compares what a device computes with the reference. docs/measuring.md states the rule."""

from edgeinfer.checking.parity.check import ParityRun, check_parity, run_parity
from edgeinfer.checking.parity.limits import Limits
from edgeinfer.checking.parity.result import ParityResult

__all__ = ["Limits", "ParityResult", "ParityRun", "check_parity", "run_parity"]
