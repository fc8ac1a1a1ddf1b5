"""The tuning file: for the layers that it names, the choice to use in place of the planner's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, StrictInt, StrictStr, ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import read_toml, replacing, toml_value
from edgeinfer.core.validation import describe_problems
from edgeinfer.generator.options import Choice

FORMAT_VERSION = 1
_WAY_OUT = "Correct it, or delete it and tune again."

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
    fields = read_toml(path, FORMAT_VERSION, "the tuning file", _WAY_OUT)
    try:
        return Tuning.model_validate(fields)
    except ValidationError as error:
        problems = describe_problems(error, Tuning)
        raise UsageError(f"The tuning file {path} is not valid:\n{problems}\n{_WAY_OUT}") from error


def write_tuning(tuning: Tuning, path: Path) -> None:
    facts = tuning.model_dump(exclude={"layers"})
    lines = [f"{name} = {toml_value(value)}" for name, value in facts.items()] + ["", "[layers]"]
    for key, choice in tuning.layers.items():
        fields = ", ".join(f"{name} = {toml_value(value)}" for name, value in choice.items())
        lines.append(f"{toml_value(key)} = {{ {fields} }}")
    with replacing(path) as draft:
        draft.write_text(_HEADER + "\n".join(lines) + "\n", encoding="utf-8")
