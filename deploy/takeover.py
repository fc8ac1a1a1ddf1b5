"""An application's first release may replace a program that came with one of its models."""

import posixpath
from dataclasses import replace

from edgeinfer.core.errors import DeviceError, EdgeinferError
from edgeinfer.core.progress import Advance, Progress
from edgeinfer.deploy.candidate import Candidate
from edgeinfer.deploy.device import ConnectionLost
from edgeinfer.deploy.releases.history import read_history
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.releases.switch import Release, keep_step
from edgeinfer.deploy.steps import Step


def falling_back_on_lone_models(
    switch: Step, directory: ModelDirectory, candidate: Candidate, progress: Progress
) -> Step:
    """If `switch` fails, its restart may have stopped that program, which is then revived."""
    lone = _lone_releases(directory, candidate)

    def apply(advance: Advance) -> None:
        try:
            switch.apply(advance)
        except EdgeinferError as error:
            lines = [_revive(home, release, advance, progress) for home, release in lone]
            raise type(error)("\n".join([str(error), *lines])) from error

    details = (f"if that fails, revive release {each.name} of {home.name}" for home, each in lone)
    return replace(switch, apply=apply, details=(*switch.details, *details))


def _lone_releases(
    directory: ModelDirectory, candidate: Candidate
) -> list[tuple[ModelDirectory, Release]]:
    """Those in service whose way to start is known."""
    found = []
    for model in candidate.models:
        home = ModelDirectory.under(
            posixpath.dirname(directory.path), directory.device, model.manifest.model
        )
        try:
            history = read_history(home)
        except ConnectionLost:
            raise
        except DeviceError:
            continue  # Someone else's folder of that name.
        if not (history.current and history.in_service):
            continue
        # Version 0.1.0 stored none, but they may still be in the device's table, or have moved.
        guesses = (model.lone_hooks, candidate.hooks)
        fitting = (
            each
            for each in guesses
            if each.restart and history.in_service.was_made_with(each.restart)
        )
        hooks = history.hooks.get(history.current) or next(fitting, None)
        if hooks and hooks.starts_program:
            found.append((home, Release(history.current, hooks)))
    return found


def _revive(home: ModelDirectory, release: Release, advance: Advance, progress: Progress) -> str:
    subject = f"Release {release.name} of {home.name}, from before the application,"
    try:
        with locked(home):
            keep_step(home, release, progress, restart_unchecked=True).apply(advance)
    except EdgeinferError as error:
        return f"{subject} could not be revived: {error}"
    return f"{subject} is running."
