"""Put neural networks on edge boards.

The names here and in `edgeinfer.networks` are public; see docs/python.md. Every other module and
subpackage is private, and may change in any release.
"""

from edgeinfer._api import Result, bench, build, deploy_to, verify
from edgeinfer._loaded_model import Model, load
from edgeinfer.core.binding.prediction import Prediction
from edgeinfer.core.errors import (
    CheckFailed,
    DeviceError,
    EdgeinferError,
    ModelError,
    ToolError,
    UsageError,
)

__all__ = [
    "CheckFailed",
    "DeviceError",
    "EdgeinferError",
    "Model",
    "ModelError",
    "Prediction",
    "Result",
    "ToolError",
    "UsageError",
    "bench",
    "build",
    "deploy_to",
    "load",
    "verify",
]
