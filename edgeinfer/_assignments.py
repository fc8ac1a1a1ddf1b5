"""What each device is meant to run: applications, and models that are released by themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeinfer._settings import Settings
from edgeinfer._settings.releases import ApplicationSettings, LoneModelSettings, ReleaseSettings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.profiles.loader import load_profile

# An application takes these from the device, where it does not set them.
_INHERITED = {"health_timeout", "health_stable", "keep_releases"}
_FOR_LONE_MODELS = ("files", "restart", "service", "health_check")


@dataclass(frozen=True)
class Assignment:
    """One thing that a device has releases of."""

    name: str
    models: tuple[str, ...]
    release: ReleaseSettings

    @property
    def is_application(self) -> bool:
        return isinstance(self.release, ApplicationSettings)

    @property
    def hooks(self) -> Hooks:
        release = self.release
        # A lone model's restart may well leave behind a job that is meant to end.
        is_watched = self.is_application or "health_stable" in release.model_fields_set
        has_check = release.health_check or release.service or (release.restart and is_watched)
        return Hooks(
            restart=release.restart,
            service=release.service,
            health_check=release.health_check,
            timeout=release.health_timeout,
            stable=release.health_stable if has_check else 0,
        )

    def files_for(self, target: str, settings: Settings) -> tuple[Path, ...]:
        """`target` is a profile's name."""
        files = self.release.files
        by_target = self.release.targets if isinstance(self.release, ApplicationSettings) else {}
        for written, own in by_target.items():
            try:
                if load_profile(settings.target(written)).name == target:
                    files = own.files
            except UsageError as error:
                where = f"{settings.path}, applications.{self.name}.targets"
                raise UsageError(f"{where}: {error}") from error
        return files


def models_of(device: str, settings: Settings) -> list[str]:
    """The models that a device is meant to have, those of its applications included."""
    models = (model for each in _assigned(device, None, settings) for model in each.models)
    return list(dict.fromkeys(models))


def assignments_by_device(
    names: Sequence[str], wanted: str | None, settings: Settings, progress: Progress
) -> dict[str, list[Assignment]]:
    """Leaves out the devices that are not meant to have `wanted`, a model or an application."""
    for name in filter(settings.devices.__contains__, names):
        # A misspelt name would otherwise switch a health check off without a word.
        for key in settings.devices[name].per_model.keys() - {wanted, *settings.models}:
            hint = suggest(key, settings.models, "Models")
            raise UsageError(f"devices.{name}.per_model: unknown model {key!r}. {hint}")
    found = {name: _assigned(name, wanted, settings) for name in names}
    if left_out := ", ".join(name for name, each in found.items() if not each):
        key = "applications" if wanted in settings.applications else "models"
        reason = f"The `{key}` setting of {left_out} does not list {wanted or 'any model'}"
        if not any(found.values()):
            raise UsageError(f"{reason}. Add it there.")
        progress.note(f"{reason}: left out.")
    for name in dict.fromkeys(each.name for assigned in found.values() for each in assigned):
        if wanted not in (None, name):
            progress.note(f"{wanted} is part of the application {name}, which is taken whole.")
    return {name: assigned for name, assigned in found.items() if assigned}


def warn_of_doubtful_settings(names: Sequence[str], settings: Settings, progress: Progress) -> None:
    sharing: dict[tuple[str, ...], list[str]] = {}
    for name in filter(settings.devices.__contains__, names):
        table = settings.devices[name]
        lone = table.lone_models(settings.models)
        by_command: dict[str | None, list[str]] = {}
        for model in lone:
            release = table.release_of(model)
            by_command.setdefault(release.restart or release.service, []).append(model)
        for command, models in by_command.items():
            if command and len(models) > 1:
                sharing.setdefault(tuple(models), []).append(name)
        unused = [
            key
            for key in _FOR_LONE_MODELS
            if table.applications and not lone and getattr(table, key)
        ]
        for model, own in table.per_model.items():
            if table.applications and model not in lone:
                unused += [
                    f"per_model.{model}.{key}" for key in _FOR_LONE_MODELS if getattr(own, key)
                ]
        if unused:
            progress.warn(
                f"devices.{name}: {', '.join(unused)} would apply only to models that are released "
                "by themselves. An application has these keys in its own table."
            )
    for shared, devices in sharing.items():
        progress.warn(
            f"On {', '.join(devices)}, the separate models {', '.join(shared)} have one restart "
            "command. Each is switched and undone alone, so the program may be left with some new "
            "models and some old. Release them together: list them under [applications.NAME] "
            '(see "Applications" in docs/releases.md).'
        )


def _assigned(device: str, wanted: str | None, settings: Settings) -> list[Assignment]:
    table = settings.devices.get(device)
    is_application = wanted in settings.applications and wanted not in settings.models
    if table is None:
        # A bare target, which takes whatever it is given.
        if wanted and is_application:
            application = settings.applications[wanted]
            return [Assignment(wanted, tuple(dict.fromkeys(application.models)), application)]
        return [Assignment(m, (m,), LoneModelSettings()) for m in settings.model_names(wanted)]
    found = []
    for name in dict.fromkeys(table.applications):
        own = settings.applications[name]
        inherited = (_INHERITED & table.model_fields_set) - own.model_fields_set
        merged = own.model_copy(update={key: getattr(table, key) for key in inherited})
        found.append(Assignment(name, tuple(dict.fromkeys(own.models)), merged))
    takes_any = table.models is None and not table.applications and not is_application
    lone = table.lone_models(settings.model_names(wanted) if takes_any else ())
    found += [Assignment(model, (model,), table.release_of(model)) for model in lone]
    return [each for each in found if wanted in (None, each.name, *each.models)]
