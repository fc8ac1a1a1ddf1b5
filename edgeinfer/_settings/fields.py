"""What the tables of edgeinfer.toml are made of."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    """One table. An unknown key is an error, since it is most likely a misspelt one."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def absolute(path: str | os.PathLike[str], root: Path = Path()) -> Path:
    """Links are kept: a model's external data, or a compiler's role, goes by the name used."""
    return Path(os.path.normpath(root.absolute() / Path(path).expanduser()))


def root_of(info: ValidationInfo) -> Path:
    """The settings file's folder; for flags and arguments, the working directory."""
    return Path((info.context or {}).get("root", ""))


def _from_root(path: Path, info: ValidationInfo) -> Path:
    try:
        return absolute(path, root_of(info))
    except RuntimeError:
        raise ValueError(f"cannot tell which home folder {path.parts[0]} stands for") from None


SettingsPath = Annotated[Path, AfterValidator(_from_root)]


def _not_blank(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must not be blank or contain a NUL character")
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
