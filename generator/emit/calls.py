"""The C++ statements of one layer."""

import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from edgeinfer.generator.emit.text import KEYWORDS, c_type, int_literal, shown
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.program import Argument, Call, Code, Op, float_literal
from edgeinfer.generator.view import Space, View

_WIDTH = 96


def call_comment(call: Call) -> list[str]:
    names = [f"{shown(origin.name)} ({shown(origin.op_type)})" for origin in call.origins]
    summary = f"{shapes(call.reads) or 'constant'} -> {shapes(call.writes)}, {shown(call.kernel)}"
    return [f"// {names[0]}", *(f"// + {name}" for name in names[1:]), f"// {summary}"]


def call_statements(call: Call) -> list[str]:
    """Holds no text from the model, so that it can stand for the layer in the structure hash."""
    writer = _Writer(call)
    arguments = ["frame", writer.declare(call.op, "op"), *(code.text for code in call.extra)]
    return [*writer.lines, *f"run({', '.join(arguments)});".splitlines()]


def shapes(tensors: Sequence[tuple[Tensor, View]]) -> str:
    return ", ".join(format_shape(tensor.shape) for tensor, _ in tensors)


def headers_of(argument: Argument) -> Iterator[str]:
    if isinstance(argument, Op):
        yield argument.header
        yield from headers_of(tuple(argument.fields.values()))
    elif isinstance(argument, tuple):
        for item in argument:
            yield from headers_of(item)


class _Writer:
    def __init__(self, call: Call) -> None:
        self.lines: list[str] = []
        self._written = {view.buffer for view in (*call.temporaries, *(v for _, v in call.writes))}
        self._names = {"frame", "run", "assign"} | KEYWORDS

    def declare(self, op: Op, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._names:
            count += 1
            name = f"{wanted}_{count}"
        self._names.add(name)
        values = {
            field: self._expression(value, re.sub(r"\W+", "_", field).strip("_"))
            for field, value in op.fields.items()
        }
        self.lines.append(f"{op.struct} {name};")
        for field, value in values.items():
            if isinstance(op.fields[field], tuple):
                statement = f"assign({name}.{field}, {value});"
                self.lines += textwrap.wrap(
                    statement,
                    _WIDTH,
                    subsequent_indent="    ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            else:
                self.lines.append(f"{name}.{field} = {value};")
        return name

    def _expression(self, value: Argument, field: str) -> str:
        match value:
            case None:
                return "nullptr"
            case bool():
                return "true" if value else "false"
            case int():
                return int_literal(value)
            case float():
                return float_literal(value)
            case np.generic():
                return self._expression(value.item(), field)
            case Code():
                return value.text
            case View():
                return self._pointer(value)
            case Op():
                return self.declare(value, field)
            case tuple():
                return f"{{{', '.join(self._expression(item, field) for item in value)}}}"
        raise TypeError(f"The field {field} holds a {type(value).__name__}")

    def _pointer(self, view: View) -> str:
        buffer = view.buffer
        element = c_type(view.dtype) if buffer in self._written else f"const {c_type(view.dtype)}"
        place = buffer.offset if buffer.space in (Space.ARENA, Space.WEIGHTS) else buffer.index
        start = f"frame.{buffer.space.value}<{element}>({place})"
        return f"{start} + {view.offset}" if view.offset else start
