"""The constant tables of model/description.cpp: inputs, outputs and where each layer writes."""

from collections.abc import Iterable, Sequence

from edgeinfer.generator.emit.cpu_features import feature_rows
from edgeinfer.generator.emit.text import string_literal, type_code
from edgeinfer.generator.emit.usage import buffers_in
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.program import Call, Program
from edgeinfer.generator.view import Space, View


class Description:
    """`definitions` are C++ arrays; `spans` names the one for each list of the Model struct."""

    def __init__(self, program: Program, labels: Sequence[str], *, debug: bool) -> None:
        self.definitions: list[str] = []
        self._debug = debug
        self._axes: dict[tuple[str, ...], str] = {}
        used = (buffer for call in program.calls for buffer in buffers_in(call, Space.ARENA))
        self._numbers = {buffer: number for number, buffer in enumerate(dict.fromkeys(used))}
        features = feature_rows(program.profile)
        buffers = (f"{{{string_literal(b.name)}, {b.offset}, {b.nbytes}}}" for b in self._numbers)
        layers = [self._layer(number, call) for number, call in enumerate(program.calls)]
        self.spans = {
            "cpu_features": self._array("CpuFeature", "kCpuFeatures", features),
            "inputs": self._tensors("kInput", program.inputs),
            "outputs": self._tensors("kOutput", program.outputs),
            "layers": self._array("Layer", "kLayers", layers),
            "labels": self._array("const char*", "kLabels", map(string_literal, labels)),
            "buffers": self._array("ArenaBuffer", "kBuffers", buffers if debug else ()),
        }

    def _array(self, element: str, name: str, items: Iterable[str], empty: str = "{}") -> str:
        items = list(items)
        if not items:
            return empty
        start = f"constexpr {element} {name}[] = {{"
        line = f"{start}{', '.join(items)}}};"
        block = "\n".join([start, *(f"    {item}," for item in items), "};"])
        self.definitions.append(line if len(line) <= 100 else block)
        return name

    def _tensors(self, name: str, tensors: Sequence[Tensor]) -> str:
        items = []
        for number, tensor in enumerate(tensors):
            lengths = map(str, tensor.shape)
            shape = self._array("std::int64_t", f"{name}{number}Shape", lengths, "nullptr")
            items.append(
                f"{{{string_literal(tensor.name)}, {type_code(tensor.dtype)}, "
                f"{len(tensor.shape)}, {shape}, {tensor.size}, {tensor.nbytes}}}"
            )
        return self._array("edgeinfer_tensor", f"{name}s", items)

    def _layer(self, number: int, call: Call) -> str:
        writes = [self._place(_as_in_model(t, view), t.flipped) for t, view in call.dumped]
        reads = [view for _, view in call.reads]
        weights = [view for view in call.views() if view.buffer.space is Space.WEIGHTS]
        lists = {
            "kWrites": writes,
            "kReads": map(self._place, dict.fromkeys(reads + weights) if self._debug else ()),
            "kTemporaries": map(self._place, call.temporaries if self._debug else ()),
        }
        spans = (self._array("Place", f"{name}{number}", places) for name, places in lists.items())
        return f"{{{string_literal(call.name)}, {', '.join(spans)}}}"

    def _place(self, view: View, flipped: bool = False) -> str:
        buffer, size = view.buffer, view.dtype.itemsize
        pairs = zip(view.shape, view.strides, strict=True)
        axes = tuple(f"{{{length}, {stride * size}}}" for length, stride in pairs)
        if axes not in self._axes:
            self._axes[axes] = self._array("Axis", f"kAxes{len(self._axes)}", axes)
        index = self._numbers.get(buffer, buffer.index)
        return (
            f"{{Space::{buffer.space.value}, {index}, {buffer.offset + view.offset * size}, "
            f"{type_code(view.dtype)}, {size}, {self._axes[axes]}{', true' * flipped}}}"
        )


def _as_in_model(tensor: Tensor, view: View) -> View:
    """A dump has the axes that `tensor.info` gives."""
    return view.transposed(tensor.model_axes) if tensor.model_axes else view
