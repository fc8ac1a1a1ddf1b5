"""Puts pydantic's complaints about a user's file in the user's terms."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from edgeinfer.core.suggestions import suggest


def describe_problems(error: ValidationError, schema: type[BaseModel]) -> str:
    """One indented line for each problem, with the keys that are allowed after an unknown one."""
    lines = []
    for problem in error.errors():
        place = [str(part) for part in problem["loc"] if part != "[key]"]
        if problem["type"] == "extra_forbidden":
            message = f"unknown key. {suggest(place[-1], _keys(schema, place[:-1]), 'Keys')}"
        elif problem["type"] == "missing":
            message = "this key is required"
        elif problem["type"] in ("tuple_type", "list_type"):
            message = "expected a list, in [ ]"
        elif problem["type"] in ("model_type", "dict_type"):
            message = "expected a table"
        else:
            message = problem["msg"].removeprefix("Value error, ")
        lines.append(f"  {'.'.join(place)}: {message}" if place else f"  {message}")
    return "\n".join(lines)


def _keys(schema: type[BaseModel], place: list[str]) -> list[str]:
    parts = iter(place)
    for part in parts:
        if part not in schema.model_fields:
            continue
        annotation = schema.model_fields[part].annotation
        schema = next(_models_in(annotation), schema)
        if getattr(annotation, "__origin__", None) is dict:
            next(parts, None)  # The user's own name for the entry.
    return list(schema.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
