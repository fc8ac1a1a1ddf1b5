"""Finds and reads edgeinfer.toml."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, PrivateAttr, ValidationError

from edgeinfer._settings.build_options import BuildOptions
from edgeinfer._settings.devices import DeviceSettings
from edgeinfer._settings.fields import Section, absolute
from edgeinfer._settings.parity import ParitySettings
from edgeinfer._settings.releases import ApplicationSettings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import read_toml
from edgeinfer.core.suggestions import suggest
from edgeinfer.core.validation import describe_problems

FILE_NAME = "edgeinfer.toml"
FORMAT_VERSION = 1


class ModelSettings(BuildOptions):
    # A built-in model's name, or an ONNX file.
    source: str = Field(min_length=1)
    parity: ParitySettings = ParitySettings()
    # Options for one target alone, such as its compiler.
    targets: dict[str, BuildOptions] = Field(default_factory=dict)


class Settings(Section):
    format_version: Literal[1] = 1
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    applications: dict[str, ApplicationSettings] = Field(default_factory=dict)
    devices: dict[str, DeviceSettings] = Field(default_factory=dict)
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    _path: Path | None = PrivateAttr(default=None)
    _root: Path = PrivateAttr(default_factory=Path.cwd)

    @property
    def path(self) -> Path | None:
        """None when there is no settings file."""
        return self._path

    @property
    def root(self) -> Path:
        """Where relative paths start, and where build/ and reports/ go."""
        return self._root

    def model_names(self, name: str | None) -> list[str]:
        """What MODEL stands for on a command line: left out, every model in the settings."""
        if name is not None:
            return [name]
        if not self.models:
            raise UsageError(
                f"No model was named, and {self._lacks('[models.NAME]')}. Name an .onnx file or "
                "a built-in model such as resnet50, or see `edgeinfer init`."
            )
        return list(self.models)

    def parity_of(self, model: str) -> ParitySettings:
        return self.models[model].parity if model in self.models else ParitySettings()

    def device_names(self, names: Iterable[str]) -> list[str]:
        """The devices that these devices and groups stand for, each once."""
        found: list[str] = []
        for name in names:
            if name not in self.devices and name not in self.groups:
                hint = (
                    suggest(name, [*self.devices, *self.groups], "Devices and groups")
                    if self.devices
                    else f"A device needs a table in the settings, and "
                    f"{self._lacks('[devices.NAME]')}; see `edgeinfer init`."
                )
                raise UsageError(f"Unknown device {name!r}. {hint}")
            found += self.groups.get(name, [name])
        return list(dict.fromkeys(found))

    def target_of(self, device: str) -> str:
        return self.target(self.devices[device].target or device)

    def target(self, written: str) -> str:
        """A target as the settings give it, made to mean the same in any working directory."""
        is_path = written.endswith(".toml") or "/" in written
        return str(absolute(written, self.root)) if is_path else written

    def _lacks(self, table: str) -> str:
        if self.path is None:
            return f"there is no {FILE_NAME} in {self.root} or above it"
        return f"{self.path} has no {table} table"


def find_settings(start: Path | None = None) -> Settings:
    """The nearest edgeinfer.toml in or above `start`; without one, empty settings rooted there."""
    start = absolute(start or Path())
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return read_settings(folder / FILE_NAME)
    settings = Settings()
    settings._root = start
    return settings


def read_settings(path: Path) -> Settings:
    path = absolute(path)
    fields = read_toml(path, FORMAT_VERSION, "the settings")
    try:
        settings = Settings.model_validate(fields, context={"root": path.parent})
    except ValidationError as error:
        raise UsageError(f"{path} is not valid:\n{describe_problems(error, Settings)}") from error
    if problems := _broken_references(settings):
        raise UsageError("\n  ".join([f"{path} is not valid:", *problems]))
    settings._path, settings._root = path, path.parent
    return settings


def _broken_references(settings: Settings) -> list[str]:
    problems: list[str] = []

    def require_known(key: str, names: Iterable[str], kind: str, known: Collection[str]) -> None:
        problems.extend(
            f"{key}: unknown {kind} {name!r}. " + suggest(name, known, f"{kind.capitalize()}s")
            for name in names
            if name not in known
        )

    for name, application in settings.applications.items():
        require_known(f"applications.{name}.models", application.models, "model", settings.models)
    for name, device in settings.devices.items():
        require_known(f"devices.{name}.models", device.models or (), "model", settings.models)
        key = f"devices.{name}.applications"
        require_known(key, device.applications, "application", settings.applications)
        problems += [
            f"{key}: {shared!r} is among its models too, and both would have the same folder"
            for shared in device.applications
            if shared in (device.models or ())
        ]
    for name, members in settings.groups.items():
        if name in settings.devices:
            problems.append(f"groups.{name}: a device has this name too; rename one of them")
        if not members:
            problems.append(f"groups.{name}: name at least one device")
        require_known(f"groups.{name}", members, "device", settings.devices)
    return problems
