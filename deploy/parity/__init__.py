"""Compares what a device computes with the reference. docs/measuring.md states the rule."""

from edgeinfer.deploy.parity.check import ParityRun, check_parity, run_parity
from edgeinfer.deploy.parity.limits import Limits
from edgeinfer.deploy.parity.result import ParityResult

__all__ = ["Limits", "ParityResult", "ParityRun", "check_parity", "run_parity"]
