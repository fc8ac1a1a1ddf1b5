"""Parses a TFLite file. Nothing in a FlatBuffer is to be trusted, its counts least of all."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.load import read_model_file, refuse_other_formats
from edgeinfer.generator.frontend.tflite.litert import enum_name, schema
from edgeinfer.generator.frontend.tflite.model import FileOperator, FileTensor, TfliteModel
from edgeinfer.generator.frontend.translator import check_node_count
from edgeinfer.generator.graph import Array
from edgeinfer.generator.limits import MAX_NODES, MAX_RANK

IDENTIFIER = b"TFL3"
VERSION = 3
# What the FlatBuffers library and NumPy raise on offsets that lead nowhere.
PARSE_ERRORS = (struct.error, IndexError, TypeError, ValueError, OverflowError)

# A result, weights, a bias and a shape for each operator.
_MOST_TENSORS = 4 * MAX_NODES


class _Damage(ValueError):
    """What is wrong, in words that a user can read."""


def is_tflite(path: Path) -> bool:
    """By its content, or by its name if it is too damaged to tell."""
    try:
        with path.open("rb") as stream:
            head = stream.read(8)
    except OSError:
        head = b""
    return head[4:] == IDENTIFIER or path.suffix.lower() == ".tflite"


def load_tflite(path: Path) -> TfliteModel:
    content = read_model_file(path)
    if content[4:8] != IDENTIFIER:
        refuse_other_formats(path, content, "a TFLite model")
    try:
        return _Parser(content).model()
    except PARSE_ERRORS as error:
        detail = f": {error}" if isinstance(error, _Damage) else ""
        raise ModelError(
            f"{path} is truncated or damaged{detail}. Convert or download it again."
        ) from error


class _Parser:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._schema = schema()
        self._root = self._schema.Model.GetRootAs(content)
        # Tables may share a name or a list, by which a small file could describe a vast one.
        self._items_left = len(content) + _MOST_TENSORS

    def model(self) -> TfliteModel:
        root = self._root
        if root.Version() != VERSION:
            raise _Damage(f"its schema has version {root.Version()}, not {VERSION}")
        if not root.SubgraphsLength():
            raise _Damage("it has no graph")
        graph = root.Subgraphs(0)
        check_node_count(graph.OperatorsLength())
        counts = (graph.TensorsLength(), graph.InputsLength(), graph.OutputsLength())
        if max(*counts, root.MetadataLength()) > _MOST_TENSORS:
            raise ModelError(
                f"the model lists more than {_MOST_TENSORS:,} tensors, which is the limit. "
                "Convert it in parts."
            )
        tables = [self._tensor(graph.Tensors(index)) for index in range(graph.TensorsLength())]
        inputs = self._indices(map(graph.Inputs, range(graph.InputsLength())), len(tables))
        outputs = self._indices(map(graph.Outputs, range(graph.OutputsLength())), len(tables))
        names = _distinct_names(tables, [*inputs, *outputs])
        tensors = [
            FileTensor(name, table, self._buffer(table.buffer))
            for name, table in zip(names, tables, strict=True)
        ]
        operators: dict[str, FileOperator] = {}
        for index in range(graph.OperatorsLength()):
            operator = self._operator(graph.Operators(index), index, tensors)
            if operators.setdefault(operator.name, operator) is not operator:
                raise _Damage(f"two operators write {operator.name!r}")
        return TfliteModel(
            content=self._content,
            tensors=dict(zip(names, tensors, strict=True)),
            operators=operators,
            inputs=tuple(dict.fromkeys(names[index] for index in inputs)),
            outputs=tuple(dict.fromkeys(names[index] for index in outputs)),
            records=self._records(),
        )

    def _spend(self, items: int) -> None:
        self._items_left -= items
        if self._items_left < 0:
            raise _Damage("its names and lists are longer than the file")

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _indices(self, values: Iterable[int], count: int, least: int = 0) -> list[int]:
        indices = list(map(int, values))
        if stray := [index for index in indices if not least <= index < count]:
            raise _Damage(f"it refers to tensor {stray[0]}, and has {count}")
        return indices

    def _tensor(self, view: Any) -> Any:
        sparsity = view.Sparsity()
        axes = (view.ShapeLength(), view.ShapeSignatureLength(), view.VariantTensorsLength())
        if max(*axes, sparsity.DimMetadataLength() if sparsity else 0) > MAX_RANK:
            raise _Damage(f"a tensor has more than {MAX_RANK} axes, which is the limit")
        table = self._schema.TensorT.InitFromObj(view)
        table.name = self._text(table.name)
        return table

    def _buffer(self, index: int) -> Array | None:
        if index == 0:
            return None
        if index >= self._root.BuffersLength():
            raise _Damage(f"it refers to buffer {index}, and has {self._root.BuffersLength()}")
        buffer = self._root.Buffers(index)
        # Newer converters put the weights after the FlatBuffer.
        if buffer.Offset() > 1:
            return np.frombuffer(self._content, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def _operator(self, view: Any, index: int, tensors: list[FileTensor]) -> FileOperator:
        # An index takes four bytes of the file.
        self._spend(4 * (view.InputsLength() + view.OutputsLength()))
        table = self._schema.OperatorT.InitFromObj(view)
        if table.opcodeIndex >= self._root.OperatorCodesLength():
            raise _Damage(f"operator {index} is of no listed kind")
        code = self._schema.OperatorCodeT.InitFromObj(self._root.OperatorCodes(table.opcodeIndex))
        # Older files have only the deprecated field, and newer ones outgrew it.
        kind = enum_name("BuiltinOperator", max(code.builtinCode, code.deprecatedBuiltinCode))
        if kind == "CUSTOM":
            kind = self._text(code.customCode) or kind
        read = self._indices(() if table.inputs is None else table.inputs, len(tensors), -1)
        written = self._indices(() if table.outputs is None else table.outputs, len(tensors))
        return FileOperator(
            name=tensors[written[0]].name if written else f"operator {index}",
            type=kind,
            inputs=tuple(None if each < 0 else tensors[each] for each in read),
            outputs=tuple(tensors[each] for each in written),
            table=table,
            code=code,
        )

    def _records(self) -> dict[str, Array]:
        entries = map(self._root.Metadata, range(self._root.MetadataLength()))
        buffers = {self._text(entry.Name()): self._buffer(entry.Buffer()) for entry in entries}
        return {name: data for name, data in buffers.items() if data is not None}


def _distinct_names(tables: list[Any], first: list[int]) -> list[str]:
    """Names may be empty or used twice. The tensors in `first` have the first claim."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    for index in dict.fromkeys([*first, *range(len(tables))]):
        name = tables[index].name or f"tensor {index}"
        while name in taken:
            name += f" ({index})"
        taken.add(name)
        names[index] = name
    return [names[index] for index in range(len(tables))]
