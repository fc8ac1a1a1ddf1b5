"""What a TFLite file says of itself: labels, the scaling of its pixels, an exporter's notes."""

import ast
import io
import json
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeinfer.generator.frontend.tflite.load import PARSE_ERRORS
from edgeinfer.generator.frontend.tflite.model import TfliteModel
from edgeinfer.generator.graph import Array

# Of all the appended files together, unpacked.
_MOST_BYTES = 16 << 20
# Ultralytics has used both names, and both JSON and Python's notation.
_EXPORTER_FILES = ("metadata.json", "temp_meta.txt")
_MOST_ITEMS = 64

# From the metadata's own schema, which LiteRT does not ship: the numbers of fields, and enums.
_SUBGRAPHS = 3
_INPUTS, _OUTPUTS = 2, 3
_PROCESS_UNITS, _ASSOCIATED_FILES = 4, 6
_UNIT_TYPE, _UNIT_OPTIONS, _NORMALISATION = 0, 1, 1
_MEAN, _STD = 0, 1
_FILE_NAME, _FILE_TYPE, _LABEL_TYPES = 0, 2, (2, 3)


@dataclass(frozen=True)
class Metadata:
    """What is missing or unreadable is empty."""

    # The zip archive that is appended to the model.
    files: dict[str, bytes] = field(default_factory=dict)
    # Ultralytics' record, with keys such as task, imgsz and names. In JSON, all keys are text.
    properties: dict[str, Any] = field(default_factory=dict)
    # From the label file of the first output that has one.
    labels: tuple[str, ...] = ()
    # The first input's real value is (pixel - mean) / std, for pixels from 0 to 255.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    # A label file that is named but not appended, as when a download stops just short.
    missing_file: str | None = None


def read_metadata(model: TfliteModel) -> Metadata:
    files, described = _appended_files(model.content), {}
    if (record := model.records.get("TFLITE_METADATA")) is not None:
        with suppress(*PARSE_ERRORS):
            described = _described(record.tobytes(), files)
    return Metadata(files, _properties(files), **described)


def _appended_files(content: bytes) -> dict[str, bytes]:
    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, *PARSE_ERRORS)
    with suppress(*damage), zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        usual = {entry.compress_type for entry in entries} <= {
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        }
        if usual and sum(entry.file_size for entry in entries) <= _MOST_BYTES:
            return {each.filename: archive.open(each).read(each.file_size) for each in entries}
    return {}


def _properties(files: dict[str, bytes]) -> dict[str, Any]:
    for text in (files[name].decode(errors="replace") for name in _EXPORTER_FILES if name in files):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return dict(parse(text))
    return {}


def _described(record: bytes, files: dict[str, bytes]) -> dict[str, Any]:
    from flatbuffers.table import Table

    def place(table: Any, number: int) -> int:
        return int(table.Offset(4 + 2 * number))

    def tables(table: Any, number: int) -> list[Any]:
        at = place(table, number)
        count = min(table.VectorLen(at), _MOST_ITEMS) if at else 0
        return [Table(record, table.Indirect(table.Vector(at) + 4 * i)) for i in range(count)]

    def byte(table: Any, number: int) -> int:
        return int(record[table.Pos + at]) if (at := place(table, number)) else 0

    def vector(table: Any, number: int, dtype: str) -> Array:
        at = place(table, number)
        return np.frombuffer(
            record, dtype, *((table.VectorLen(at), table.Vector(at)) if at else (0,))
        )

    found: dict[str, Any] = {}
    graph = tables(Table(record, int.from_bytes(record[:4], "little")), _SUBGRAPHS)[0]
    for unit in (u for each in tables(graph, _INPUTS)[:1] for u in tables(each, _PROCESS_UNITS)):
        if byte(unit, _UNIT_TYPE) == _NORMALISATION:
            options = Table(record, unit.Indirect(unit.Pos + place(unit, _UNIT_OPTIONS)))
            found["mean"] = tuple(vector(options, _MEAN, "<f4").tolist())
            found["std"] = tuple(vector(options, _STD, "<f4").tolist())
    for file in (f for each in tables(graph, _OUTPUTS) for f in tables(each, _ASSOCIATED_FILES)):
        name = vector(file, _FILE_NAME, "u1").tobytes().decode(errors="replace")
        if byte(file, _FILE_TYPE) not in _LABEL_TYPES:
            continue
        if name not in files:
            found["missing_file"] = name
        # Ultralytics lists its own record as a label file.
        elif name not in _EXPORTER_FILES:
            lines = files[name].decode("utf-8-sig", errors="replace").rstrip().split("\n")
            return found | {"labels": tuple(line.strip() for line in lines)}
    return found
