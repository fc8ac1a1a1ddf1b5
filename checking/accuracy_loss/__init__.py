"""What a precision costs: how far a device's results are from the float model's.

Parity asks whether the device computes its model correctly. This never passes or fails.
"""

from edgeinfer.checking.accuracy_loss.measure import measure_accuracy_loss
from edgeinfer.checking.accuracy_loss.request import AccuracyLossRequest, DataSet
from edgeinfer.checking.accuracy_loss.result import AccuracyLoss

__all__ = ["AccuracyLoss", "AccuracyLossRequest", "DataSet", "measure_accuracy_loss"]
