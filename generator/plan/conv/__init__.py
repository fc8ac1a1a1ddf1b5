"""Plans convolutions, dense layers and max pools: algorithm, blocking, packing and chaining."""

from edgeinfer.generator.plan.conv import lowering
from edgeinfer.generator.plan.conv.chains import with_chains

__all__ = ["lowering", "with_chains"]
