"""Sequences and optional values, whose lengths and positions are known at build time."""

from itertools import accumulate

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.containers import Absent, TensorSequence
from edgeinfer.generator.frontend.readers.cast import element_type
from edgeinfer.generator.frontend.readers.operands import flag, integers, one_integer, reshape
from edgeinfer.generator.frontend.readers.slice import take_ranges
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BOOL, FLOAT, INT64, Tensor
from edgeinfer.generator.limits import MAX_NODES

_LIMITS = "Constant position."


def _items(source: Source) -> list[Tensor]:
    sequence = source.input(0)
    assert isinstance(sequence, TensorSequence), "the schema has been checked"
    return list(sequence.items)


def _position(source: Source, index: int, length: int, last: int) -> int:
    position = one_integer(source, index, "position") if source.optional(index) else last
    if not -length <= position <= last or last < 0:
        raise Refusal(f"expected a position in a sequence of {length}, got {position}")
    return position + length if position < 0 else position


def stack(source: Source, parts: list[Tensor], axis: int) -> Tensor:
    axis = source.axis(axis, len(parts[0].shape) + 1)
    rows = [reshape(source, x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts]
    return source.read_as("Concat", rows, axis=axis)


@reads("SequenceEmpty")
def read_sequence_empty(source: Source) -> Tensor:
    return TensorSequence.of((), element_type(source.attribute("dtype", 1)))


@reads("SequenceConstruct")
def read_sequence_construct(source: Source) -> Tensor:
    return TensorSequence.of(list(filter(None, source.inputs)), source.input(0).dtype)


@reads("SequenceLength")
def read_sequence_length(source: Source) -> Tensor:
    return source.literal(len(_items(source)), INT64)


@reads("SequenceAt", limits=_LIMITS)
def read_sequence_at(source: Source) -> Tensor:
    items = _items(source)
    return items[_position(source, 1, len(items), len(items) - 1)]


@reads("SequenceInsert", limits=_LIMITS)
def read_sequence_insert(source: Source) -> Tensor:
    items, dtype, item = _items(source), source.input(0).dtype, source.input(1)
    if item.dtype != dtype:
        raise Refusal(f"expected {item.name!r} as {dtype}, got {item.dtype}")
    items.insert(_position(source, 2, len(items), len(items)), item)
    return TensorSequence.of(items, dtype)


@reads("SequenceErase", limits=_LIMITS)
def read_sequence_erase(source: Source) -> Tensor:
    items = _items(source)
    del items[_position(source, 1, len(items), len(items) - 1)]
    return TensorSequence.of(items, source.input(0).dtype)


@reads("SplitToSequence", limits="Constant sizes.")
def read_split_to_sequence(source: Source) -> Tensor:
    x, split = source.input(0), source.optional(1)
    axis = source.axis(source.attribute("axis", 0), len(x.shape))
    length, sizes = x.shape[axis], integers(source, 1, "split") if split else (1,)
    if split is None or not split.shape:
        (size,) = sizes
        if size < 1 or length > size * MAX_NODES:
            raise Refusal(f"expected at most {MAX_NODES:,} parts, got {length} in parts of {size}")
        sizes = tuple(min(size, length - start) for start in range(0, length, size))
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise Refusal(f"expected sizes that add up to {length}, got {list(sizes)}")
    ends = zip(sizes, accumulate(sizes), strict=True)
    parts = [take_ranges(source, x, {axis: range(end - size, end)}) for size, end in ends]
    if not flag(source, "keepdims", True) and split is None:
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        parts = [source.emit(ops.Reshape(), [part], shape) for part in parts]
    return TensorSequence.of(parts, x.dtype)


@reads("ConcatFromSequence")
def read_concat_from_sequence(source: Source) -> Tensor:
    parts, axis = _items(source), source.attribute("axis")
    if not parts:
        raise Refusal("expected something to join, got an empty sequence")
    if flag(source, "new_axis"):
        return stack(source, parts, axis)
    return source.read_as("Concat", parts, axis=axis)


@reads("Optional")
def read_optional(source: Source) -> Tensor:
    source.attribute("type", None)
    return source.optional(0) or Absent("absent", (), FLOAT)


@reads("OptionalHasElement")
def read_optional_has_element(source: Source) -> Tensor:
    return source.literal(not isinstance(source.optional(0), Absent | None), BOOL)


@reads("OptionalGetElement")
def read_optional_get_element(source: Source) -> Tensor:
    if isinstance(source.input(0), Absent):
        raise Refusal("expected an optional that has a value, got an empty one")
    return source.input(0)
