"""Quantises a float model by what the reference computes on samples.

`quantiser` finds the ranges, and `search` the layers that must stay in float.
"""

from edgeinfer.checking.calibration.quantiser import Recipe, quantise_model

__all__ = ["Recipe", "quantise_model"]
