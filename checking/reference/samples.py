"""Seeded inputs that a model accepts: indices stay in range, and masks hide a little."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, shape_inference

from edgeinfer.checking.reference.structure import RESHAPES, attribute
from edgeinfer.core.manifest import Manifest, TensorInfo
from edgeinfer.core.sizes import at_sizes, first_sizes, sizes_in
from edgeinfer.core.tensor_file import write_tensors
from edgeinfer.generator.graph import Array

SAMPLE_FILE = "inputs.bin"

_PIECE = 1 << 20

_MOVES = RESHAPES | {"Transpose", "Slice", "Split", "Expand", "Tile", "Concat"}
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Mod", "Where", "Min", "Max", "CumSum"})
_GATHERS = frozenset({"Gather", "GatherElements", "Scatter", "ScatterElements"})
# Those with other indices, by their position. Zero is in range wherever anything is.
_OTHER_INDICES = {"GatherND": 1, "ScatterND": 1, "TensorScatter": 2, "MaxUnpool": 1, "RoiAlign": 2}
_NEED_POSITIVE = frozenset({"Log", "Sqrt", "Pow", "Reciprocal", "Asin", "Acos", "Atanh"})


def sample_inputs(model: ModelProto, infos: Sequence[TensorInfo]) -> dict[str, Array]:
    uses = _Uses(model)
    return {info.name: _sample(info, uses) for info in infos}


def inputs_at(model: ModelProto, manifest: Manifest, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Those that choose a branch take the one that `sizes` says."""
    inputs = sample_inputs(model, [at_sizes(info, sizes) for info in manifest.inputs])
    for size in manifest.sizes:
        if (steering := size.steered_by) and steering.input in inputs:
            inputs[steering.input][...] = steering.value_for(sizes[size.name])
    return inputs


def fresh_state(infos: Iterable[TensorInfo], sizes: Mapping[str, int]) -> dict[str, Array]:
    """Zeros at the least size, but for the `sizes` that other inputs give."""
    state = {}
    for info in infos:
        axes = zip(info.sizes or info.shape, info.least_shape or info.shape, strict=True)
        state[info.name] = np.zeros([sizes.get(str(size), n) for size, n in axes], info.dtype)
    return state


def with_fresh_state(inputs: Mapping[str, Array], manifest: Manifest) -> dict[str, Array]:
    sizes = sizes_in({name: value.shape for name, value in inputs.items()}, manifest.inputs)
    return fresh_state((each.input for each in manifest.state), sizes) | dict(inputs)


def write_sample_inputs(model: ModelProto, manifest: Manifest, directory: Path) -> None:
    """As a tensor file, which `bin/runner --input` reads too."""
    arrays = inputs_at(model, manifest, first_sizes(manifest)).values()
    write_tensors(directory / SAMPLE_FILE, arrays, shaped=manifest.varies)


class _Uses:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._readers: defaultdict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        nodes = list(model.graph.node)
        for node in nodes:
            nodes += (inner for each in node.attribute for inner in each.g.node)
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))

    def of(self, name: str, through: frozenset[str]) -> Iterator[tuple[NodeProto, int]]:
        """The nodes that read `name`, or what the operators in `through` make of it."""
        seen, pending = {name}, [name]
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                if node.op_type in through or (node.op_type in _GATHERS and position == 0):
                    pending.extend(set(node.output) - seen)
                    seen.update(node.output)

    def index_limit(self, gather: NodeProto) -> int:
        table = gather.input[0]
        stored = [each.dims for each in self._model.graph.initializer if each.name == table]
        shape = stored[0] if stored else self._inferred.get(table)
        return max(1, shape[attribute(gather, "axis", 0)]) if shape else 1

    @cached_property
    def _inferred(self) -> dict[str, list[int]]:
        graph = shape_inference.infer_shapes(self._model, data_prop=True).graph
        return {
            info.name: [size.dim_value for size in info.type.tensor_type.shape.dim]
            for info in (*graph.input, *graph.value_info, *graph.output)
        }


def _sample(info: TensorInfo, uses: _Uses) -> Array:
    sample = np.ones(info.shape, info.dtype)
    if _is_mask(info, list(uses.of(info.name, _MOVES))):
        if info.shape:
            sample[..., info.shape[-1] - info.shape[-1] // 4 :] = 0
        return sample
    draw, flat = _distribution(info, uses), sample.reshape(-1)
    # In pieces, since NumPy draws eight bytes for each value.
    for start in range(0, flat.size, _PIECE):
        flat[start : start + _PIECE] = draw(min(_PIECE, flat.size - start))
    return sample


def _distribution(info: TensorInfo, uses: _Uses) -> Callable[[int], Array]:
    random = np.random.default_rng(zlib.crc32(info.name.encode()))
    dtype, direct = np.dtype(info.dtype), list(uses.of(info.name, _MOVES))

    def integers(least: int, most: int) -> Callable[[int], Array]:
        return lambda count: random.integers(least, most, count, endpoint=True)

    if dtype.kind == "b":
        return integers(0, 1)
    if indexed := _gathers(direct):
        limit = min(map(uses.index_limit, indexed))
        return integers(0, min(limit - 1, np.iinfo(dtype).max if dtype.kind in "iu" else limit))
    if any(_OTHER_INDICES.get(node.op_type) == position for node, position in direct):
        return integers(0, 0)
    if dtype.kind == "f":
        if any(node.op_type in _NEED_POSITIVE and position == 0 for node, position in direct):
            return lambda count: random.uniform(0.05, 0.95, count)
        return lambda count: random.standard_normal(count)
    if any(
        node.op_type in ("LSTM", "GRU", "DynamicQuantizeLSTM", "ReverseSequence")
        for node, _ in direct
    ):
        return integers(1, 1)
    # What arithmetic does to an index is unknown, so only the smallest are safe.
    if _gathers(list(uses.of(info.name, (_MOVES | _ARITHMETIC)))):
        return integers(0, 1)
    divides = any(node.op_type in ("Div", "Mod") and position == 1 for node, position in direct)
    if dtype.itemsize == 1 and not divides:
        return integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return integers(1, 9)


def _gathers(uses: list[tuple[NodeProto, int]]) -> list[NodeProto]:
    return [node for node, position in uses if node.op_type in _GATHERS and position == 1]


def _is_mask(info: TensorInfo, uses: list[tuple[NodeProto, int]]) -> bool:
    return "mask" in info.name.lower() or any(
        node.op_type == "Cast" and attribute(node, "to", 0) == TensorProto.BOOL for node, _ in uses
    )
