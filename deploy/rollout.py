"""One release onto one device: preflight, push, parity, benchmark, and only then the switch."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath

from edgeinfer.core.errors import CheckFailed, DeviceError, EdgeinferError
from edgeinfer.core.progress import Advance, Progress
from edgeinfer.deploy.candidate import Candidate, CandidateModel, RolloutOptions
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.preflight import preflight
from edgeinfer.deploy.push import Push
from edgeinfer.deploy.release_checks import check_steps
from edgeinfer.deploy.releases import upkeep
from edgeinfer.deploy.releases.history import (
    History,
    read_history,
    require_links,
    require_same_structure,
)
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.releases.service import install_service, unit_name
from edgeinfer.deploy.releases.switch import (
    Release,
    health_problem,
    keep_step,
    release_of,
    switch_step,
    undo_steps,
)
from edgeinfer.deploy.report import BuildInfo, DeviceReport
from edgeinfer.deploy.staging import Staged
from edgeinfer.deploy.steps import Step, apply_steps
from edgeinfer.deploy.takeover import falling_back_on_lone_models


@dataclass
class Outcome:
    """Of one model. Filled in as the steps pass, so that a failure keeps what came before it."""

    entry: DeviceReport
    exit_status: int = 0
    bytes_sent: int = 0
    # The steps of its release that were begun, or that a dry run would have applied.
    plan: list[str] = field(default_factory=list)

    def fail(self, error: EdgeinferError) -> None:
        self.entry.outcome, self.entry.error = "failed", str(error)
        self.exit_status = error.exit_status

    def skip(self, reason: str) -> None:
        self.entry.outcome, self.entry.error = "skipped", reason


def begin_outcomes(device: Device, candidate: Candidate) -> list[Outcome]:
    """One for each of its models."""
    return [
        Outcome(
            DeviceReport(
                name=device.name,
                model=manifest.model,
                application=candidate.name if candidate.is_application else None,
                emulated=bool(device.emulator),
                build=BuildInfo.of(manifest),
            )
        )
        for manifest in candidate.manifests
    ]


def roll_out(
    device: Device,
    candidate: Candidate,
    options: RolloutOptions,
    outcomes: Sequence[Outcome],
    progress: Progress,
) -> None:
    with progress.step(f"Preflight on {device.name}"):
        facts = preflight(device, candidate.name, candidate.manifests, progress, candidate.items)
    directory = ModelDirectory.under(facts.directory, device, candidate.name)
    with nullcontext() if options.dry_run else locked(directory):
        rollout = _Rollout(directory, candidate, options, progress)
        entries = [outcome.entry for outcome in outcomes]
        begun: list[str] = []
        try:
            steps = rollout.steps(entries)
            apply_steps(steps, directory.place, begun, progress, dry_run=options.dry_run)
        finally:
            for model, outcome in zip(candidate.models, outcomes, strict=True):
                outcome.plan, outcome.bytes_sent = begun, rollout.bytes_sent(model)
    for entry in entries:
        if options.dry_run:
            entry.outcome, entry.release = "planned", rollout.release.name
        elif device.is_remote:
            entry.outcome = "unchanged" if rollout.is_unchanged else "deployed"
            entry.release = rollout.release.name
        else:
            entry.outcome = "emulated"


class _Rollout:
    """Reads the device, and lists the steps that it needs. Only the steps change anything."""

    def __init__(
        self,
        directory: ModelDirectory,
        candidate: Candidate,
        options: RolloutOptions,
        progress: Progress,
    ) -> None:
        self._directory, self._candidate = directory, candidate
        self._options, self._progress = options, progress
        self._found = read_history(directory)
        require_links(self._found, directory)
        self._history = self._found.settled()
        self._record = candidate.record()
        self._push = Push(directory, candidate.items, candidate.manifests, progress)
        same = self._same_release()
        self.is_unchanged = same is not None
        self.release = Release(same or self._history.next_name(self._record), candidate.hooks)

    def bytes_sent(self, model: CandidateModel) -> int:
        """The user's own files count towards the first model."""
        items = self._candidate.items_of(model)
        if model is self._candidate.models[0]:
            items += self._candidate.extra_items
        return sum(self._push.sent.get(item.path, 0) for item in items)

    def steps(self, entries: Sequence[DeviceReport]) -> list[Step]:
        directory, hooks, progress = self._directory, self._candidate.hooks, self._progress
        steps = []
        if holder := self._options.dry_run and self._found.locked_by:
            steps.append(Step(f"stop, if {holder} still holds the lock", lambda _: None))
        else:
            steps += undo_steps(directory, self._found, hooks, progress)
        if self._history.current and not self._options.allow_new_structure:
            check = partial(require_same_structure, self._record, self._history, directory)
            steps.append(Step("check the structure", lambda _: check(), is_read_only=True))
        steps += self._push.steps()
        for model, entry in zip(self._candidate.models, entries, strict=True):
            steps += self._check_steps(model, entry)
        if hooks.service:
            text = f"enable {unit_name(directory)}, and lingering"
            steps.append(Step(text, lambda _: install_service(directory)))
        if self.is_unchanged:
            return steps + self._keep_steps() + self._upkeep_steps(self._history)
        after = self._history.after_adding(self.release.name, self._record)
        return steps + self._adoption_steps() + self._switch_steps() + self._upkeep_steps(after)

    def _same_release(self) -> str | None:
        """The release in service, if it has these very files and starts the same way."""
        name, record, hooks = self._history.current, self._history.in_service, self._candidate.hooks
        if not (name and record and record.has_files_of(self._record)) or self._push.transfers:
            return None
        if own := self._history.hooks.get(name):
            starts_alike = (own.restart, own.service) == (hooks.restart, hooks.service)
        else:
            starts_alike = record.was_made_with(hooks.restart) and not hooks.service
        is_same = starts_alike and upkeep.is_made_of(self._directory, name, self._candidate.items)
        return name if is_same else None

    def _check_steps(self, model: CandidateModel, entry: DeviceReport) -> list[Step]:
        root = PurePosixPath(self._push.root, self._candidate.folder_of(model))
        device, current = self._directory.device, self._history.current
        staged = Staged(device, model.manifest, model.bundle, str(root), self._push.work)

        def apply(step: Step, advance: Advance) -> None:
            try:
                step.apply(advance)
            except CheckFailed as error:
                kept = f"Release {current} stays" if current else "Nothing was put"
                raise CheckFailed(f"{error}\n{kept} in service.") from None

        sent = partial(self.bytes_sent, model)
        steps = check_steps(staged, model, self._options, entry, sent, self._progress)
        return [replace(step, apply=partial(apply, step)) for step in steps]

    def _keep_steps(self) -> list[Step]:
        directory, release = self._directory, self.release
        steps = [keep_step(directory, release, self._progress, restart_unchecked=False)]
        if self._history.hooks.get(release.name) != release.hooks:
            names = list(dict.fromkeys([*self._without_hooks(), release.name]))
            write = partial(upkeep.write_hooks, directory, names, release.hooks)
            steps.append(Step(f"store these commands with {', '.join(names)}", lambda _: write()))
        return steps

    def _without_hooks(self) -> list[str]:
        """The releases of version 0.1.0 that were made with today's restart command."""
        history, hooks = self._history, self._candidate.hooks
        return [
            name
            for name, record in history.releases.items()
            if name not in history.hooks and record and record.was_made_with(hooks.restart)
        ]

    def _adoption_steps(self) -> list[Step]:
        """Gives releases that have no commands stored those that still work for them."""
        directory, hooks, current = self._directory, self._candidate.hooks, self._history.current
        if current and self._history.lost_its_restart(current, hooks):
            self._progress.warn(
                f"Release {current} of {directory.place} is from an older edgeinfer, which did "
                "not store its restart command, and that has changed since. An undo may fail to "
                "start it. To be safe, first deploy it once more with its own settings."
            )
        names = self._without_hooks()
        if not current or current not in names or hooks.service:
            return []

        def adopt(_: object) -> None:
            if not health_problem(directory, Release(current, hooks), 0):
                upkeep.write_hooks(directory, names, hooks)

        text = f"store these commands with {', '.join(names)}, if {current} is healthy by them"
        return [Step(text, adopt)]

    def _switch_steps(self) -> list[Step]:
        directory, release, root = self._directory, self.release, self._push.root

        def label(_: object) -> None:
            upkeep.write_record(directory, root, self._record)
            upkeep.write_hooks(directory, [release.name], release.hooks)

        old = release_of(self._history, self._history.current, release.hooks)
        before = self._history.in_service
        is_renamed = bool(before and set(before.programs) - self._record.files.keys())
        switch = switch_step(directory, release, old, staged=root, stops_old=is_renamed)
        if self._candidate.is_application and old is None:
            switch = falling_back_on_lone_models(switch, directory, self._candidate, self._progress)
        return [Step(f"record release {release.name} and its commands", label), switch]

    def _upkeep_steps(self, after: History) -> list[Step]:
        directory, surplus = self._directory, after.surplus(self._candidate.keep_releases)

        def clean_up(_: object) -> None:
            try:
                for name in surplus:
                    upkeep.remove_release(directory, name)
                upkeep.tidy(directory)
            except DeviceError as error:
                self._progress.warn(
                    f"The release is in service, but old ones were not removed: {error}"
                )

        return [Step("clean up", clean_up, tuple(f"remove release {name}" for name in surplus))]
