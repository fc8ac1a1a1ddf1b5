"""Checks this machine's tools, and whether devices are ready for a deploy."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from typing import Literal

from edgeinfer._bundle.request import make_request
from edgeinfer._devices import interaction_for, ssh_device
from edgeinfer._settings import Settings
from edgeinfer.core.errors import DeviceError, EdgeinferError, ToolError
from edgeinfer.core.figures import size_text
from edgeinfer.core.progress import Progress
from edgeinfer.deploy import preflight
from edgeinfer.deploy.benchmark.monitor import Monitor
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.facts import gather_facts
from edgeinfer.deploy.fleet import for_each
from edgeinfer.deploy.local import emulator_for
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.profiles import load_profile
from edgeinfer.profiles.host import runs_here
from edgeinfer.toolchains.compilers import ToolchainChoice, find_toolchain

HERE = "this machine"
# Stands for the boards, when the settings name none.
_ARM = "aarch64"


@dataclass(frozen=True)
class Finding:
    place: str
    subject: str
    verdict: Literal["ok", "warning", "problem"]
    text: str
    exit_status: int = 0


def check_this_machine(settings: Settings) -> Iterator[Finding]:
    """A missing tool is a problem where the settings need it, and otherwise a warning."""
    for package in ("conan", "cmake", "ninja", "onnxruntime", "fabric"):
        yield _found(package, partial(_package_version, package))
    targets = dict.fromkeys(map(settings.target_of, settings.devices))
    for target in targets or ("native", _ARM):
        find = partial(_compilers, target, settings)
        yield _found(f"compiler for {target}", find, is_needed=bool(targets) or target == "native")
    for target in targets or (_ARM,):
        yield _found(f"emulator for {target}", partial(_emulator, target), is_needed=False)
    yield _found("ssh", _ssh, is_needed=bool(settings.devices))


def _found(subject: str, find: Callable[[], str], *, is_needed: bool = True) -> Finding:
    try:
        return Finding(HERE, subject, "ok", find())
    except EdgeinferError as error:
        if is_needed:
            return Finding(HERE, subject, "problem", str(error), error.exit_status)
        return Finding(HERE, subject, "warning", str(error))


def _package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        raise ToolError(f"Not installed. Run: pip install {package}") from None


def _compilers(target: str, settings: Settings) -> str:
    """Each model may name its own."""
    options = [make_request(model, target, settings).options for model in settings.models]
    choices = {ToolchainChoice(o.compiler, o.sysroot, o.toolchain_file) for o in options}
    profile = load_profile(target)
    found = {str(find_toolchain(profile, choice)) for choice in choices or [ToolchainChoice()]}
    return ", ".join(sorted(found))


def _emulator(target: str) -> str:
    profile = load_profile(target)
    if not profile.emulator_cpu and runs_here(profile.architecture, profile.cpu_features):
        return "none, but this machine runs it directly"
    return " ".join(emulator_for(profile))


def _ssh() -> str:
    if not (shutil.which("ssh-keygen") and (found := shutil.which("ssh"))):
        raise ToolError("Not installed. Run: sudo apt install openssh-client")
    return found


def check_devices(names: Sequence[str], settings: Settings, progress: Progress) -> list[Finding]:
    findings: dict[str, list[Finding]] = {name: [] for name in settings.device_names(names)}
    interaction = interaction_for(progress)

    def work(device: Device) -> None:
        subject = "connection"
        try:
            device.connect(interaction, progress)
            findings[device.name].append(Finding(device.name, subject, "ok", "logged in"))
            subject = "settings"
            for finding in _check_device(device, settings.target_of(device.name)):
                findings[device.name].append(finding)
        except EdgeinferError as error:
            subject = "connection" if isinstance(error, DeviceError) else subject
            failure = Finding(device.name, subject, "problem", str(error), error.exit_status)
            findings[device.name].append(failure)

    for_each([ssh_device(name, settings) for name in findings], work)
    return [finding for each in findings.values() for finding in each]


def _check_device(device: Device, target: str) -> Iterator[Finding]:
    facts = gather_facts(device)

    def judged(
        subject: str, fine: str, problems: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> Iterator[Finding]:
        for text in problems:
            yield Finding(device.name, subject, "problem", text, DeviceError.exit_status)
        for text in warnings:
            yield Finding(device.name, subject, "warning", text)
        if not problems:
            yield Finding(device.name, subject, "ok", fine)

    def size(count: int | None) -> str:
        return "an unknown amount" if count is None else size_text(count)

    parts = [facts.board, facts.system, facts.architecture, f"{facts.cores or '?'} cores"]
    yield from judged(
        "system",
        ", ".join(filter(None, parts)),
        preflight.system_problems(facts),
        preflight.system_warnings(facts),
    )
    yield from judged("memory", f"{size(facts.available_memory_bytes)} available")
    is_full = (
        facts.free_disk_bytes is not None and facts.free_disk_bytes < preflight.SPARE_DISK_BYTES
    )
    space = f"{size(facts.free_disk_bytes)} free for {safe_excerpt(facts.directory)}"
    yield from judged("disk", space, [f"Only {space}. Free some."] if is_full else [])

    profile, fitting = load_profile(target), preflight.fitting_target(facts)
    if device.emulator:
        yield from judged("target", f"{profile.name}, emulated by {' '.join(device.emulator)}")
    else:
        known_parts = load_profile(fitting).cpu_parts if fitting else ()
        is_other_board = facts.cpu_parts & (set(known_parts) - set(profile.cpu_parts))
        yield from judged(
            "target",
            f"{profile.name} runs on it",
            preflight.cpu_problems(facts, profile.name, profile.architecture, profile.cpu_features),
            [f'target = "{fitting}" is tuned for this CPU.'] if is_other_board else [],
        )

    reading = Monitor(device).read()
    events = [*(reading.throttling or ()), *(reading.throttling_since_boot or ())]
    conditions = ", ".join(dict.fromkeys(events))
    advice = f"Since it started: {conditions}. Check the power supply and the cooling."
    sensors = [
        reading.temperature_c and f"{reading.temperature_c:.0f} C",
        reading.clock_mhz and f"{reading.clock_mhz:.0f} MHz",
        reading.governor and f"governor {safe_excerpt(reading.governor)}",
        reading.power_mode and f"power mode {safe_excerpt(reading.power_mode)}",
    ]
    shown = ", ".join(str(each) for each in sensors if each) or "none found"
    yield from judged("sensors", shown, warnings=[advice] if conditions else [])
