"""LiteRT, which has the schema of TFLite files and the interpreter. It is an optional extra."""

import importlib
from functools import cache
from typing import Any

from edgeinfer.core.errors import ToolError


def load_litert(module: str) -> Any:
    try:
        return importlib.import_module(f"ai_edge_litert.{module}")
    except ImportError as error:
        raise ToolError(
            f"A TFLite model needs LiteRT, which cannot be loaded ({error}). Install it with "
            "`pip install 'edgeinfer[tflite]'`."
        ) from error


def schema() -> Any:
    return load_litert("schema_py_generated")


def enum_name(enum: str, number: int) -> str:
    """As the schema spells it, such as CONV_2D for number 3 of BuiltinOperator."""
    return _names(enum).get(number, f"{enum} {number}")


@cache
def _names(enum: str) -> dict[int, str]:
    members = vars(getattr(schema(), enum)).items()
    return {number: name for name, number in members if not name.startswith("_")}
