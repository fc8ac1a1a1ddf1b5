"""What the readers and writers of edgeinfer's files share."""

import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from edgeinfer.core.errors import UsageError


class Versioned(BaseModel):
    """Read first, since a newer file need not fit the rest of today's schema."""

    format_version: int


def refuse_newer(version: object, newest: int, source: object) -> None:
    if isinstance(version, int) and version > newest:
        raise UsageError(
            f"{source} has format version {version}, and this edgeinfer reads up to {newest}. "
            "Upgrade edgeinfer."
        )


def read_toml(path: Path, newest: int, what: str, way_out: str = "") -> dict[str, Any]:
    """`what` completes "Cannot read ...". Windows' byte-order mark is passed over."""
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {what} {path}: {reason}. {way_out}".rstrip()) from error
    refuse_newer(fields.get("format_version"), newest, path)
    return fields


def toml_value(value: object) -> str:
    # JSON's strings and numbers are TOML's too, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def require_writable(directory: Path, what: str, flag: str) -> None:
    """`directory` need not exist yet."""
    nearest = next(each for each in (directory, *directory.parents) if os.path.lexists(each))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        raise UsageError(
            f"Cannot write {what} to {directory}: {nearest} is not a writable folder. "
            f"Name another folder with {flag}."
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft that then takes `path`'s place. A reader never sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
