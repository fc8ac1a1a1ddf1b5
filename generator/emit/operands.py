"""Names the tensors and weights of generated code after the model's own."""

import re
from collections import Counter
from dataclasses import dataclass, field

from edgeinfer.generator.emit.grouping import words_of
from edgeinfer.generator.emit.sizes import number
from edgeinfer.generator.emit.text import RESERVED, identifier
from edgeinfer.generator.graph import BYTES
from edgeinfer.generator.program import Call, Image, element_type
from edgeinfer.generator.symbolic import varies
from edgeinfer.generator.view import Buffer, Space, View

_LONGEST_NAME = 60


@dataclass(frozen=True)
class Operand:
    """A member of a stage's `tensors` or `weights`."""

    table: str
    name: str
    declaration: str = field(compare=False)

    @property
    def is_image(self) -> bool:
        return self.declaration.startswith("Image<")


class Operands:
    """Gives the same elements the same name in every file. Takes the calls in their order."""

    def __init__(self) -> None:
        self._operands: dict[tuple[object, ...], Operand] = {}
        self._taken: set[tuple[str, str]] = set()
        self._uses: Counter[tuple[str, str]] = Counter()
        self._first_names: dict[tuple[Buffer, int, int], str] = {}

    def pointer(self, call: Call, view: View) -> tuple[Operand, str]:
        """The operand, and the member of it, if any, that is the pointer."""
        name = self._model_name(call, view)
        if image := self._operands.get((name, view.buffer, view.offset, view.dtype, Image)):
            return image, ".data"
        key = name, view.buffer, view.offset, view.dtype
        if key not in self._operands:
            element = element_type(view.dtype)
            start = f" = {_start(view, element)};{_remark(name, view)}"
            self._declare(key, name, view, f"{_const(view)}{element}*", start)
        return self._operands[key], ""

    def image(self, call: Call, image: Image) -> Operand:
        view = image.view
        name = self._model_name(call, view) if view else image.name
        place = (name, view.buffer, view.offset) if view else (name,)
        key = *place, image.dtype, image.layout
        if key not in self._operands:
            element = "Byte" if image.dtype in BYTES else element_type(image.dtype)
            members = [_start(view, element) if view else "nullptr", *map(number, image.layout)]
            start = f"{{{', '.join(members)}}};{_remark(name, view) if view else '  // A ring.'}"
            self._declare(key, name, view, f"Image<{_const(view)}{element}>", start)
            if element == element_type(image.dtype):
                self._operands.setdefault((*place, image.dtype, Image), self._operands[key])
        return self._operands[key]

    def _model_name(self, call: Call, view: View) -> str:
        """A tensor that was only reshaped or transposed keeps the name that its writer gave it."""
        if view.buffer.space is Space.WEIGHTS:
            return view.buffer.name
        for tensor, whole in call.reads + call.writes:
            if (whole.buffer, whole.offset) == (view.buffer, view.offset):
                place = whole.buffer, whole.offset, whole.size
                return self._first_names.setdefault(place, tensor.name)
        return view.buffer.name

    def _declare(
        self, key: tuple[object, ...], model_name: str, view: View | None, kind: str, start: str
    ) -> None:
        table = "weights" if view and view.buffer.space is Space.WEIGHTS else "tensors"
        name = wanted = cpp_name(model_name, table.removesuffix("s"))
        while (table, name) in self._taken:
            self._uses[table, wanted] += 1
            name = f"{wanted}_{self._uses[table, wanted] + 1}"
        self._taken.add((table, name))
        self._operands[key] = Operand(table, name, f"{kind} {name}{start}")


def cpp_name(model_name: str, prefix: str) -> str:
    """/layer1/layer1.0/conv2/Conv_output_0 is layer1_0_conv2, and so are that layer's weights."""
    path, _, role = model_name.removesuffix(":weights").partition(":")
    parts = re.sub(r"_output_0\b", "", path).split("/")
    words = words_of(parts)
    # An exporter ends a name with the operator, which a module's own name often repeats.
    if len(parts) > 1 and len(words) > 1 and words[-2].startswith(words[-1]):
        words.pop()
    name = identifier(" ".join([*words, role]))[-_LONGEST_NAME:].lstrip("_")
    is_usable = name[:1].isalpha() and name not in RESERVED
    return name if is_usable else f"{prefix}_{name}".rstrip("_")


def _const(view: View | None) -> str:
    return "const " if view and view.buffer.space in (Space.WEIGHTS, Space.INPUT) else ""


def _start(view: View, element: str) -> str:
    buffer = view.buffer
    place = buffer.index if buffer.space in (Space.INPUT, Space.OUTPUT) else buffer.offset
    start = f"frame.{buffer.space.value}<{element}>({place})"
    offset = f"({number(view.offset)})" if varies(view.offset) else view.offset
    return f"{start} + {offset}" if offset else start


def _remark(model_name: str, view: View) -> str:
    if view.buffer.space is Space.TRACE:
        return "  // Null but in a dump."
    whole = view.buffer.name
    return "" if whole == model_name else f"  // In {cpp_name(whole, 'tensor')}."
