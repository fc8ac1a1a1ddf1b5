"""Layout, kernel choice, weight packing and the arena."""

from edgeinfer.generator.plan.lower import PLAN_OPTIMISATIONS, plan

__all__ = ["PLAN_OPTIMISATIONS", "plan"]
