"""The program: an ordered list of kernel calls on views of buffers, planned for one target."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from edgeinfer.core.manifest import SteeringInfo
from edgeinfer.generator.graph import Array, DType, Origin, Shape, Tensor
from edgeinfer.generator.ops import Activation, Window
from edgeinfer.generator.options import Choice
from edgeinfer.generator.symbolic import Symbol, symbols_of
from edgeinfer.generator.view import Buffer, View
from edgeinfer.profiles import Profile


@dataclass(frozen=True)
class Code:
    """C++ that is emitted as it stands. Never holds text from the model."""

    text: str
    # That declares what it names, if another part of the call does not include that.
    header: str = ""


@dataclass(frozen=True)
class Learned:
    """Floats that training may move, which a call reads from weights.bin as it starts.

    It stands for the one float in `view`, or for `function` of them all.
    """

    view: View
    function: str = ""


@dataclass(frozen=True, kw_only=True)
class Image:
    """image.h's Image. `shape` is NCHW, memory is channels last, and pitches count elements.

    One without a view is a ring: the latest `rows_held` rows, in scratch that a chain hands out.
    """

    view: View | None
    dtype: DType
    shape: Shape
    image_pitch: int
    row_pitch: int
    pixel_pitch: int
    rows_held: int
    # What generated code calls a ring. A view has its tensor's name.
    name: str = field(default="", compare=False)

    @staticmethod
    def of(view: View) -> Image:
        return Image(
            view=view,
            dtype=view.dtype,
            shape=view.shape,
            image_pitch=view.strides[0],
            row_pitch=view.strides[2],
            pixel_pitch=view.strides[3],
            rows_held=view.shape[2],
        )

    @staticmethod
    def ring(tensor: Tensor, *, row_pitch: int, pixel_pitch: int, rows_held: int) -> Image:
        return Image(
            view=None,
            dtype=tensor.dtype,
            shape=tensor.shape,
            image_pitch=0,
            row_pitch=row_pitch,
            pixel_pitch=pixel_pitch,
            rows_held=rows_held,
            name=tensor.name,
        )

    @property
    def layout(self) -> tuple[int, ...]:
        """What follows the pointer in the C++ struct."""
        batch, channels, height, width = self.shape
        pitches = self.image_pitch, self.row_pitch, self.pixel_pitch
        return batch, height, width, channels, *pitches, self.rows_held


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """A kernel's parameter struct. A subclass has the struct's name, fields and defaults.

    A View becomes a pointer to its first element, and None a null pointer. A tuple of structs or
    of tuples is an array, set element by element, and any other tuple a braced list.
    """

    header: ClassVar[str]
    # Whether the header has `scratch_bytes(op)`, which generated code holds against the plan.
    uses_scratch: ClassVar[bool] = False
    # For a struct that converts to its field's type: it is built on its own, then assigned.
    converts: ClassVar[bool] = False
    # For a template: the fields, each a View, whose element types are its arguments.
    typed_by: ClassVar[tuple[str, ...]] = ()

    @property
    def struct(self) -> str:
        """The type in C++, with any template arguments."""
        types = ", ".join(element_type(getattr(self, name).dtype) for name in self.typed_by)
        return type(self).__name__ + (f"<{types}>" if types else "")

    def arguments(self) -> Iterator[tuple[str, Argument]]:
        """The fields that are not at their defaults."""
        for each in fields(self):
            value = getattr(self, each.name)
            default = each.default if each.default_factory is MISSING else each.default_factory()
            # -0.0 equals 0.0, and is another number.
            if value != default or "-0.0" in repr(value):
                yield each.name, value


Argument: TypeAlias = (
    "bool | int | float | Code | View | Learned | Image | Window | Activation | Parameters"
    " | tuple[Argument, ...] | None"
)
Precision: TypeAlias = Literal["fp32", "fp16", "int8"]


def parts_of(argument: Argument) -> Iterator[Argument]:
    """`argument` and all that it holds, at any depth."""
    yield argument
    if isinstance(argument, Parameters):
        for _, value in argument.arguments():
            yield from parts_of(value)
    elif isinstance(argument, tuple):
        for item in argument:
            yield from parts_of(item)
    elif isinstance(argument, Image | Learned):
        yield argument.view


def substituted(argument: Argument, change: Callable[[Argument], Argument]) -> Argument:
    """`argument`, with `change` applied to all in it that is neither a struct nor a tuple."""
    if isinstance(argument, Parameters):
        changed: dict[str, Any] = {n: substituted(v, change) for n, v in argument.arguments()}
        return replace(argument, **changed)
    if isinstance(argument, tuple):
        return tuple(substituted(item, change) for item in argument)
    return change(argument)


@dataclass(frozen=True)
class Decision:
    """What the planner chose for a layer, and what `tune` may try in its place, best first."""

    key: str
    chosen: Choice
    candidates: tuple[Choice, ...]


@dataclass(eq=False)
class Call:
    """One layer, emitted as `run(frame, op, *extra)`."""

    origins: tuple[Origin, ...]
    op: Parameters
    # How it is computed, in a few words, for the layer table.
    kernel: str
    reads: list[tuple[Tensor, View]]
    writes: list[tuple[Tensor, View]]
    extra: tuple[Code, ...] = ()
    # The lowest of its weights' and its arithmetic's.
    precision: Precision = "fp32"
    # Arena space that lives for this call alone.
    temporaries: tuple[View, ...] = ()
    # A view that is read and one that is written, which the kernel allows to be the same memory.
    in_place: tuple[View, View] | None = None
    scratch_bytes: int = 0
    flops: int = 0
    # Modelled DRAM traffic.
    dram_bytes: int = 0
    strides: tuple[int, ...] = ()
    decisions: tuple[Decision, ...] = ()
    # ONNX tensors that are views of what it writes under other names. Dumps hold them too.
    completes: list[tuple[Tensor, View]] = field(default_factory=list)
    # It is skipped unless all of these sizes are positive.
    conditions: tuple[int, ...] = ()
    # A size that is 1 where the branches that it lies in are taken, and 0 elsewhere.
    taken: int = 1
    # A size that it takes from its data.
    finds: Symbol | None = None
    # ONNX tensors that it computes on the way, and copies only for a dump.
    traces: list[tuple[Tensor, View]] = field(default_factory=list)

    @property
    def dumped(self) -> list[tuple[Tensor, View]]:
        return self.traces + self.writes + self.completes

    @property
    def name(self) -> str:
        return self.origins[0].name

    @property
    def operator(self) -> str:
        return "+".join(origin.op_type for origin in self.origins)

    def views(self) -> Iterator[View]:
        """Every view that the call touches, weights included."""
        yield from (view for _, view in self.reads + self.writes)
        yield from self.temporaries
        yield from (part for part in parts_of(self.op) if isinstance(part, View))


@dataclass(frozen=True)
class Weight:
    """A packed constant; `buffer.offset` counts from the start of weights.bin's payload."""

    buffer: Buffer
    value: Array = field(repr=False)
    # How its elements are ordered, where its shape does not say. Part of the structure hash.
    packing: str = ""


@dataclass(frozen=True)
class Requirement:
    """Sizes at which `violation` is not zero are an error."""

    violation: int
    text: str

    @property
    def is_of_inputs(self) -> bool:
        return all(symbol.given_by == "input" for symbol in symbols_of(self.violation))


@dataclass(frozen=True)
class SizeTable:
    # In the order in which an inference learns them.
    symbols: tuple[Symbol, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    # Sizes of the inputs that meet the requirements: the greatest, the least, and seeded ones.
    samples: tuple[dict[Symbol, int], ...] = ()
    # The choices of a branch that an input makes. The samples have these too.
    steering: Mapping[Symbol, SteeringInfo] = field(default_factory=dict)
    # For each size that the context keeps, its value after an inference.
    after: Mapping[Symbol, int] = field(default_factory=dict)


@dataclass(frozen=True)
class State:
    input: Tensor
    output: Tensor
    # As an inference finds it.
    before: View

    @property
    def after(self) -> View:
        """Where the output belongs."""
        shape = self.output.shape
        is_alike = len(shape) == len(self.before.shape)
        return replace(self.before, shape=shape, strides=self.before.strides if is_alike else shape)


@dataclass(eq=False)
class Program:
    profile: Profile
    # Shapes as the caller passes them: dense, in C order.
    inputs: list[Tensor]
    outputs: list[Tensor]
    calls: list[Call]
    weights: list[Weight]
    arena_bytes: int
    scratch_bytes: int
    # Macros for the bundle's ei/config.h, by name.
    config: dict[str, int]
    # C++ conditions on which the packing of the weights rests.
    assertions: list[Code]
    precision: str = "fp32"
    sizes: SizeTable = SizeTable()
    state: list[State] = field(default_factory=list)

    @property
    def state_bytes(self) -> int:
        buffers = (each.before.buffer for each in self.state)
        return max((buffer.offset + buffer.nbytes for buffer in buffers), default=0)


def float_literal(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isnan(single):
        return '__builtin_nanf("")'
    if math.isinf(single):
        return "__builtin_inff()" if single > 0 else "-__builtin_inff()"
    return f"{single!s}f"


def element_type(dtype: DType) -> str:
    special = {"float16": "Half", "float32": "float", "float64": "double", "bool": "std::uint8_t"}
    return special.get(dtype.name, f"std::{dtype.name}_t")
