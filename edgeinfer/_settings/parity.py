"""The `[models.NAME.parity]` table of edgeinfer.toml."""

from pydantic import Field

from edgeinfer._settings.fields import Section, SettingsPath


class ParitySettings(Section):
    # As for --input: "[NAME=]FILE", relative to edgeinfer.toml.
    inputs: tuple[str, ...] = ()
    # In place of the defaults in `Limits`, which says what each is for.
    tolerance: float | None = Field(default=None, ge=0, lt=1)
    min_snr_db: float | None = Field(default=None, gt=0, le=150)
    max_steps: int | None = Field(default=None, ge=0, lt=255)
    # For accuracy loss: a folder of samples, and the original of a quantised source.
    data: SettingsPath | None = None
    float_model: SettingsPath | None = None
