"""Finds sizes for a model's open axes at which it builds, to suggest as `--shape`."""

import math
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import onnx

from edgeinfer.generator.frontend.inputs import Sizes, is_shared
from edgeinfer.generator.graph import Shape, Tensor, format_shape
from edgeinfer.generator.limits import MAX_NODES, MAX_RANK

_MOST_TRIALS = 200
_LARGEST_INPUT = 1 << 25
_USUAL = (1, 2, 3, 28, 32, 64, 96, 112, 128, 224, 256, 299, 320, 384, 416, 512, 640, 1024, 16000)
# A second of sound, and what a model that streams is likely to take in its place.
_SECOND, _CHUNKS = 16000, (512, 1280)
# By what an axis is called: the metadata that may give its size, and its size otherwise.
_BY_NAME = (
    (r"mel|feat|fbank", ("n_mels", "num_mel_bins", "feat_dim", "feature_size"), 80),
    (r"sample|audio|wav|pcm|signal", ("sample_rate", "sampling_rate"), _SECOND),
    (r"chan|^c$", ("channels",), 3),
)

# An axis's name, or the input and the position of one that has none.
Axis = str | tuple[str, int]


@dataclass(frozen=True)
class Trial:
    """How far an import came before a refusal that other sizes might avoid."""

    nodes_read: int
    # What the refused node was given. None if no node was refused.
    operands: Sequence[Tensor] | None = None


class ShapeSearch:
    """Starts from the metadata, and changes an axis at a time for as long as the import gains."""

    def __init__(self, model: onnx.ModelProto, declared: Mapping[str, Sizes]) -> None:
        self._metadata = {entry.key.lower(): entry.value for entry in model.metadata_props}
        self._inputs: dict[str, list[int | Axis]] = {}
        self._sizes: dict[Axis, int] = {}
        # The height and the width of each picture, which are also changed together.
        self._sides: list[list[Axis]] = []
        floats = {v.name for v in model.graph.input if v.type.tensor_type.elem_type in (1, 10, 11)}
        for name, sizes in declared.items():
            self._add_input(name, sizes, name in floats)

    def _add_input(self, name: str, sizes: Sizes, is_float: bool) -> None:
        axes: list[int | Axis] = [
            size if isinstance(size, int) or is_shared(size) else (name, position)
            for position, size in enumerate(sizes)
        ]
        self._inputs[name] = axes
        sides: tuple[int, ...] = ()
        if len(sizes) == 4:
            sides = (1, 2) if sizes[3] in (1, 3, 4) or "chan" in str(sizes[3]) else (2, 3)
        picture = dict(zip(sides, (self._numbers("imgsz") or [224]) * 2, strict=False))
        is_signal = is_float and all(size == 1 for size in sizes[:-1])
        # A recurrent state is layers by batch by features.
        is_state = [isinstance(size, int) for size in sizes] == [True, False, True] and sizes[
            0
        ] != 1
        for position, axis in enumerate(axes):
            if isinstance(axis, int) or axis in self._sizes:
                continue
            called = axis.lower() if isinstance(axis, str) else ""
            hint = "channels" if sides and position not in sides else "samples" * is_signal
            keys, usual = next(
                ((k, n) for word in (called, hint) for p, k, n in _BY_NAME if re.search(p, word)),
                ((), picture.get(position, 1 if is_state and not called else 128)),
            )
            given = (number for key in (called, *keys) for number in self._numbers(key))
            self._sizes[axis] = next(given, usual)
        self._sides.append([a for i, a in enumerate(axes) if i in sides and not isinstance(a, int)])

    def _numbers(self, key: str) -> list[int]:
        text = self._metadata.get(key, "")
        is_list = isinstance(text, str) and re.fullmatch(
            r"[\[(]?(\s*[1-9]\d{0,5}\s*,?)[\d\s,]{0,16}[\])]?", text
        )
        return [int(word) for word in re.findall(r"[1-9]\d*", text)] if is_list else []

    def run(self, attempt: Callable[[dict[str, Shape]], Trial]) -> dict[str, Shape]:
        """Each input's shape, at the sizes that came furthest."""
        best, tried = attempt(self._shapes(self._sizes)), [self._sizes]
        spent, options = best.nodes_read, self._changes(best.operands or ())
        while best.operands is not None and (sizes := next(options, None)):
            shapes = self._shapes(sizes)
            if sizes in tried or max(map(math.prod, shapes.values())) > _LARGEST_INPUT:
                continue
            if len(tried) == _MOST_TRIALS or spent > MAX_NODES:
                break
            tried.append(sizes)
            spent += (trial := attempt(shapes)).nodes_read
            if trial.operands is None or trial.nodes_read > best.nodes_read:
                best, self._sizes = trial, sizes
                options = self._changes(trial.operands or ())
        return self._shapes(self._sizes)

    def _shapes(self, sizes: Mapping[Axis, int]) -> dict[str, Shape]:
        return {
            name: tuple(axis if isinstance(axis, int) else sizes[axis] for axis in axes)
            for name, axes in self._inputs.items()
        }

    def _changes(self, operands: Sequence[Tensor]) -> Iterator[dict[Axis, int]]:
        groups = [*(sides for sides in self._sides if len(sides) > 1), *([a] for a in self._sizes)]
        mismatches = list(dict.fromkeys(_mismatches(operands[:3])))
        # A size that shows in the operand is the likeliest; then one that it is proportional to.
        rules: list[Callable[[int, int, int], float]] = [
            lambda size, got, wanted: wanted * (size == got),
            lambda size, got, wanted: size * wanted / got,
            lambda size, got, wanted: size * math.sqrt(wanted / got),
            # As the last, but for a vision transformer's class token.
            lambda size, got, wanted: size * math.sqrt((wanted - 1) / max(got - 1, 1)),
            lambda size, got, wanted: size + wanted - got,
        ]
        for rule in rules:
            for got, wanted in mismatches:
                for group in groups:
                    found = {axis: round(rule(self._sizes[axis], got, wanted), 6) for axis in group}
                    if all(size >= 1 and size == int(size) for size in found.values()):
                        yield self._sizes | {axis: int(size) for axis, size in found.items()}
        for group in groups:
            usual = _CHUNKS + _USUAL if self._sizes[group[0]] == _SECOND else _USUAL
            yield from (self._sizes | dict.fromkeys(group, size) for size in usual)


def _mismatches(operands: Sequence[Tensor]) -> Iterator[tuple[int, int]]:
    """Lengths that one operand has, each with one that another has or asks for in its place."""
    for ours, theirs in permutations(operands, 2):
        if ours.value is not None or not ours.size:
            continue
        wanted = theirs.shape
        if theirs.value is not None and theirs.dtype.kind == "i" and theirs.size <= MAX_RANK:
            wanted = tuple(int(length) for length in theirs.value.flat if 0 < length < 1 << 31)
            yield ours.size, min(math.prod(wanted), 1 << 31)
        for got in (length for length in ours.shape if length not in wanted and length > 1):
            yield from ((got, length) for length in wanted if length and length not in ours.shape)


def shape_flags(shapes: Mapping[str, Shape], declared: Mapping[str, Sizes]) -> str:
    """The fewest flags that pin every open axis, since inputs share those of one name."""
    flags, pinned = [], set[str]()
    for name, shape in shapes.items():
        axes = [size for size in declared[name] if isinstance(size, str)]
        if not all(is_shared(axis) and axis in pinned for axis in axes):
            flags.append("--shape " + shlex.quote(f"{name}={format_shape(shape)}"))
            pinned.update(axes)
    return " ".join(flags)
