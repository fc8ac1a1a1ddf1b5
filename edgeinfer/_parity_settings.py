"""The `[models.NAME.parity]` table of edgeinfer.toml."""

from pydantic import Field

from edgeinfer._setting_types import Section


class ParitySettings(Section):
    # As for --input: "[NAME=]FILE", relative to edgeinfer.toml.
    inputs: tuple[str, ...] = ()
    # In place of 1e-4, the share of the reference's largest magnitude that an error may reach.
    tolerance: float | None = Field(default=None, ge=0, lt=1)
