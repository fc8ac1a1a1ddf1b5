"""Settles the shape of each input from the model and the user's pins."""

import shlex
from collections.abc import Mapping

import onnx

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator.frontend.checks import check_runtime_tensor
from edgeinfer.generator.frontend.protos import check_size, declared_sizes, dtype_of, format_sizes
from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.graph import Shape, Tensor, format_shape

Sizes = tuple[int | str, ...]


def read_inputs(
    graph: onnx.GraphProto, pins: Mapping[str, Shape], progress: Progress
) -> list[Tensor]:
    stored = {tensor.name for tensor in graph.initializer}
    types = {value.name: value.type for value in graph.input if value.name not in stored}
    declared = {name: declared_sizes(value) for name, value in types.items()}
    for name, value in types.items():
        if not value.HasField("tensor_type"):
            raise ModelError(f"input {name!r} is not a tensor. Export the model with tensors only.")
    named = _check_pins(declared, pins)
    shapes, unpinned = {}, []
    for name, sizes in declared.items():
        settled = tuple(pins[name]) if name in pins else _settle(sizes, named)
        if settled is None or any(isinstance(size, str) for size in settled):
            unpinned.append((name, sizes, settled))
        else:
            shapes[name] = tuple(map(int, settled))
    if unpinned:
        raise ModelError(_ask_for_pins(unpinned))
    for name, sizes in declared.items():
        if name not in pins and sizes is not None and sizes != shapes[name]:
            batch = any(isinstance(size, str) and size not in named for size in sizes)
            reason = "an open batch size becomes 1" if batch else "as another input is pinned"
            progress.note(
                f"input {name!r} is declared {format_sizes(sizes)} and built as "
                f"{format_shape(shapes[name])} ({reason}); --shape changes that"
            )
    return [_input(name, shapes[name], value) for name, value in types.items()]


def _input(name: str, shape: Shape, declared: onnx.TypeProto) -> Tensor:
    try:
        tensor = Tensor(name, shape, dtype_of(declared.tensor_type.elem_type), in_model=True)
        check_size(shape, tensor.dtype)
        check_runtime_tensor(tensor)
    except Refusal as refusal:
        raise ModelError(f"input {name!r}: {refusal}") from None
    return tensor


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
            if isinstance(size, str) and size.isidentifier() and size != "None":
                found.setdefault(size, set()).add(length)
    return {size: min(lengths) for size, lengths in found.items() if len(lengths) == 1}


def fits(shape: Shape, sizes: Sizes) -> bool:
    return len(shape) == len(sizes) and all(
        isinstance(size, str) or size == length for size, length in zip(sizes, shape, strict=True)
    )


def _settle(sizes: Sizes | None, named: Mapping[str, int]) -> Sizes | None:
    if sizes is None:
        return None
    batch = {axis for axis, size in enumerate(sizes) if "batch" in str(size).lower()}
    # A lone open axis is more often a signal's length than a batch.
    if not batch and (len(sizes) > 1 or sizes in (("N",), ("n",))):
        batch = {0}
    return tuple(
        size if isinstance(size, int) else named.get(size, 1 if axis in batch else size)
        for axis, size in enumerate(sizes)
    )


def _ask_for_pins(unpinned: list[tuple[str, Sizes | None, Sizes | None]]) -> str:
    lines, flags = ["Shapes are fixed at build time, and these inputs have open sizes:"], []
    for name, sizes, settled in unpinned:
        lines.append(f"  {name!r}: {'any shape' if sizes is None else format_sizes(sizes)}")
        settled = settled or (1, 3, "", "")
        usual = 224 if len(settled) == 4 else 128
        example = tuple(size if isinstance(size, int) else usual for size in settled)
        flags.append("--shape " + shlex.quote(f"{name}={format_shape(example)}"))
    return "\n".join(
        [*lines, "Pin them to the sizes that you use, such as:", "  " + " ".join(flags)]
    )
