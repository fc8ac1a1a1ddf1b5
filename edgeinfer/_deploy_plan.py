"""Settles what goes to which device, and builds it, before any device is touched."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from edgeinfer._assignments import Assignment, assignments_by_device, warn_of_doubtful_settings
from edgeinfer._bundle.build import ensure_bundle
from edgeinfer._devices import ssh_device
from edgeinfer._parity_request import accuracy_loss_request, parity_arguments
from edgeinfer._settings import Settings
from edgeinfer._settings.devices import DeviceSettings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.deploy.candidate import Candidate, CandidateModel
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.local import LocalDevice, emulator_for
from edgeinfer.deploy.releases.contents import bundle_items, extra_items
from edgeinfer.deploy.releases.elf import elf_architecture
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.deploy.releases.layout import folder_name
from edgeinfer.profiles.loader import builtin_names, load_profile


def plan_deploy(
    names: Sequence[str],
    settings: Settings,
    *,
    model: str | None,
    bundle: Path | None,
    emulate_in: Path | None,
    progress: Progress,
) -> dict[Device, list[Candidate]]:
    """The devices are not yet connected. With `emulate_in`, each is a folder there and QEMU."""
    targets = _targets(names, settings, allow_bare=emulate_in is not None)
    given = read_manifest(bundle).model if bundle else None

    @cache
    def built(name: str, target: str) -> CandidateModel:
        if bundle and name == given:
            return prepared(bundle)
        return prepared(ensure_bundle(name, target, settings, progress))

    @cache
    def prepared(folder: Path) -> CandidateModel:
        manifest = read_manifest(folder)
        inputs, limits = parity_arguments(manifest, settings)
        return CandidateModel(
            folder,
            manifest,
            bundle_items(folder),
            parity_inputs=inputs,
            parity_limits=limits,
            accuracy_loss_request=accuracy_loss_request(manifest, settings),
        )

    assigned = assignments_by_device(list(targets), given or model, settings, progress)
    warn_of_doubtful_settings(list(assigned), settings, progress)
    plan: dict[Device, list[Candidate]] = {}
    for name, assignments in assigned.items():
        target = targets[name]
        if emulate_in or any(model != given for each in assignments for model in each.models):
            _require_target(name, target)
        candidates = [
            _candidate(each, [built(model, target) for model in each.models], name, settings)
            for each in assignments
        ]
        if emulate_in is None:
            plan[ssh_device(name, settings)] = candidates
        else:
            device = _emulated(name, target, candidates, emulate_in / str(len(plan)))
            progress.note(f"QEMU on this machine stands in for {name}; no device is contacted.")
            plan[device] = [_without_board(each, name, progress) for each in candidates]
    return plan


def _targets(names: Sequence[str], settings: Settings, *, allow_bare: bool) -> dict[str, str]:
    targets: dict[str, str] = {}
    bare = [*builtin_names(), "native"]
    known = [*settings.devices, *settings.groups]
    for name in names:
        if name in known or not allow_bare:
            targets |= {each: settings.target_of(each) for each in settings.device_names([name])}
        elif name in bare or name.endswith(".toml"):
            targets[name] = name
        else:
            hint = suggest(name, dict.fromkeys(known + bare), "Devices, groups and targets")
            raise UsageError(f"Unknown device or target {name!r}. {hint}")
    return targets


def _require_target(device: str, target: str) -> None:
    try:
        load_profile(target)
    except UsageError as error:
        raise UsageError(f"{error}\nSet `target` under [devices.{device}].") from error


def _candidate(
    assignment: Assignment, models: list[CandidateModel], name: str, settings: Settings
) -> Candidate:
    target, table = models[0].manifest.target, settings.devices.get(name)
    files = assignment.files_for(target.name, settings)
    extra = extra_items(files, of_application=assignment.is_application)
    for item in extra:
        architecture = elf_architecture(item)
        is_stand_in = table and table.emulator
        if architecture not in (None, target.architecture) and not is_stand_in:
            raise UsageError(
                f"{item.local} is compiled for {architecture}, and {name} is "
                f"{target.architecture}. Cross-compile it, as its library was."
            )
    if table:
        models = [_with_device_keys(each, table) for each in models]
    return Candidate(
        folder_name(assignment.name),
        models,
        assignment.is_application,
        extra,
        assignment.hooks,
        assignment.release.keep_releases,
    )


def _with_device_keys(model: CandidateModel, table: DeviceSettings) -> CandidateModel:
    name = model.manifest.model
    own = table.release_of(name)
    hooks = Assignment(name, (name,), own).hooks
    return replace(model, max_latency_ms=own.max_latency_ms, lone_hooks=hooks)


def _emulated(name: str, target: str, candidates: list[Candidate], folder: Path) -> Device:
    profile = load_profile(target)
    for built_for in (manifest.target for each in candidates for manifest in each.manifests):
        if built_for.architecture != profile.architecture:
            raise UsageError(
                f"The bundle is for {built_for.name} ({built_for.architecture}), and {name} is "
                f"{profile.architecture}. Build one with --target {profile.name}."
            )
    return LocalDevice(name, emulator_for(profile), str(folder))


def _without_board(candidate: Candidate, name: str, progress: Progress) -> Candidate:
    """The board's commands must not run on this machine, and QEMU's times mean nothing."""
    hooks, models = candidate.hooks, candidate.models
    if hooks.starts_program or hooks.health_check or any(each.max_latency_ms for each in models):
        progress.note(
            f"Emulation leaves out {name}'s restart, service, health_check and max_latency_ms."
        )
    models = [replace(each, max_latency_ms=None) for each in models]
    return replace(candidate, hooks=Hooks(), models=models)
