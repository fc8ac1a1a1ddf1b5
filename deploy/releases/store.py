"""Files kept on a device under their SHA-256, so that none is sent twice."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.progress import Advance, Progress
from edgeinfer.deploy.device import ConnectionLost
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.shell import fields

# BusyBox's sha256sum on a slow SD card.
_HASHED_BYTES_PER_SECOND = 1_000_000

_SURVEY = """
cd "$home/objects" 2>/dev/null || exit 0
for name in $wanted; do
  if [ -f $name ]; then
    set -- $(sha256sum <$name)
    [ "$1" = "${name%.x}" ] && echo "$name whole" && continue
  fi
  if [ -f $name.part ]; then set -- $(ls -ln $name.part); echo "$name $5"; fi
done
"""

# Releases are hard links into the store, so an object with one link belongs to none.
_COLLECT = """
for object in objects/*; do
  name=${object#objects/}
  case " $wanted " in *" ${name%.part} "*) continue ;; esac
  [ -f "$object" ] || continue
  set -- $(ls -ln "$object")
  [ "$2" != 1 ] || rm -f "$object"
done
"""

_ACCEPT = """
cd objects
set -- $(sha256sum <$name.part)
if [ "$1" != "${name%.x}" ]; then rm -f $name.part; echo damaged; exit; fi
chmod $mode $name.part
mv -f $name.part $name
"""


@dataclass(frozen=True)
class Transfer:
    """A file that the device lacks, and how much of it a broken transfer left there."""

    item: Item
    offset: int

    @property
    def remaining(self) -> int:
        return self.item.size - self.offset


def hashing_seconds(size: int) -> float:
    return 60 + size / _HASHED_BYTES_PER_SECOND


def _names(items: Sequence[Item]) -> str:
    return " ".join(item.object_name for item in items)


def survey(directory: ModelDirectory, items: Sequence[Item]) -> list[Transfer]:
    """What has to be sent. Stored files are hashed again, as SD cards decay. Changes nothing."""
    output = directory.device.check(
        directory.script(_SURVEY, wanted=_names(items)),
        "check the stored files",
        timeout=hashing_seconds(sum(item.size for item in items)),
    )
    stored = dict(fields(output))
    transfers = []
    for name, item in {item.object_name: item for item in items}.items():
        state = stored.get(name, "")
        if state != "whole":
            arrived = int(state) if re.fullmatch("[0-9]{1,18}", state) else 0
            transfers.append(Transfer(item, arrived if arrived <= item.size else 0))
    return transfers


def collect_garbage(directory: ModelDirectory, keep: Sequence[Item]) -> None:
    directory.change(_COLLECT, "remove unused files", timeout=120, wanted=_names(keep))


def send(
    directory: ModelDirectory, transfer: Transfer, advance: Advance, progress: Progress
) -> int:
    """Upload a file, check it there and store it. Returns the bytes sent."""
    device, item = directory.device, transfer.item
    part = f"{directory.path}/objects/{item.object_name}.part"
    try:
        if transfer.remaining or not transfer.offset:
            device.put(item.local, part, offset=transfer.offset, advance=advance)
    except ConnectionLost:
        raise
    except DeviceError:
        # Half a file must not keep the application's disk full.
        device.run(f"rm -f {quote(part)}", timeout=60)
        raise
    verdict = directory.change(
        _ACCEPT,
        f"store {item.path}",
        timeout=hashing_seconds(item.size),
        name=item.object_name,
        mode="555" if item.is_executable else "444",
    )
    if not verdict:
        return transfer.remaining
    if transfer.offset:
        progress.note(f"The part of {item.path} that {device.name} had was damaged.")
        advance(-item.size)
        return transfer.remaining + send(directory, Transfer(item, 0), advance, progress)
    raise DeviceError(
        f"{item.path} arrived on {device.name} with the wrong checksum, and was discarded. "
        "Try again; if it repeats, suspect the device's storage."
    )


def link(directory: ModelDirectory, items: Sequence[Item], root: str, scratch: str) -> None:
    """Make the tree `root` out of stored files, and an empty folder `scratch`."""
    folders = sorted({posixpath.dirname(item.path) for item in items})
    lines = [join(["mkdir", "-p", scratch]), join(["mkdir", "-p", root])]
    lines += [f'mkdir -p "$root"/{quote(folder)}' for folder in folders if folder]
    lines += [f'ln objects/{item.object_name} "$root"/{quote(item.path)}' for item in items]
    directory.change("\n".join(lines), "put the release together", timeout=120, root=root)
