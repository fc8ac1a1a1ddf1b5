"""A graph as text for people to read and to compare, a node to a line."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from edgeinfer.core.files import replacing
from edgeinfer.generator.graph import Graph, Node, Tensor, format_shape


def dump_into(folder: Path) -> Callable[[str, Graph], None]:
    """Writes each graph that it is given to a file, numbered in order and named after the step."""
    numbers = itertools.count()

    def dump(step: str, graph: Graph) -> None:
        with replacing(folder / f"{next(numbers):02}-{step}.txt") as draft:
            draft.write_text(graph_text(graph), encoding="utf-8")

    return dump


def graph_text(graph: Graph) -> str:
    lines = [f"input {_declared(tensor)}" for tensor in graph.inputs]
    for node in graph.nodes:
        lines.append(node_text(node))
        for word, branch in zip(("then", "else"), node.op.branches, strict=False):
            lines += [f"  {word}:", *(f"    {line}" for line in graph_text(branch).splitlines())]
    lines += (f"output {_name(tensor.name)}" for tensor in graph.outputs)
    return "".join(f"{line}\n" for line in lines)


def node_text(node: Node) -> str:
    results = ", ".join(map(_declared, node.outputs))
    inputs = ", ".join(map(_operand, node.inputs))
    origins = ", ".join(_name(origin.name) for origin in node.origins)
    return f"{results} = {_value(node.op)} of {inputs}  # {origins}"


def _name(name: str) -> str:
    return name if name.isprintable() and name and " " not in name else repr(name)


def _declared(tensor: Tensor) -> str:
    return f"{_name(tensor.name)}: {tensor.dtype} {format_shape(tensor.shape)}"


def _operand(tensor: Tensor | None) -> str:
    if tensor is None:
        return "none"
    if tensor.value is None:
        return _name(tensor.name)
    if tensor.value.size == 1:
        return f"{tensor.value.flat[0]!s}"
    return f"{'quantised' if tensor.quantised else 'constant'}({_declared(tensor)})"


def _value(value: object) -> str:
    """An operation or one of its parameters, without those that have their defaults."""
    if isinstance(value, Enum):
        return value.name.title().replace("_", "")
    if is_dataclass(value):
        given = ((field, getattr(value, field.name)) for field in fields(value) if field.repr)
        shown = [
            f"{field.name}={_value(each)}"
            for field, each in given
            if isinstance(each, np.ndarray | np.dtype) or each != field.default
        ]
        return type(value).__name__ + (f"({', '.join(shown)})" if shown else "")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    return f"<{value.size} values>" if isinstance(value, np.ndarray) else str(value)
