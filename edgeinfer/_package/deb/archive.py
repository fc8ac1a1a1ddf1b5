"""Writes the container that deb(5) describes. The same files always give the same bytes."""

import gzip
import hashlib
import io
import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

# Of every member. Not 0, at which tar complains.
_DATE = 946684800


@dataclass(frozen=True)
class Member:
    content: Path | str
    is_executable: bool = False
    # Members with the same key are hard links, as the weights in a Python package are.
    key: str | None = None

    def open(self) -> BinaryIO:
        content = self.content
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content.encode())

    def size(self) -> int:
        with self.open() as stream:
            return stream.seek(0, os.SEEK_END)

    def md5(self) -> str:
        digest = hashlib.md5(usedforsecurity=False)
        with self.open() as stream:
            while block := stream.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()


def write_deb(path: Path, control: Mapping[str, Member], data: Mapping[str, Member]) -> None:
    """Both are by relative path. The list that `dpkg --verify` reads is added here."""
    sums = "".join(f"{data[name].md5()}  {name}\n" for name in sorted(data))
    archives = {"control.tar.gz": {**control, "md5sums": Member(sums)}, "data.tar.gz": data}
    with path.open("wb") as file:
        file.write(b"!<arch>\n" + _ar_header("debian-binary", 4) + b"2.0\n")
        for name, members in archives.items():
            header_at = file.tell()
            start = header_at + file.write(_ar_header(name, 0))
            _write_tar(file, members)
            size = file.tell() - start
            file.write(b"\n" * (size % 2))
            file.seek(header_at)
            file.write(_ar_header(name, size))
            file.seek(0, os.SEEK_END)


def _ar_header(name: str, size: int) -> bytes:
    return f"{name:16}{_DATE:<12}{0:<6}{0:<6}{'100644':8}{size:<10}`\n".encode()


def _write_tar(file: BinaryIO, members: Mapping[str, Member]) -> None:
    written: dict[str, str] = {}
    folders = {str(folder) for name in members for folder in PurePosixPath(name).parents}
    with (
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed,
        # dpkg does not read the PAX format, which is Python's default.
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
    ):
        for name in sorted([*folders, *members], key=lambda name: PurePosixPath(name).parts):
            info = tarfile.TarInfo(name if name == "." else f"./{name}")
            info.mtime, info.uname, info.gname = _DATE, "root", "root"
            if member := members.get(name):
                info.size, info.mode = member.size(), 0o755 if member.is_executable else 0o644
                if member.key and written.setdefault(member.key, info.name) != info.name:
                    info.type, info.linkname, info.size = tarfile.LNKTYPE, written[member.key], 0
                with member.open() as stream:
                    tar.addfile(info, stream)
            else:
                info.type, info.mode = tarfile.DIRTYPE, 0o755
                tar.addfile(info)
