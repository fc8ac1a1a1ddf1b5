"""The program: an ordered list of kernel calls on views of buffers, planned for one target."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from edgeinfer.generator.graph import Array, Origin, Tensor
from edgeinfer.generator.options import Choice
from edgeinfer.generator.view import Buffer, View
from edgeinfer.profiles import Profile


@dataclass(frozen=True)
class Code:
    """C++ that is emitted as it stands. Never holds text from the model."""

    text: str


@dataclass(frozen=True)
class Op:
    """A kernel's parameter struct, declared in `header`; fields are assigned by name.

    A View becomes a typed pointer to its first element (const unless the call writes it), a
    tuple a braced list, None a null pointer, and a nested Op a local variable.
    """

    struct: str
    header: str
    fields: Mapping[str, Argument]


Argument: TypeAlias = "bool | int | float | Code | View | Op | tuple[Argument, ...] | None"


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
    op: Op
    # How it is computed, in a few words, for the layer table.
    kernel: str
    reads: list[tuple[Tensor, View]]
    writes: list[tuple[Tensor, View]]
    extra: tuple[Code, ...] = ()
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
        yield from _views_in(self.op)


def _views_in(argument: Argument) -> Iterator[View]:
    if isinstance(argument, View):
        yield argument
    elif isinstance(argument, Op):
        yield from _views_in(tuple(argument.fields.values()))
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _views_in(item)


@dataclass(frozen=True)
class Weight:
    """A packed constant; `buffer.offset` counts from the start of weights.bin's payload."""

    buffer: Buffer
    value: Array = field(repr=False)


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
    # C++ conditions, with their header, on which the packing of the weights rests.
    assertions: list[tuple[str, Code]]
    precision: str = "fp32"


def float_literal(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isnan(single):
        return '__builtin_nanf("")'
    if math.isinf(single):
        return "__builtin_inff()" if single > 0 else "-__builtin_inff()"
    return f"{single!s}f"
