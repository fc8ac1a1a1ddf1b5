"""The C++ statements of one layer."""

import re
import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from edgeinfer.generator.emit.operands import Operand, Operands
from edgeinfer.generator.emit.sizes import number
from edgeinfer.generator.emit.text import KEYWORDS, shown
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.ops import RELU, Activation, Window
from edgeinfer.generator.program import (
    Argument,
    Call,
    Code,
    Image,
    Learned,
    Parameters,
    float_literal,
    parts_of,
)
from edgeinfer.generator.symbolic import Size
from edgeinfer.generator.view import View

_WIDTH = 96
_HEADERS = {
    Image: "ei/image.h",
    Window: "ei/window.h",
    Activation: "ei/ops/named_activations.h",
}


def call_comment(call: Call) -> list[str]:
    names = [f"{shown(origin.name)} ({shown(origin.op_type)})" for origin in call.origins]
    summary = f"{shapes(call.reads) or 'constant'} -> {shapes(call.writes)}, {shown(call.kernel)}"
    return [f"// {names[0]}", *(f"// + {name}" for name in names[1:]), f"// {summary}"]


def entry(layer: int, call: Call) -> str:
    """The arguments of CallFrame::enter."""
    needed = " && ".join(f"{number(size)} > 0" for size in call.conditions)
    return f"{layer}, {needed}" if needed else str(layer)


def shapes(tensors: Sequence[tuple[Tensor, View]]) -> str:
    return ", ".join(format_shape(tensor.shape) for tensor, _ in tensors)


def headers_of(op: Parameters, used: Sequence[Operand] = ()) -> Iterator[str]:
    # A pointer may be the member of an image that a layer in another file named first.
    if any(operand.is_image for operand in used):
        yield _HEADERS[Image]
    for part in parts_of(op):
        if isinstance(part, Parameters | Code) and part.header:
            yield part.header
        elif type(part) in _HEADERS:
            yield _HEADERS[type(part)]
        elif isinstance(part, Learned) and part.function:
            yield _HEADERS[Activation]


class CallWriter:
    """`lines` are the statements, and `used` the tensors and weights that they name."""

    def __init__(self, call: Call, operands: Operands) -> None:
        self.lines: list[str] = []
        self.used: list[Operand] = []
        self._call, self._operands = call, operands
        self._variables = {"frame", "run", "sizes", "tensors", "weights", "window"} | KEYWORDS
        arguments = ["frame", self._declare(call.op, "op"), *(code.text for code in call.extra)]
        if call.op.uses_scratch:
            self.lines.append(f"assert(scratch_bytes(op) <= {call.scratch_bytes});")
        self.lines += f"run({', '.join(arguments)});".splitlines()

    def _declare(self, op: Parameters, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._variables:
            count += 1
            name = f"{wanted}_{count}"
        self._variables.add(name)
        # The variables that these need are declared on the way, and so come first.
        statements = list(self._fields(name, op))
        self.lines += [f"{op.struct} {name};", *statements]
        return name

    def _fields(self, path: str, op: Parameters) -> Iterator[str]:
        for name, value in op.arguments():
            yield from self._assignments(f"{path}.{name}", value)

    def _assignments(self, path: str, value: Argument) -> Iterator[str]:
        if isinstance(value, Parameters) and not value.converts:
            yield from self._fields(path, value)
        elif isinstance(value, tuple) and value and all(map(_is_compound, value)):
            for index, item in enumerate(value):
                yield from self._assignments(f"{path}[{index}]", item)
        else:
            yield from _wrapped(f"{path} = {self._expression(value, path.partition('.')[2])};")

    def _expression(self, value: Argument, field: str) -> str:
        match value:
            case None:
                return "nullptr"
            case bool():
                return "true" if value else "false"
            case int() | Size():
                return number(value)
            case float():
                return float_literal(value)
            case np.generic():
                return self._expression(value.item(), field)
            case Code():
                return value.text
            case View():
                return self._use(*self._operands.pointer(self._call, value))
            case Learned(view, function):
                start = self._expression(view, field)
                numbers = ", ".join(f"{start}[{index}]" for index in range(view.size))
                return f"{function}({numbers})" if function else numbers
            case Image():
                return self._use(self._operands.image(self._call, value))
            case Window():
                return _window(value)
            case Activation():
                return _activation(value)
            case Parameters():
                return self._declare(value, re.sub(r"\W+", "_", field).strip("_"))
            case tuple():
                return f"{{{', '.join(self._expression(item, field) for item in value)}}}"
        raise TypeError(f"The field {field} holds a {type(value).__name__}")

    def _use(self, operand: Operand, member: str = "") -> str:
        self.used.append(operand)
        return f"{operand.table}.{operand.name}{member}"


def _is_compound(value: Argument) -> bool:
    return isinstance(value, tuple | Parameters | Image | Window | Activation)


def _wrapped(statement: str) -> list[str]:
    return textwrap.wrap(
        statement, _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )


def _window(window: Window) -> str:
    height, width = window.kernel
    text = f"window({number(height)}, {number(width)})"
    steps = {"strided": window.strides, "dilated": window.dilations, "padded": window.pads}
    for (step, (y, x)), default in zip(steps.items(), (1, 1, 0), strict=True):
        if (y, x) != (default, default):
            text += f".{step}({', '.join(map(number, dict.fromkeys((y, x))))})"
    return text


def _activation(activation: Activation) -> str:
    if activation == RELU:
        return "relu()"
    if activation.kind == "none":
        return "{}"
    return f"{activation.kind}({', '.join(map(float_literal, activation.parameters))})"
