"""Every op that has a formula is lowered alike, alone or fused into an Elementwise node."""

from edgeinfer.generator.ops import activation, arithmetic, cast, logic, quantize, unary  # noqa: F401
from edgeinfer.generator.ops.formula import FORMULAS
from edgeinfer.generator.ops.registry import lowers
from edgeinfer.generator.plan.elementwise import lower_elementwise

lowers("Elementwise", *FORMULAS)(lower_elementwise)
