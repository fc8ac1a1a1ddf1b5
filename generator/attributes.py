"""Node attributes that operators, passes and the planner share."""

import math
from dataclasses import dataclass

from edgeinfer.generator.graph import Shape


@dataclass(frozen=True)
class Window:
    """A sliding window, one entry per spatial axis. `pads` is the padding before each axis.

    The padding after an axis follows from the output's shape, which settles ceil_mode too.
    """

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]


@dataclass(frozen=True)
class Activation:
    """A float function of one value. `kind` names a member of ActivationKind in activation.h."""

    kind: str
    alpha: float = 0.0
    beta: float = 0.0

    @staticmethod
    def clip(low: float = -math.inf, high: float = math.inf) -> "Activation":
        return Activation("clip", low, high)


RELU = Activation.clip(0.0)

SPATIAL_AXES = 3


@dataclass(frozen=True)
class Sweep:
    """A window and where it goes."""

    window: Window
    pads_after: Shape
    sizes: Shape


def widened(window: Window, rank: int) -> Window:
    """The same window over `rank` axes, the added ones first and of length one."""
    ones = (1,) * (rank - len(window.kernel))
    pads = (0,) * len(ones) + window.pads
    return Window(ones + window.kernel, ones + window.strides, ones + window.dilations, pads)
