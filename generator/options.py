"""The build options that steer passes and the planner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# A layer's settings by name, as a tuning file holds them.
Choice = Mapping[str, int | str]


@dataclass(frozen=True)
class PlanOptions:
    # Names from `pipeline.optimisations()`.
    disabled: frozenset[str] = frozenset()
    # An int8 model is quantised before it is imported, and its graph says the rest.
    precision: Literal["fp32", "fp16", "fp16-fast", "int8"] = "fp32"
    # ONNX nodes, by name, that compute in fp32 whatever the precision.
    keep_float: frozenset[str] = frozenset()
    accumulate: Literal["plain", "kahan"] = "plain"
    input_layout: Literal["onnx", "nhwc"] = "onnx"
    # By `Decision.key`; replaces what the planner would choose.
    tuning: Mapping[str, Choice] = field(default_factory=dict)

    def enabled(self, optimisation: str) -> bool:
        return optimisation not in self.disabled
