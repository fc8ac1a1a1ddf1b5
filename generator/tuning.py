"""The tuning file: for the layers that it names, the choice to use in place of the planner's."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr, ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.options import Choice

FORMAT_VERSION = 1

_HEADER = """\
# Written by `edgeinfer tune`, and used by every later build of this model for this target.
# Delete a line, or the file, to go back to the planner's own choice.
"""


class Tuning(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    # Where the times came from, for the reader; builds use `layers` alone.
    device: str = ""
    threads: int = 0
    before_ms: float = 0.0
    after_ms: float = 0.0
    # By `Decision.key`.
    layers: dict[str, dict[str, StrictInt | StrictStr]] = {}

    @classmethod
    def of(cls, choices: Mapping[str, Choice]) -> Self:
        return cls(layers={key: dict(choice) for key, choice in choices.items()})


def read_tuning(path: Path) -> Tuning:
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        found = fields.get("format_version")
        if isinstance(found, int) and found > FORMAT_VERSION:
            raise UsageError(f"{path} has format version {found}. Upgrade edgeinfer to read it.")
        return Tuning.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (OSError, ValueError) as error:
        cause = str(error)
    raise UsageError(
        f"Cannot read the tuning file {path} ({cause}). Correct it, or delete it and tune again."
    )


def write_tuning(tuning: Tuning, path: Path) -> None:
    facts = tuning.model_dump(exclude={"layers"})
    lines = [f"{name} = {_toml(value)}" for name, value in facts.items()] + ["", "[layers]"]
    for key, choice in tuning.layers.items():
        fields = ", ".join(f"{name} = {_toml(value)}" for name, value in choice.items())
        lines.append(f"{_toml(key)} = {{ {fields} }}")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(_HEADER + "\n".join(lines) + "\n", encoding="utf-8")
    draft.replace(path)


def _toml(value: object) -> str:
    # JSON's strings and numbers are TOML's too, but for DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
