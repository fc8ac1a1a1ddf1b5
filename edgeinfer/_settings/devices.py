"""The [devices.NAME] tables of edgeinfer.toml."""

import shlex
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from edgeinfer._settings.fields import SettingsPath, Text
from edgeinfer._settings.releases import LoneModelSettings
from edgeinfer.deploy.ssh.address import parse_address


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


class DeviceSettings(LoneModelSettings):
    # None stands for the device's name.
    target: Text | None = None
    host: Annotated[str, AfterValidator(_address)]
    applications: tuple[str, ...] = ()
    # None stands for every model, or for none if there are applications.
    models: tuple[str, ...] | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    identity_file: SettingsPath | None = None
    known_hosts: SettingsPath | None = None
    ssh_config: SettingsPath | None = None
    transport: Literal["fabric", "openssh"] = "fabric"
    timeout: float = Field(default=30, gt=0, le=3600)
    directory: Annotated[Text, AfterValidator(_directory)] = "~/edgeinfer"
    emulator: Annotated[Text, AfterValidator(_command_line)] | None = None
    per_model: dict[str, LoneModelSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_port(self) -> Self:
        in_host = parse_address(self.host).port
        if self.port and in_host and self.port != in_host:
            raise ValueError(f"host names port {in_host}, but port is {self.port}")
        return self

    def release_of(self, model: str) -> LoneModelSettings:
        """The device's own release settings, overridden by those of one model."""
        own = self.per_model.get(model, LoneModelSettings())
        displaced = {"restart": None, "service": None} if own.restart or own.service else {}
        stated = {key: getattr(own, key) for key in own.model_fields_set}
        return self.model_copy(update=displaced | stated)

    def lone_models(self, every_model: Iterable[str]) -> list[str]:
        """Those that the device gets by themselves, and not as part of an application."""
        default = () if self.applications else every_model
        return list(dict.fromkeys(default if self.models is None else self.models))
