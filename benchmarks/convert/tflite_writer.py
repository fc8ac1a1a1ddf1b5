"""Builds a TFLite file tensor by tensor, with the schema that comes with LiteRT."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

schema = importlib.import_module("ai_edge_litert.schema_py_generated")
# Scales, and the zero point.
Encoding = tuple[tuple[float, ...], int]


class Writer:
    def __init__(self) -> None:
        self.graph = _table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model = _table(
            "Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[_table("Buffer")]
        )
        self._codes: list[str] = []

    def tensor(
        self, shape: tuple[int, ...], encoding: Encoding | None, dtype: str = "", axis: int = 0
    ) -> int:
        kind = getattr(schema.TensorType, (dtype or ("int8" if encoding else "float32")).upper())
        index = len(self.graph.tensors)
        tensor = _table("Tensor", shape=list(shape), type=kind, name=f"t{index}")
        if encoding:
            scales, zero = encoding
            tensor.quantization = _table(
                "QuantizationParameters",
                scale=list(scales),
                zeroPoint=[zero] * len(scales),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return index

    def constant(self, data: NDArray[Any], encoding: Encoding | None = None, axis: int = 0) -> int:
        index = self.tensor(data.shape, encoding, data.dtype.name, axis)
        self.graph.tensors[index].buffer = _add_buffer(self.model, data.tobytes())
        return index

    def integers(self, values: Any) -> int:
        return self.constant(np.array(values, np.int32))

    def operator(
        self, code: str, inputs: list[int], output: int, options: str = "", **fields: Any
    ) -> None:
        if code not in self._codes:
            self._codes.append(code)
            number = getattr(schema.BuiltinOperator, code)
            self.model.operatorCodes.append(
                _table(
                    "OperatorCode",
                    builtinCode=number,
                    deprecatedBuiltinCode=min(number, 127),
                    version=1,
                )
            )
        made = _table(
            "Operator", opcodeIndex=self._codes.index(code), inputs=inputs, outputs=[output]
        )
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = _table(f"{options}Options", **fields)
        self.graph.operators.append(made)


def save(model: Any, path: Path, *, allow_half: bool) -> None:
    if allow_half:  # This is what lets XNNPACK compute in halves.
        buffer = _add_buffer(model, b"fp16accfp16")
        entry = _table("Metadata", name="reduced_precision_support", buffer=buffer)
        model.metadata = [entry, *(model.metadata or [])]
    builder = importlib.import_module("flatbuffers").Builder(1 << 20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())


def _add_buffer(model: Any, data: bytes) -> int:
    model.buffers.append(_table("Buffer", data=np.frombuffer(data, np.uint8)))
    return len(model.buffers) - 1


def _table(kind: str, **fields: Any) -> Any:
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table
