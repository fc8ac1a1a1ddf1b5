"""Decides from a device's facts, before anything large is copied, whether a bundle can run."""

from collections.abc import Mapping, Sequence

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.figures import size_text
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import dump_bytes, tensor_bytes
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.facts import Facts, gather_facts
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.elf import glibc_needs
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.profiles.loader import best_profile

# Left free for the application and the system's logs.
SPARE_DISK_BYTES = 4_000_000
RUNNER_MEMORY_BYTES = 4_000_000
_WITHOUT_LINKS = {"vfat", "msdos", "exfat"}


class NoRoomForLayers(DeviceError):
    """The outputs alone can still be checked."""


def preflight(
    device: Device,
    name: str,
    manifests: Sequence[Manifest],
    progress: Progress,
    shipped: Sequence[Item] = (),
) -> Facts:
    """Checks all but disk space, which depends on what the store already holds.

    The models run side by side, and `shipped` has the libraries and programs that go with them.
    """
    facts = gather_facts(device)
    problems, warnings = [], system_warnings(facts)
    if not device.emulator:
        for target in (each.target for each in manifests):
            problems += cpu_problems(facts, target.name, target.architecture, target.cpu_features)
        needs = glibc_needs(shipped)
        problems += glibc_problems(facts, needs)
        if needs and facts.glibc is None:
            warnings.append(f"No glibc was found there, which {', '.join(needs)} may need.")
    problems += system_problems(facts) + memory_problems(facts, manifests)
    if problems:
        heading = f"{device.name} cannot run {name}:"
        raise DeviceError("\n  ".join([heading, *dict.fromkeys(problems)]))
    for warning in warnings:
        progress.warn(f"{device.name}: {warning}")
    return facts


def fitting_target(facts: Facts) -> str | None:
    try:
        return best_profile(facts.architecture, facts.cpu_features or set(), facts.cpu_parts).name
    except UsageError:
        return None


def cpu_problems(
    facts: Facts, target: str, architecture: str, cpu_features: tuple[str, ...]
) -> list[str]:
    if facts.architecture != architecture:
        problem = f"It is {facts.architecture}, and the target {target} is for {architecture}."
    elif facts.cpu_features is not None and not facts.cpu_features.issuperset(cpu_features):
        lacking = ", ".join(sorted(set(cpu_features) - facts.cpu_features))
        problem = f"Its CPU lacks {lacking}, which the target {target} needs."
    else:
        return []
    fitting = fitting_target(facts)
    if facts.architecture.startswith(("armv", "i686")):
        return [f"{problem} Every target needs a 64-bit kernel: install a 64-bit system."]
    if fitting is None:
        return [f"{problem} No target fits it."]
    # That profile takes the architecture of the machine that builds.
    if fitting == "portable":
        return [f'{problem} target = "portable", built on {facts.architecture}, would fit.']
    return [f'{problem} target = "{fitting}" would fit.']


def system_problems(facts: Facts) -> list[str]:
    problems = []
    directory = safe_excerpt(facts.directory)
    elsewhere = "Set the device's `directory` to another place."
    if facts.missing_tools:
        problems.append(f"It lacks {', '.join(facts.missing_tools)}. Install what is missing.")
    if facts.system and facts.system != "Linux":
        problems.append(f"It runs {facts.system}, and the runner needs Linux.")
    if not facts.is_writable:
        problems.append(f"{directory} cannot be written to. {elsewhere}")
    if "noexec" in facts.mount_options:
        problems.append(f"{directory} is mounted noexec, so nothing runs from it. {elsewhere}")
    if facts.file_system in _WITHOUT_LINKS:
        problems.append(f"{directory} is on {facts.file_system}, which has no links. {elsewhere}")
    return problems


def system_warnings(facts: Facts) -> list[str]:
    warnings = []
    if facts.userland_bits == 32 and facts.architecture.endswith("64"):
        warnings.append(
            "It has a 32-bit userland on a 64-bit kernel. The static runner should work, but a "
            "32-bit application cannot link the library: install a 64-bit system for that."
        )
    if facts.is_in_ram:
        warnings.append(
            f"{safe_excerpt(facts.directory)} is in RAM ({facts.file_system}), so releases take "
            "up memory and are lost at the next boot. Set the device's `directory` to a place on "
            "a disk, or turn the overlay file system off while you deploy."
        )
    return warnings


def glibc_problems(facts: Facts, needs: Mapping[str, tuple[int, ...]]) -> list[str]:
    def dotted(version: tuple[int, ...]) -> str:
        return ".".join(map(str, version))

    return [
        f"{path} needs glibc {dotted(needed)}, and it has {dotted(facts.glibc)}. Build against "
        "the board's libraries with `sysroot`, or link statically."
        for path, needed in needs.items()
        if facts.glibc and needed[:2] > facts.glibc
    ]


def memory_problems(facts: Facts, manifests: Sequence[Manifest]) -> list[str]:
    needed = RUNNER_MEMORY_BYTES + sum(
        max((weight.offset + weight.length for weight in manifest.weights), default=0)
        + manifest.arena_bytes
        + manifest.state_bytes
        + manifest.scratch_bytes_per_thread * (facts.cores or 1)
        + tensor_bytes(manifest)
        for manifest in manifests
    )
    if facts.available_memory_bytes is None or needed <= facts.available_memory_bytes:
        return []
    subject = "The model needs" if len(manifests) == 1 else "Together, the models need"
    return [
        f"{subject} {size_text(needed)} of memory, and "
        f"{size_text(facts.available_memory_bytes)} is available. Stop other programs there, "
        "or use a smaller model or input."
    ]


def require_disk_space(device: Device, upload: int, manifests: Sequence[Manifest]) -> None:
    needed = upload + max(map(tensor_bytes, manifests)) + SPARE_DISK_BYTES
    free = gather_facts(device).free_disk_bytes
    if free is not None and needed > free:
        raise DeviceError(
            f"{device.name} needs {size_text(needed)} of disk space in {device.directory}, and "
            f"has {size_text(free)}. Free some, lower keep_releases, or set another `directory`."
        )


def require_room_for_layers(device: Device, manifest: Manifest) -> None:
    needed = dump_bytes(manifest) + tensor_bytes(manifest) + SPARE_DISK_BYTES
    free = gather_facts(device).free_disk_bytes
    if free is not None and needed > free:
        raise NoRoomForLayers(
            f"Comparing layers needs {size_text(needed)} of disk space in {device.directory}, and "
            f"{device.name} has {size_text(free)}. Free some, or set another `directory`."
        )
