"""Settles the shape of each input from the model and the user's pins."""

from collections.abc import Mapping, Sequence
from typing import cast

import onnx

from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator.frontend.checks import check_runtime_tensor
from edgeinfer.generator.frontend.protos import check_size, declared_sizes, dtype_of, format_sizes
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Shape, Tensor, format_shape
from edgeinfer.generator.symbolic import Symbol, symbol_name

Sizes = tuple[int | str, ...]
# For each axis its size, or its least and its greatest.
Pin = Sequence[int | tuple[int, int]]

_MOST_NOTES = 3


def input_types(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return {value.name: value.type for value in graph.input if value.name not in stored}


def settled_sizes(
    graph: onnx.GraphProto, pinned: Mapping[str, Pin], progress: Progress
) -> dict[str, Sizes]:
    """Sizes that are still open are text. An input of any shape is taken for a picture."""
    types = input_types(graph)
    declared = {name: declared_sizes(value) for name, value in types.items()}
    pins = _with_symbols(declared, pinned)
    named = _check_pins(declared, pins)
    settled: dict[str, Sizes] = {}
    notes = []
    for name, sizes in declared.items():
        if name in pins or sizes is None:
            unknown = (1, 3, "", "") if types[name].HasField("tensor_type") else ()
            settled[name] = tuple(pins.get(name, unknown))
            continue
        settled[name] = shape = _settle(sizes, named)
        if sizes != shape and not is_open(shape):
            batch = any(isinstance(size, str) and size not in named for size in sizes)
            reason = "an open batch size becomes 1" if batch else "as another input is pinned"
            notes.append(
                f"input {name!r} is declared {format_sizes(sizes)} and built as "
                f"{format_shape(as_shape(shape))} ({reason}); --shape changes that"
            )
    # A language model's cache is dozens of inputs.
    if len(notes) > _MOST_NOTES + 1:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES} more inputs get their sizes likewise"]
    for note in notes:
        progress.note(note)
    return settled


def is_open(sizes: Sizes) -> bool:
    return any(isinstance(size, str) for size in sizes)


def as_shape(sizes: Sizes) -> Shape:
    assert not is_open(sizes)
    return cast(Shape, sizes)


def is_shared(axis: str) -> bool:
    """Whether inputs that have an axis of this name have it at one size."""
    return axis.isidentifier() and axis != "None"


def read_input(name: str, shape: Shape, declared: onnx.TypeProto) -> Tensor:
    if not declared.HasField("tensor_type"):
        raise Refusal("it is not a tensor. Export the model with tensors only.")
    tensor = Tensor(name, shape, dtype_of(declared.tensor_type.elem_type), in_model=True)
    check_size(shape, tensor.dtype)
    if tensor.varies and not tensor.size:
        raise Refusal("it has an axis of length 0 beside a range. Give that axis as 0..1.")
    check_runtime_tensor(tensor)
    return tensor


def _with_symbols(
    declared: Mapping[str, Sizes | None], pins: Mapping[str, Pin]
) -> dict[str, Shape]:
    """Each range becomes a symbol, which axes of one name and one range have in common."""
    symbols: dict[object, Symbol] = {}

    def size(name: str, axis: int, pin: int | tuple[int, int]) -> int:
        if not isinstance(pin, tuple):
            return pin
        called = str(dict(enumerate(declared.get(name) or ())).get(axis, ""))
        key = (called, pin) if is_shared(called) else (name, axis)
        if key not in symbols:
            wanted = called if is_shared(called) else f"{name}_{axis}"
            symbols[key] = Symbol(symbol_name(wanted, symbols.values()), *pin)
        return symbols[key].size

    in_order = sorted(pins, key=lambda name: [*declared, name].index(name))
    return {
        name: tuple(size(name, axis, pin) for axis, pin in enumerate(pins[name]))
        for name in in_order
    }


def _check_pins(declared: Mapping[str, Sizes | None], pins: Mapping[str, Shape]) -> dict[str, int]:
    """Returns the sizes that the pins give to named axes, which other inputs may share."""
    found: dict[str, set[int]] = {}
    for name, shape in pins.items():
        if name not in declared:
            raise UsageError(
                f"--shape names {name!r}, but the model's inputs are "
                f"{', '.join(map(repr, declared)) or 'none'}.{did_you_mean(name, declared)}"
            )
        sizes = declared[name]
        if sizes is None:
            continue
        if not fits(shape, sizes):
            raise UsageError(
                f"--shape gives input {name!r} the shape {format_shape(shape)}, but the model "
                f"declares {format_sizes(sizes)}. Only open sizes can be pinned; for others, "
                "export the model again."
            )
        for size, length in zip(sizes, shape, strict=True):
            if isinstance(size, str) and is_shared(size):
                found.setdefault(size, set()).add(length)
    return {size: min(lengths) for size, lengths in found.items() if len(lengths) == 1}


def fits(shape: Shape, sizes: Sizes) -> bool:
    return len(shape) == len(sizes) and all(
        isinstance(size, str) or size == length for size, length in zip(sizes, shape, strict=True)
    )


def _settle(sizes: Sizes, named: Mapping[str, int]) -> Sizes:
    batch = {axis for axis, size in enumerate(sizes) if "batch" in str(size).lower()}
    # A lone open axis is more often a signal's length than a batch.
    if not batch and (len(sizes) > 1 or sizes in (("N",), ("n",))):
        batch = {0}
    return tuple(
        size if not isinstance(size, str) else named.get(size, 1 if axis in batch else size)
        for axis, size in enumerate(sizes)
    )
