"""Compares what a device computes with the reference. docs/measuring.md states the rule."""

from edgeinfer.deploy.parity.check import check_parity
from edgeinfer.deploy.parity.result import ParityResult

__all__ = ["ParityResult", "check_parity"]
