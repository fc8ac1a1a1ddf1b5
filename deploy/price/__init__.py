"""What a precision costs: how far a device's results are from the float model's.

Parity asks whether the device computes its model correctly. This never passes or fails.
"""

from edgeinfer.deploy.price.measure import measure_price
from edgeinfer.deploy.price.request import DataSet, PriceRequest
from edgeinfer.deploy.price.result import Price

__all__ = ["DataSet", "Price", "PriceRequest", "measure_price"]
