"""Puts a release that a device already holds back in service."""

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.releases import upkeep
from edgeinfer.deploy.releases.history import History, read_history, require_same_structure, serial
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.releases.switch import Hooks, settled_history, switch
from edgeinfer.deploy.shell import safe_excerpt


def roll_back(
    directory: ModelDirectory,
    to: str | None,
    hooks: Hooks,
    *,
    allow_new_structure: bool,
    progress: Progress,
) -> str:
    """Returns the release now in service. `to` is a name, or either half of one."""
    device = directory.device
    place = f"{directory.model} on {device.name}"
    if not read_history(directory).releases:
        raise UsageError(f"There is no release of {place}. `edgeinfer deploy` makes one.")
    with locked(directory):
        in_service = read_history(directory).current
        history = settled_history(directory, hooks, progress)
        # Undoing an unconfirmed switch was itself a step back.
        if to is None and history.current and history.current != in_service:
            return history.current
        name = _chosen(history, to, place)
        if name == history.current:
            progress.note(f"Release {name} of {place} is already in service.")
            return name
        record = history.releases[name]
        if record and not allow_new_structure:
            require_same_structure(record, history, device.name)
        with progress.step(f"Checking release {name} of {place}"):
            damaged = upkeep.damaged_files(directory, name, record) if record else ["release.json"]
        if damaged:
            files = safe_excerpt(", ".join(damaged), 300)
            raise DeviceError(
                f"Release {name} of {place} is damaged ({files}), so it was not put in service. "
                "Name another with --to, or deploy its bundle again."
            )
        with progress.step(f"Putting release {name} in service on {device.name}"):
            switch(directory, name, history.current, hooks)
    return name


def _chosen(history: History, to: str | None, place: str) -> str:
    held = f"It holds: {', '.join(history.releases) or 'none'}."
    if to is None:
        if history.previous is None:
            raise UsageError(f"There is no previous release of {place}. {held}")
        return history.previous
    for name in reversed(history.releases):
        if to in (name, *name.split("-"), str(serial(name))):
            return name
    raise UsageError(f"There is no release {to!r} of {place}. {held}")
