"""The files that a release is made of."""

import hashlib
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from edgeinfer.core.errors import UsageError

# A release's own names, which an extra file may not take.
RECORD_NAME = "release.json"
MODELS_FOLDER = "models"
_BUNDLE_NAMES = {"bin", "lib", "manifest.json", "weights.bin"}
# Each file adds a line to a script, and Linux passes on at most 128 KiB of that.
MAX_EXTRA_FILES = 250


@dataclass(frozen=True)
class Item:
    """One file. `path` is its place within the release."""

    path: str
    local: Path
    size: int
    sha256: str
    is_executable: bool

    @classmethod
    def of(cls, path: str, local: Path, *, is_executable: bool) -> "Item":
        try:
            with local.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
                return cls(path, local, stream.tell(), digest, is_executable)
        except OSError as error:
            raise UsageError(f"Cannot read {local}: {error.strerror}. Build it again.") from error

    @property
    def object_name(self) -> str:
        """Hard links share one mode, so a program is stored apart from data with its bytes."""
        return self.sha256 + (".x" if self.is_executable else "")


def bundle_items(bundle: Path) -> list[Item]:
    """What runs on the device. Sources, the static library and the reference stay here."""
    found = [*bundle.glob("lib/*.so*"), *filter(Path.is_file, bundle.glob("python/*/*"))]
    shared = sorted(path.relative_to(bundle).as_posix() for path in found)
    return [
        Item.of(path, bundle / path, is_executable=path == "bin/runner")
        for path in ("manifest.json", "bin/runner", *shared, "weights.bin")
    ]


def extra_items(sources: Iterable[Path], *, of_application: bool = False) -> list[Item]:
    """Each file or folder goes to the top of the release, under its own name."""
    found: dict[str, Path] = {}
    taken = {RECORD_NAME, *([MODELS_FOLDER] if of_application else _BUNDLE_NAMES)}
    for source in sources:
        if not source.exists():
            raise UsageError(f"{source} is listed under `files`, but does not exist.")
        if source.name in taken:
            raise UsageError(
                f"{source} cannot go with the release, which already has a {source.name}. "
                "Rename it, or list the files inside it."
            )
        taken.add(source.name)
        for file in source.rglob("*") if source.is_dir() else [source]:
            if file.is_symlink() and file.is_dir():
                raise UsageError(f"{file} is a link to a folder. List that folder under `files`.")
            if not file.is_dir():
                found[file.relative_to(source.parent).as_posix()] = file
            if len(found) > MAX_EXTRA_FILES:
                raise UsageError(
                    f"`files` names more than {MAX_EXTRA_FILES} files. Send an archive, and "
                    "unpack it in the restart command."
                )
    for file in found.values():
        if not file.is_file():
            raise UsageError(f"{file} is not a regular file, so it cannot go with a release.")
    return [
        Item.of(path, file, is_executable=bool(file.stat().st_mode & stat.S_IXUSR))
        for path, file in sorted(found.items())
    ]
