"""Writes weights.bin. docs/formats.md describes it, and runtime/weights_file.cpp reads it."""

import struct
from pathlib import Path

import numpy as np
import xxhash

from edgeinfer.core.files import replacing
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import Program

FORMAT_VERSION = 1

_HEADER = struct.Struct("<8sII32sQQ")
_MAGIC = b"EIWEIGHT"
_BYTE_ORDER = 0x01020304


def aligned(size: int, program: Program) -> int:
    return align(size, program.profile.alignment)


def tensors_start(program: Program) -> int:
    return aligned(_HEADER.size, program)


def file_bytes(program: Program) -> int:
    end = max((weight.buffer.offset + weight.value.nbytes for weight in program.weights), default=0)
    return tensors_start(program) + aligned(end, program)


def write_weights(program: Program, structure_hash: str, path: Path) -> None:
    """Replaces `path` by a new file, so that a program that has the old one mapped keeps it."""
    checksum = xxhash.xxh64()
    with replacing(path) as draft, draft.open("wb") as file:

        def write_at(offset: int, data: bytes | memoryview) -> None:
            for part in (bytes(offset - file.tell()), data):
                checksum.update(part)
                file.write(part)

        file.seek(_HEADER.size)
        start = tensors_start(program)
        for weight in sorted(program.weights, key=lambda weight: weight.buffer.offset):
            if weight.value.size:
                value = np.ascontiguousarray(weight.value, weight.value.dtype.newbyteorder("<"))
                write_at(start + weight.buffer.offset, value.reshape(-1).view(np.uint8).data)
        size = file_bytes(program)
        write_at(size, b"")
        file.seek(0)
        digest = bytes.fromhex(structure_hash)
        file.write(
            _HEADER.pack(_MAGIC, FORMAT_VERSION, _BYTE_ORDER, digest, size, checksum.intdigest())
        )
