"""Clang from the ziglang wheel: a cross compiler for those with no root."""

import importlib.util
import shlex
from pathlib import Path
from typing import Literal

from edgeinfer.core.errors import ToolError

Libc = Literal["musl", "gnu"]


def find_zig() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise ToolError(
            '--compiler zig needs edgeinfer\'s "clang" extra. Install it with:\n'
            "  pip install ziglang"
        )
    return Path(spec.origin).with_name("zig")
