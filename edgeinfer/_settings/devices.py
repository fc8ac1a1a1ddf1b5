"""The [devices.NAME] tables of edgeinfer.toml."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edgeinfer._settings.fields import Section, SettingsPath
from edgeinfer.deploy.ssh.address import parse_address


def _not_blank(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must not be blank or contain a NUL character")
    return text


def _address(text: str) -> str:
    parse_address(text)
    return text


def _command_line(text: str) -> str:
    shlex.split(text)
    return text


def _directory(text: str) -> str:
    if text != text.strip() or not text.isprintable():
        raise ValueError("must not hold control characters, or begin or end with a space")
    if text.startswith("~") and text.partition("/")[0] != "~":
        raise ValueError("only the login's own home can be written with ~; give the full path")
    return text


_Text = Annotated[str, AfterValidator(_not_blank)]


class ReleaseSettings(Section):
    """What goes with a release, and what it has to pass."""

    files: tuple[SettingsPath, ...] = ()
    restart: _Text | None = None
    health_check: _Text | None = None
    health_timeout: float = Field(default=30, gt=0, le=3600)
    max_latency_ms: float | None = Field(default=None, gt=0)
    keep_releases: int = Field(default=3, ge=2)


class DeviceSettings(ReleaseSettings):
    # None stands for the device's name.
    target: _Text | None = None
    host: Annotated[str, AfterValidator(_address)]
    # None stands for every model.
    models: tuple[str, ...] | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    identity_file: SettingsPath | None = None
    known_hosts: SettingsPath | None = None
    ssh_config: SettingsPath | None = None
    transport: Literal["fabric", "openssh"] = "fabric"
    timeout: float = Field(default=30, gt=0, le=3600)
    directory: Annotated[_Text, AfterValidator(_directory)] = "~/edgeinfer"
    emulator: Annotated[_Text, AfterValidator(_command_line)] | None = None
    per_model: dict[str, ReleaseSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_port(self) -> Self:
        in_host = parse_address(self.host).port
        if self.port and in_host and self.port != in_host:
            raise ValueError(f"host names port {in_host}, but port is {self.port}")
        return self

    def release_of(self, model: str) -> ReleaseSettings:
        """The device's own release settings, overridden by those of one model."""
        own = self.per_model.get(model, ReleaseSettings())
        return self.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
