"""The record of the layers that a search kept in float, by which later builds repeat it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, StrictStr, ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import read_toml, replacing, toml_value
from edgeinfer.core.validation import describe_problems

_FORMAT_VERSION = 1
_WAY_OUT = "Correct it, or delete it and build again."
_HEADER = """\
# Written by a build with min_output_snr_db, and used by every later one with that limit.
# Delete the file to search again.
"""


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    keep_float: tuple[StrictStr, ...]


def read_float_layers(path: Path | None) -> tuple[str, ...] | None:
    if path is None or not path.exists():
        return None
    try:
        fields = read_toml(path, _FORMAT_VERSION, "the float layers in", _WAY_OUT)
        return _Record.model_validate(fields).keep_float
    except ValidationError as error:
        problems = describe_problems(error, _Record)
        raise UsageError(f"{path} is not valid:\n{problems}\n{_WAY_OUT}") from error


def write_float_layers(nodes: Sequence[str], path: Path) -> None:
    names = "".join(f"  {toml_value(name)},\n" for name in nodes)
    text = f"{_HEADER}format_version = {_FORMAT_VERSION}\nkeep_float = [\n{names}]\n"
    try:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write the float layers to {path}: {error.strerror}.") from error
