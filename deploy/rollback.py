"""Puts a release that a device already holds back in service."""

from dataclasses import dataclass

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.releases import upkeep
from edgeinfer.deploy.releases.history import (
    History,
    require_links,
    require_same_structure,
    serial,
)
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.switch import Release, keep_step, release_of, switch_step, undo_steps
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.deploy.steps import Step


@dataclass(frozen=True)
class Rollback:
    # What the steps leave in service: nothing, if they only withdraw an unconfirmed first release.
    release: str | None
    steps: list[Step]


def plan_rollback(
    directory: ModelDirectory,
    found: History,
    to: str | None,
    settings: Hooks,
    *,
    allow_new_structure: bool,
    progress: Progress,
) -> Rollback:
    """Makes every check, and changes nothing. Needs the lock. `to` is a name, or half of one."""
    require_links(found, directory)
    history = found.settled()
    steps = undo_steps(directory, found, settings, progress)
    # Undoing an unconfirmed switch is itself a step back.
    if to is None and history.current != found.current:
        if old := release_of(history, history.current, settings):
            steps.append(keep_step(directory, old, progress, restart_unchecked=False))
        return Rollback(history.current, steps)
    name = _chosen(history, to, directory.place)
    record = history.releases[name]
    if record and not allow_new_structure:
        require_same_structure(record, history, directory)
    with progress.step(f"Checking release {name} of {directory.place}"):
        damaged = upkeep.damaged_files(directory, name, record) if record else ["release.json"]
    if damaged:
        files = safe_excerpt(", ".join(damaged), 300)
        raise DeviceError(
            f"Release {name} of {directory.place} is damaged ({files}), so nothing was changed. "
            "Name another with --to, or deploy its bundle again."
        )
    if history.lost_its_restart(name, settings):
        progress.warn(
            f"Release {name} of {directory.place} is from an older edgeinfer, which did not store "
            "its restart command, and that has changed since. If today's fails to start it, put "
            "the old one back in the settings."
        )
    release = Release(name, history.hooks_of(name, settings))
    if name == history.current:
        progress.note(f"Release {name} of {directory.place} is already in service.")
        steps.append(keep_step(directory, release, progress, restart_unchecked=True))
    else:
        old = release_of(history, history.current, settings)
        steps.append(switch_step(directory, release, old, stops_old=True))
    return Rollback(name, steps)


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
