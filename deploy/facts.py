"""What a device is, found with one script that changes nothing."""

import re
from dataclasses import dataclass

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.shell import assignments, fields, safe_excerpt

TOOLS = "cat chmod df grep ln ls mkdir mv readlink rm setsid sha256sum sleep sync tail tr uname"

_PROBE = r"""
case $directory in
  '~' | '~/'*) directory=$HOME${directory#?} ;;
  /*) ;;
  *) directory=$HOME/$directory ;;
esac
printf 'directory %s\n' "$directory"
existing=$directory
while [ ! -e "$existing" ]; do existing=${existing%/*}; existing=${existing:-/}; done
for tool in $tools "$emulator"; do
  command -v "$tool" >/dev/null || printf 'missing %s\n' "$tool"
done
echo "system $(uname -s)"
echo "machine $(uname -m)"
echo "bits $(getconf LONG_BIT)"
echo "shell_class $(dd if=/bin/sh bs=1 skip=4 count=1 | tr '\001\002' 12)"
# Small images have no getconf, but their C library, when run, tells its version.
{ getconf GNU_LIBC_VERSION || for folder in /lib/$(uname -m)-linux-gnu /lib64 /lib /usr/lib; do
  $folder/libc.so.6 && break
done; } | { read -r line; printf 'libc %s\n' "$line"; }
printf 'board %s\n' "$(tr -d '\000\n' </proc/device-tree/model)"
if cd "$existing"; then
  printf 'physical %s\n' "$(pwd -P)"
  [ -w . ] && echo writable
  printf 'disk %s\n' "$(df -Pk . | tail -n 1)"
fi
for name in cmdline cpuinfo meminfo mounts; do
  cat /proc/$name | while IFS= read -r line; do printf '%s %s\n' $name "$line"; done
done
"""


@dataclass(frozen=True)
class Facts:
    """None, or nothing, stands for what the device would not tell."""

    system: str
    architecture: str
    userland_bits: int | None
    glibc: tuple[int, ...] | None
    board: str
    cpu_features: frozenset[str] | None
    cpu_parts: frozenset[int]
    cores: int | None
    available_memory_bytes: int | None
    # The device's `directory` as an absolute path. It may not exist yet.
    directory: str
    is_writable: bool
    free_disk_bytes: int | None
    file_system: str
    mount_options: frozenset[str]
    is_in_ram: bool
    missing_tools: tuple[str, ...]


@dataclass(frozen=True)
class _Mount:
    source: str = ""
    file_system: str = ""
    options: frozenset[str] = frozenset()


def gather_facts(device: Device) -> Facts:
    emulator = device.emulator[0] if device.emulator else "sh"
    script = assignments(directory=device.directory, tools=TOOLS, emulator=emulator) + _PROBE
    facts = parse_facts(device.run(script, timeout=device.patience).stdout)
    if not facts.directory.startswith("/") or "\0" in facts.directory:
        raise DeviceError(
            f"The login on {device.name} has no home directory. Give the device's `directory` "
            "as an absolute path."
        )
    return facts


def parse_facts(output: str) -> Facts:
    lines = fields(output)
    single = dict(lines)

    def every(key: str) -> list[str]:
        return [value for name, value in lines if name == key]

    def values(file: str, pattern: str) -> list[str]:
        matches = (re.fullmatch(pattern, line) for line in every(file))
        return [match[1] for match in matches if match]

    # A thread may run on any core, so only what all of them have counts.
    features = [frozenset(t.split()) for t in values("cpuinfo", r"(?:flags|Features)\s*:(.*)")]
    parts = values("cpuinfo", r"CPU part\s*: 0x([0-9a-f]{1,4})")
    memory = values("meminfo", r"MemAvailable:\s*([0-9]{1,15}) kB")
    swap = values("meminfo", r"SwapFree:\s*([0-9]{1,15}) kB")
    disk = re.search(r"\s([0-9]{1,15})\s+[0-9]+%\s", single.get("disk", ""))
    mount = _mount_of(single.get("physical", ""), every("mounts"))
    glibc = re.search(
        r"(?:^glibc|release version) ([0-9]{1,3})\.([0-9]{1,3})", single.get("libc", "")
    )
    return Facts(
        system=safe_excerpt(single.get("system", ""), 40),
        architecture=safe_excerpt(single.get("machine", ""), 40),
        userland_bits={"32": 32, "64": 64}.get(single.get("bits", ""))
        or {"1": 32, "2": 64}.get(single.get("shell_class", "")),
        glibc=(int(glibc[1]), int(glibc[2])) if glibc else None,
        board=safe_excerpt(single.get("board", ""), 100),
        cpu_features=frozenset.intersection(*features) if features else None,
        cpu_parts=frozenset(int(part, 16) for part in parts),
        cores=len(values("cpuinfo", r"processor\s*: ([0-9]+)")) or None,
        available_memory_bytes=sum(map(int, memory + swap)) * 1024 if memory else None,
        directory=single.get("directory", ""),
        is_writable="writable" in single and "ro" not in mount.options,
        free_disk_bytes=int(disk[1]) * 1024 if disk else None,
        file_system=safe_excerpt(mount.file_system, 40),
        mount_options=mount.options,
        is_in_ram=_is_in_ram(mount, every("mounts"), single.get("cmdline", "").split()),
        missing_tools=tuple(safe_excerpt(tool, 200) for tool in every("missing")),
    )


def _mount_of(path: str, mounts: list[str]) -> _Mount:
    """The innermost, and then the latest, mount that covers `path`."""
    found, longest = _Mount(), -1
    for words in (line.split(" ") for line in mounts):
        if len(words) >= 4:
            point = _unescaped(words[1]).rstrip("/")
            if f"{path}/".startswith(f"{point}/") and len(point) >= longest:
                found = _Mount(words[0], words[2], frozenset(words[3].split(",")))
                longest = len(point)
    return found


def _is_in_ram(mount: _Mount, mounts: list[str], boot_options: list[str]) -> bool:
    if mount.file_system == "overlay":
        # Raspberry Pi OS mounts the upper layer in its initramfs, where we may not see it.
        if any(each.startswith(("boot=overlay", "overlayroot=tmpfs")) for each in boot_options):
            return True
        for option in mount.options:
            if option.startswith("upperdir="):
                mount = _mount_of(_unescaped(option.removeprefix("upperdir=")), mounts)
    is_ram_disk = mount.source.startswith(("/dev/ram", "/dev/zram"))
    return is_ram_disk or mount.file_system in ("tmpfs", "ramfs", "rootfs")


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)
