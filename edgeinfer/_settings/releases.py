"""The [applications.NAME] tables of edgeinfer.toml, and the keys that devices share with them."""

from typing import Self

from pydantic import Field, model_validator

from edgeinfer._settings.fields import Section, SettingsPath, Text


class ReleaseSettings(Section):
    """What goes with a release, how it is started, and how its health is judged."""

    files: tuple[SettingsPath, ...] = ()
    restart: Text | None = None
    service: Text | None = None
    health_check: Text | None = None
    health_timeout: float = Field(default=30, gt=0, le=3600)
    health_stable: float = Field(default=5, ge=0, le=3600)
    keep_releases: int = Field(default=3, ge=2)

    @model_validator(mode="after")
    def _one_way_to_start(self) -> Self:
        if self.restart and self.service:
            raise ValueError("give restart or service, not both: systemd restarts a service")
        return self


class LoneModelSettings(ReleaseSettings):
    """For a model that is released by itself. Within an application, only its limit counts."""

    max_latency_ms: float | None = Field(default=None, gt=0)


class TargetFiles(Section):
    files: tuple[SettingsPath, ...]


class ApplicationSettings(ReleaseSettings):
    models: tuple[str, ...] = Field(min_length=1)
    # In place of `files`, for one target.
    targets: dict[str, TargetFiles] = Field(default_factory=dict)
