"""Runs some of a TFLite file's operators, as the file has them, in LiteRT's interpreter."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from edgeinfer.core.errors import ToolError
from edgeinfer.generator.frontend.tflite.litert import load_litert, schema
from edgeinfer.generator.frontend.tflite.load import IDENTIFIER, VERSION
from edgeinfer.generator.frontend.tflite.model import FileOperator, FileTensor, TfliteModel
from edgeinfer.generator.graph import Array

# LiteRT's kernels read weights where they lie in the file.
_ALIGNMENT = 64
_VALID = (2).to_bytes(4, "little")


def run_slice(
    model: TfliteModel,
    operators: Sequence[FileOperator],
    given: Mapping[str, Array],
    wanted: Sequence[str],
    *,
    delegate: bool = False,
) -> dict[str, Array]:
    """Operators read the tensors in `given` from there, even those that one of them writes."""
    part = _Slice(given)
    for operator in operators:
        part.add(operator)
    outputs = [part.written.get(name) or part.read(model.tensors[name]) for name in wanted]
    litert = load_litert("interpreter")
    resolver = "BUILTIN" if delegate else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    try:
        interpreter = litert.Interpreter(
            model_content=part.packed(list(dict.fromkeys([*outputs, *part.unread()]))),
            experimental_op_resolver_type=litert.OpResolverType[resolver],
            num_threads=1,
        )
        interpreter.allocate_tensors()
        for name, index in part.inputs.items():
            interpreter.set_tensor(index, given[name])
        interpreter.invoke()
        values = [interpreter.get_tensor(index) for index in outputs]
    except (RuntimeError, ValueError) as error:
        raise ToolError(
            f"There is no reference to compare with. LiteRT says: {str(error).strip()}\n"
            "If the inputs do not suit the model, give others with --input."
        ) from error
    return dict(zip(wanted, values, strict=True))


class _Slice:
    def __init__(self, given: Mapping[str, Array]) -> None:
        self._given = given
        self._schema = schema()
        # No tensor has index 0, so that an index is true.
        self._tensors: list[Any] = [self._schema.TensorT()]
        self._data: list[Array] = []
        self._operators: list[Any] = []
        self._codes: list[Any] = []
        self._constants: dict[str, int] = {}
        self.inputs: dict[str, int] = {}
        self.written: dict[str, int] = {}

    def add(self, operator: FileOperator) -> None:
        table = copy.copy(operator.table)
        table.inputs = [self.read(tensor) if tensor else -1 for tensor in operator.inputs]
        table.outputs = [self._new(tensor) for tensor in operator.outputs]
        table.opcodeIndex, table.intermediates = len(self._codes), None
        if operator.type == "MaxUnpooling2D":
            # XNNPACK refuses SAME, which pads nothing in the layers that we accept.
            table.customOptions = list(_VALID + operator.custom_options[len(_VALID) :])
        self.written.update(zip((t.name for t in operator.outputs), table.outputs, strict=True))
        self._operators.append(table)
        self._codes.append(operator.code)

    def unread(self) -> list[int]:
        """XNNPACK refuses a result that goes nowhere."""
        read = {index for table in self._operators for index in table.inputs}
        return [index for index in self.written.values() if index not in read]

    def read(self, tensor: FileTensor) -> int:
        name = tensor.name
        if name not in self._given and name in self.written:
            return self.written[name]
        known = self.inputs if name in self._given else self._constants
        if name not in known:
            known[name] = self._new(tensor)
        return known[name]

    def _new(self, tensor: FileTensor) -> int:
        table = copy.copy(tensor.table)
        table.buffer = 0
        if tensor.name in self._given:
            table.shape, table.shapeSignature = list(self._given[tensor.name].shape), None
        elif tensor.data is not None:
            self._data.append(tensor.data)
            table.buffer = len(self._data)
        self._tensors.append(table)
        return len(self._tensors) - 1

    def packed(self, outputs: list[int]) -> bytes:
        import flatbuffers

        graph, model = self._schema.SubGraphT(), self._schema.ModelT()
        graph.tensors, graph.operators = self._tensors, self._operators
        graph.inputs, graph.outputs = list(self.inputs.values()), outputs
        model.version, model.operatorCodes, model.subgraphs = VERSION, self._codes, [graph]
        model.buffers = [self._schema.BufferT(), *map(_AlignedBuffer, self._data)]
        builder = flatbuffers.Builder(sum(data.size + _ALIGNMENT for data in self._data) + 1024)
        builder.Finish(model.Pack(builder), IDENTIFIER)
        return bytes(builder.Output())


class _AlignedBuffer:
    """Stands in for the schema's BufferT, which would leave its bytes at any address."""

    def __init__(self, data: Array) -> None:
        self._data = data

    def Pack(self, builder: Any) -> int:
        builder.Prep(_ALIGNMENT, self._data.size)
        data = builder.CreateByteVector(self._data.tobytes())
        schema().BufferStart(builder)
        schema().BufferAddData(builder, data)
        return int(schema().BufferEnd(builder))
