"""The constant tables of model/description.cpp: inputs, outputs and where each layer writes."""

from collections.abc import Iterable, Sequence

from edgeinfer.generator.emit import sizes
from edgeinfer.generator.emit.cpu_features import feature_rows
from edgeinfer.generator.emit.text import string_literal, type_code
from edgeinfer.generator.emit.usage import buffers_in
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.program import Call, Program
from edgeinfer.generator.symbolic import greatest, least, symbols_of, varies
from edgeinfer.generator.view import Space, View


class Description:
    """`definitions` are C++ arrays; `spans` has the value of each of the Model struct's fields."""

    def __init__(self, program: Program, labels: Sequence[str], *, debug: bool) -> None:
        self.definitions: list[str] = []
        self._debug, self._symbols = debug, program.sizes.symbols
        self._axes: dict[tuple[str, ...], str] = {}
        self._formulas: dict[int, str] = {}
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

        traces = (view.buffer for call in program.calls for _, view in call.traces)
        if trace_bytes := max((buffer.offset + buffer.nbytes for buffer in traces), default=0):
            self.spans["trace_bytes"] = str(trace_bytes)
        if program.sizes.symbols:
            self.spans |= self._sizes(program)
        if program.state:
            self.spans |= self._state(program)

    def _state(self, program: Program) -> dict[str, str]:
        table = program.sizes
        numbers = {symbol.size: number for number, symbol in enumerate(table.symbols)}
        items = []
        for index, state in enumerate(program.state):
            shape, buffer = state.input.shape, state.before.buffer
            axes = self._array(
                "int", f"kState{index}Sizes", (str(numbers.get(n, "kFixed")) for n in shape)
            )
            given = (s.least if s.given_by == "state" else s.most for s in symbols_of(*shape))
            cleared = buffer.nbytes if all(given) else 0
            places = f"{self._place(state.before)}, {self._place(state.after)}"
            tensor = self._tensor(f"kState{index}", state.input)
            items.append(f"{{{tensor}, {axes}, {places}, {cleared}}}")
        after = (self._number(table.after[s]) for s in table.symbols if s.given_by == "state")
        return {
            "state_bytes": str(program.state_bytes),
            "state": self._array("State", "kState", items),
            "kept_sizes": self._array("Number", "kKeptSizes", after),
        }

    def _sizes(self, program: Program) -> dict[str, str]:
        table = program.sizes
        numbers = {symbol.size: number for number, symbol in enumerate(table.symbols)}
        given = {symbol for symbol in table.symbols if symbol.given_by == "input"}
        usual = table.samples[0] if table.samples else {}
        ranges = (
            f"{{{string_literal(s.name)}, {string_literal(s.source)}, {s.least}, {s.most}, "
            f"{usual.get(s, s.least)}}}"
            for s in table.symbols
        )
        requirements = []
        for index, each in enumerate(table.requirements):
            used = sorted(numbers[symbol.size] for symbol in symbols_of(each.violation))
            listed = self._array("int", f"kRequirement{index}Sizes", map(str, used))
            violation = self._number(each.violation)
            requirements.append(f"{{{violation}, {listed}, {string_literal(each.text)}}}")
        least_shapes = [
            self._array("std::int64_t", f"kInput{i}Least", map(str, map(least, t.shape)), "nullptr")
            for i, t in enumerate(program.inputs)
        ]
        axes = (str(numbers.get(n, "kFixed")) for tensor in program.inputs for n in tensor.shape)
        lengths = [length for tensor in program.outputs for length in tensor.shape]
        room = [n if given.issuperset(symbols_of(n)) else greatest(n) for n in lengths]
        names = [tensor.name for tensor in program.inputs]
        steering = (
            f"{{{numbers[size.size]}, {names.index(by.input)}, {by.value_for(usual[size])}}}"
            for size, by in table.steering.items()
            if by.input in names
        )
        return {
            "sizes": self._array("SizeRange", "kSizes", ranges),
            "given_sizes": str(len(given)),
            "requirements": self._array("Requirement", "kRequirements", requirements),
            "steering": self._array("Steering", "kSteering", steering),
            "least_shapes": self._array("const std::int64_t*", "kLeastShapes", least_shapes),
            "input_sizes": self._array("int", "kInputSizes", axes),
            "output_lengths": self._array("Number", "kOutputLengths", map(self._number, lengths)),
            "output_room": self._array("Number", "kOutputRoom", map(self._number, room)),
        }

    def _number(self, size: int, start: int = 0) -> str:
        """A Number of model.h, for `start` plus `size`."""
        if not varies(size):
            return str(start + size)
        if size not in self._formulas:
            self._formulas[size] = f"formula_{len(self._formulas)}"
            self.definitions.append(
                f"int {self._formulas[size]}(const int* values) {{\n"
                f"  const network::Sizes sizes{{values}};\n  return {sizes.number(size)};\n}}"
            )
        return f"{{{self._formulas[size]}, {start}}}" if start else self._formulas[size]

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
        items = [self._tensor(f"{name}{number}", tensor) for number, tensor in enumerate(tensors)]
        return self._array("edgeinfer_tensor", f"{name}s", items)

    def _tensor(self, name: str, tensor: Tensor) -> str:
        shape = self._array("std::int64_t", f"{name}Shape", map(str, tensor.info.shape), "nullptr")
        return (
            f"{{{string_literal(tensor.name)}, {type_code(tensor.dtype)}, "
            f"{len(tensor.shape)}, {shape}, {tensor.info.elements}, "
            f"{tensor.info.elements * tensor.dtype.itemsize}}}"
        )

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
        finds = f", {self._symbols.index(call.finds)}" if call.finds else ""
        return f"{{{string_literal(call.name)}, {', '.join(spans)}{finds}}}"

    def _place(self, view: View, flipped: bool = False) -> str:
        buffer, size = view.buffer, view.dtype.itemsize
        pairs = zip(view.shape, view.strides, strict=True)
        axes = tuple(f"{{{self._number(n)}, {self._number(step * size)}}}" for n, step in pairs)
        if axes not in self._axes:
            self._axes[axes] = self._array("Axis", f"kAxes{len(self._axes)}", axes)
        index = self._numbers.get(buffer, buffer.index)
        offset = self._number(view.offset * size, buffer.offset)
        return (
            f"{{Space::{buffer.space.value}, {index}, {offset}, "
            f"{type_code(view.dtype)}, {size}, {self._axes[axes]}{', true' * flipped}}}"
        )


def _as_in_model(tensor: Tensor, view: View) -> View:
    """A dump has the axes that `tensor.info` gives."""
    return view.transposed(tensor.model_axes) if tensor.model_axes else view
