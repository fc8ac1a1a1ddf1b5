"""Plans the layers that compute in integers: the planner's side of kernels/ei/integer."""

from edgeinfer.generator.plan.integer import pointwise, pools, products
from edgeinfer.generator.plan.integer.multiplier import Multiplier

__all__ = ["Multiplier", "pointwise", "pools", "products"]
