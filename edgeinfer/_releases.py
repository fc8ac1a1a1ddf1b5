"""Status and rollback over a fleet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from edgeinfer._devices import hooks_of, interaction_for, models_by_device, ssh_device
from edgeinfer._settings import Settings
from edgeinfer.core.errors import EdgeinferError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.facts import gather_facts
from edgeinfer.deploy.fleet import for_each
from edgeinfer.deploy.releases.history import History, read_history
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.rollback import roll_back

# Of what `status --json` and `rollback --json` print.
FORMAT_VERSION = 1

T = TypeVar("T")


@dataclass
class Answer(Generic[T]):
    """From one device about one model: a value, or the error that came instead."""

    device: str
    model: str
    value: T | None = None
    error: EdgeinferError | None = None

    @property
    def exit_status(self) -> int:
        return self.error.exit_status if self.error else 0


def status(
    names: Sequence[str], model: str | None, settings: Settings, progress: Progress
) -> list[Answer[History]]:
    return _ask(names, model, settings, progress, read_history)


def rollback(
    names: Sequence[str],
    model: str | None,
    settings: Settings,
    progress: Progress,
    *,
    to: str | None,
    allow_new_structure: bool,
) -> list[Answer[str]]:
    def action(directory: ModelDirectory) -> str:
        hooks = hooks_of(settings.devices[directory.device.name].release_of(directory.model))
        return roll_back(
            directory, to, hooks, allow_new_structure=allow_new_structure, progress=progress
        )

    return _ask(names, model, settings, progress, action)


def _ask(
    names: Sequence[str],
    model: str | None,
    settings: Settings,
    progress: Progress,
    action: Callable[[ModelDirectory], T],
) -> list[Answer[T]]:
    models = models_by_device(settings.device_names(names), model, settings, progress)
    answers = {name: [Answer[T](name, each) for each in models[name]] for name in models}
    interaction = interaction_for(progress)

    def work(device: Device) -> None:
        try:
            device.connect(interaction, progress)
            root = gather_facts(device).directory
        except EdgeinferError as error:
            for answer in answers[device.name]:
                answer.error = error
            return
        for answer in answers[device.name]:
            try:
                answer.value = action(ModelDirectory.under(root, device, answer.model))
            except EdgeinferError as error:
                answer.error = error

    for_each([ssh_device(name, settings) for name in models], work)
    return [answer for each in answers.values() for answer in each]
