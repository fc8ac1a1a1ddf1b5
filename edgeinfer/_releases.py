"""Status and rollback over a fleet."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic, TypeVar

from edgeinfer._assignments import Assignment, assignments_by_device
from edgeinfer._devices import interaction_for, ssh_device
from edgeinfer._settings import Settings
from edgeinfer.core.errors import CheckFailed, EdgeinferError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.facts import gather_facts
from edgeinfer.deploy.fleet import for_each
from edgeinfer.deploy.releases.history import History, read_history
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.rollback import Rollback, plan_rollback
from edgeinfer.deploy.steps import apply_steps

# Of what `status --json` and `rollback --json` print.
FORMAT_VERSION = 1

T = TypeVar("T")


@dataclass
class Answer(Generic[T]):
    """From one device about one application or lone model: a value, or an error instead."""

    device: str
    subject: Assignment
    value: T | None = None
    error: EdgeinferError | None = None

    @property
    def place(self) -> str:
        return f"{self.subject.name} on {self.device}"

    @property
    def identity(self) -> dict[str, str | None]:
        """The fields that name it in JSON."""
        name = self.subject.name
        application = name if self.subject.is_application else None
        return {"name": self.device, "model": name, "application": application}

    @property
    def exit_status(self) -> int:
        return self.error.exit_status if self.error else 0


def status(
    names: Sequence[str], model: str | None, settings: Settings, progress: Progress
) -> list[Answer[History]]:
    fleet = _Fleet[History](names, model, settings, progress)

    def read(directory: ModelDirectory, answer: Answer[History]) -> None:
        answer.value = read_history(directory)

    fleet.visit(read)
    return fleet.answers


def rollback(
    names: Sequence[str],
    model: str | None,
    settings: Settings,
    progress: Progress,
    *,
    to: str | None,
    allow_new_structure: bool,
) -> list[Answer[str]]:
    """No device is changed unless every device can roll that application or model back."""
    fleet = _Fleet[str](names, model, settings, progress)
    # Held from a device's check to its switch, so that what was checked stays true.
    locks = {device.name: ExitStack() for device in fleet.devices}
    plans: dict[str, Rollback] = {}

    def check(directory: ModelDirectory, answer: Answer[str]) -> None:
        found = read_history(directory)
        if not found.releases and not found.misplaced:
            raise UsageError(
                f"There is no release of {answer.place}. `edgeinfer deploy` makes one."
            )
        locks[answer.device].enter_context(locked(directory))
        plans[answer.place] = plan_rollback(
            directory,
            read_history(directory),
            to,
            answer.subject.hooks,
            allow_new_structure=allow_new_structure,
            progress=progress,
        )

    def apply(directory: ModelDirectory, answer: Answer[str]) -> None:
        plan = plans[answer.place]
        apply_steps(plan.steps, answer.place, [], progress, dry_run=False)
        answer.value = plan.release

    try:
        fleet.visit(check, keep_open=True)
        _hold_back(fleet.answers)
        fleet.visit(apply, then=lambda device: locks[device.name].close())
    finally:
        for device in fleet.devices:
            device.close()
            locks[device.name].close()
    return fleet.answers


def _hold_back(answers: Sequence[Answer[str]]) -> None:
    unready: dict[str, list[str]] = {}
    for answer in answers:
        if answer.error:
            unready.setdefault(answer.subject.name, []).append(answer.device)
    for answer in answers:
        if not answer.error and answer.subject.name in unready:
            answer.error = CheckFailed(
                f"Not changed, because {', '.join(unready[answer.subject.name])} cannot roll "
                "back. To go on regardless, name the other devices."
            )


class _Fleet(Generic[T]):
    def __init__(
        self, names: Sequence[str], model: str | None, settings: Settings, progress: Progress
    ) -> None:
        assigned = assignments_by_device(settings.device_names(names), model, settings, progress)
        self.devices = [ssh_device(name, settings) for name in assigned]
        self.answers = [Answer[T](name, each) for name in assigned for each in assigned[name]]
        self._progress, self._interaction = progress, interaction_for(progress)
        # By connected device, its `directory`.
        self._roots: dict[str, str] = {}

    def visit(
        self,
        action: Callable[[ModelDirectory, Answer[T]], None],
        *,
        keep_open: bool = False,
        then: Callable[[Device], None] = lambda device: None,
    ) -> None:
        """Runs `action` for each answer that has no error yet, and gives it any that arises."""

        def work(device: Device) -> None:
            for answer in self.answers:
                if answer.device == device.name and not answer.error:
                    try:
                        root = self._root_of(device)
                        action(ModelDirectory.under(root, device, answer.subject.name), answer)
                    except EdgeinferError as error:
                        answer.error = answer.error or error
            then(device)

        for_each(self.devices, work, keep_open=keep_open)

    def _root_of(self, device: Device) -> str:
        if device.name not in self._roots:
            try:
                device.connect(self._interaction, self._progress)
                self._roots[device.name] = gather_facts(device).directory
            except EdgeinferError as error:
                for answer in self.answers:
                    if answer.device == device.name:
                        answer.error = error
                raise
        return self._roots[device.name]
