"""Settles what goes to which device, and builds it, before any device is touched."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from edgeinfer._bundle.build import ensure_bundle
from edgeinfer._devices import hooks_of, models_by_device, ssh_device
from edgeinfer._parity_request import accuracy_loss_request, parity_arguments
from edgeinfer._settings import Settings
from edgeinfer._settings.devices import ReleaseSettings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.deploy.candidate import Candidate
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.local import LocalDevice, emulator_for
from edgeinfer.deploy.releases.contents import bundle_items, elf_architecture, extra_items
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

    @cache
    def built(name: str, target: str) -> Candidate:
        return prepared(bundle or ensure_bundle(name, target, settings, progress))

    @cache
    def prepared(folder: Path) -> Candidate:
        manifest = read_manifest(folder)
        inputs, limits = parity_arguments(manifest, settings)
        return Candidate(
            folder,
            manifest,
            bundle_items(folder),
            parity_inputs=inputs,
            parity_limits=limits,
            accuracy_loss_request=accuracy_loss_request(manifest, settings),
        )

    wanted = read_manifest(bundle).model if bundle else model
    plan: dict[Device, list[Candidate]] = {}
    for name, models in models_by_device(list(targets), wanted, settings, progress).items():
        target = targets[name]
        if emulate_in or not bundle:
            _require_target(name, target)
        candidates = [_for_device(built(each, target), name, settings) for each in models]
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


def _for_device(candidate: Candidate, name: str, settings: Settings) -> Candidate:
    manifest = candidate.manifest
    table = settings.devices.get(name)
    release = table.release_of(manifest.model) if table else ReleaseSettings()
    extra = extra_items(release.files)
    for item in extra:
        architecture = elf_architecture(item)
        is_stand_in = table and table.emulator
        if architecture not in (None, manifest.target.architecture) and not is_stand_in:
            raise UsageError(
                f"{item.local} is compiled for {architecture}, and {name} is "
                f"{manifest.target.architecture}. Cross-compile it, as its library was."
            )
    return replace(
        candidate,
        extra_items=extra,
        hooks=hooks_of(release),
        max_latency_ms=release.max_latency_ms,
        keep_releases=release.keep_releases,
    )


def _emulated(name: str, target: str, candidates: list[Candidate], folder: Path) -> Device:
    profile = load_profile(target)
    for built_for in (each.manifest.target for each in candidates):
        if built_for.architecture != profile.architecture:
            raise UsageError(
                f"The bundle is for {built_for.name} ({built_for.architecture}), and {name} is "
                f"{profile.architecture}. Build one with --target {profile.name}."
            )
    return LocalDevice(name, emulator_for(profile), str(folder))


def _without_board(candidate: Candidate, name: str, progress: Progress) -> Candidate:
    """The board's commands must not run on this machine, and QEMU's times mean nothing."""
    hooks = candidate.hooks
    if hooks.restart or hooks.health_check or candidate.max_latency_ms:
        progress.note(f"Emulation leaves out {name}'s restart, health_check and max_latency_ms.")
    return replace(candidate, hooks=hooks_of(ReleaseSettings()), max_latency_ms=None)
