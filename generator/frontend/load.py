"""Reads an ONNX file and its external data, and says what a file is when it is not ONNX."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

import onnx
from google.protobuf.message import DecodeError

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.limits import MAX_MODEL_BYTES, format_bytes

_LFS_POINTER = b"version https://git-lfs"
_CHECKPOINT = "a PyTorch checkpoint or another {}. Export the model with torch.onnx.export"
_WEB_PAGE = "a web page. Download the raw file, not the page that shows it"
# Offset, signature, and what such a file is.
_OTHER_FORMATS = (
    (0, _LFS_POINTER, "a Git LFS pointer. Fetch the model with `git lfs pull`"),
    (0, b"PK\x03\x04", _CHECKPOINT.format("zip archive")),
    *((0, bytes([0x80, protocol]), _CHECKPOINT.format("pickle")) for protocol in range(2, 6)),
    (0, b"\x1f\x8b", "a gzip archive. Unpack it first"),
    (0, b"\x89HDF", "a Keras (HDF5) model. Convert it with tf2onnx"),
    (4, b"TFL3", "a TFLite model, which cannot be used here"),
    (4, b"ORTM", "in ONNX Runtime's own format. Use the .onnx file that it was made from"),
    (8, b'{"', "a safetensors file, which holds weights but no graph. Export the model to ONNX"),
    (0, b'{"', "JSON, such as a server's error message. Download the model again"),
    (0, b"<!doctype", _WEB_PAGE),
    (0, b"<html", _WEB_PAGE),
)


def load_model(path: Path) -> onnx.ModelProto:
    """The model at `path`, with any external data read into it."""
    content = read_model_file(path)
    model, size = _parse(path, content), len(content)
    try:
        for tensor in _stored_tensors(model):
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                size += _read_external(path, tensor, size)
    except OSError as error:
        raise ModelError(f"cannot read {error.filename or path}: {error.strerror}") from error
    return model


def read_model_file(path: Path) -> bytes:
    try:
        _check_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    if not content:
        raise ModelError(f"{path} is empty. Export or download the model again.")
    return content


def external_data_names(path: Path) -> tuple[str, ...]:
    """The files that hold the weights of a model that `load_model` accepts."""
    tensors = _stored_tensors(_parse(path, path.read_bytes()))
    external = (t for t in tensors if t.data_location == onnx.TensorProto.EXTERNAL)
    return tuple(
        sorted({e.value for t in external for e in t.external_data if e.key == "location"})
    )


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelError(
            f"{path} with its weights is over the limit of {format_bytes(MAX_MODEL_BYTES)}. "
            "Export a smaller model, or its parts one by one."
        )


def _parse(path: Path, content: bytes) -> onnx.ModelProto:
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(content)
        # The opsets follow the graph, so a file that is cut between fields lacks them.
        if model.HasField("graph") and model.opset_import:
            return model
    except DecodeError:
        pass
    refuse_other_formats(path, content, "an ONNX model")


def refuse_other_formats(path: Path, content: bytes, expected: str) -> NoReturn:
    head = content[:256].lstrip(b"\r\n").lower()
    for offset, signature, what in _OTHER_FORMATS:
        if head.startswith(signature.lower(), offset):
            raise ModelError(f"{path} is not {expected}: it is {what}.")
    raise ModelError(
        f"{path} is truncated or damaged, or is not {expected}. Export or download it again."
    )


def _stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    yield from _in_graph(model.graph)
    for function in model.functions:
        yield from _in_nodes(function.node)


def _in_graph(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _in_graph(attribute.g)


def _external_file(path: Path, location: str) -> Path:
    # A download cache links the model and its data into one store, which is then its folder too.
    folders = (path.parent.resolve(), path.resolve().parent)
    try:
        file = (path.parent / location).resolve()
    except (ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"{path} names no usable file for its weights: {location!r}") from error
    if not any(file.is_relative_to(folder) for folder in folders):
        raise ModelError(
            f"{path} asks for external data outside its own folder, at {location!r}. "
            "Save the model again with its data beside it."
        )
    if not file.is_file():
        raise ModelError(
            f"{path} keeps its weights in {location!r}, which is missing. "
            "Copy that file into the model's folder, under that name."
        )
    return file


def _read_external(path: Path, tensor: onnx.TensorProto, size_so_far: int) -> int:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    file = _external_file(path, entries.get("location", ""))
    available = file.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", available - offset))
    except ValueError:
        offset = length = -1
    with file.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ModelError(f"{file} is a Git LFS pointer. Fetch the weights with `git lfs pull`.")
        if min(offset, length) < 0 or offset + length > available:
            raise ModelError(
                f"{file} is truncated or belongs to another model: its {available:,} bytes do not "
                f"hold {tensor.name!r}. Export or download both files again."
            )
        _check_size(path, size_so_far + length)
        stream.seek(offset)
        tensor.raw_data = stream.read(length)
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return length
