"""The graph's operations: their parameters, shape rules and values on constants.

They are the same for every model format and every target. All are named as `ops.Conv` is.
"""

# ruff: noqa: F403
from edgeinfer.generator.ops.activation import *
from edgeinfer.generator.ops.along_axes import *
from edgeinfer.generator.ops.branching import *
from edgeinfer.generator.ops.constant import *
from edgeinfer.generator.ops.detection import *
from edgeinfer.generator.ops.elementwise import *
from edgeinfer.generator.ops.finding import *
from edgeinfer.generator.ops.linear import *
from edgeinfer.generator.ops.matrix import *
from edgeinfer.generator.ops.movement import *
from edgeinfer.generator.ops.noise import *
from edgeinfer.generator.ops.quantisation import *
from edgeinfer.generator.ops.sampling import *
from edgeinfer.generator.ops.varying import *
from edgeinfer.generator.ops.window import *
