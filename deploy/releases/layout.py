"""The directory of an application, or of a lone model, on a device. See docs/releases.md."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from shlex import join

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.shell import assignments

LAYOUT_VERSION = 1

# A claim on the lock is a link in locks/ named TOKEN.PID.LIFE, whose target says who made it.
# LIFE tells a process from a later one with its number, without trusting the device's clock.
LOCK_FUNCTIONS = r"""
life() {
  { read -r boot </proc/sys/kernel/random/boot_id; read -r stat <"/proc/$1/stat"; } || stat=
  set -- ${stat##*) }
  [ $# -ge 20 ] && [ "$1" != Z ] && echo "$boot-${20}"
} 2>/dev/null
is_live() {
  rest=${1##*/}; rest=${rest#*.}
  case ${rest%%.*} in '' | *[!0-9]*) return 1 ;; esac
  [ -L "$1" ] && lives=$(life "${rest%%.*}") && [ "$lives" = "${rest#*.}" ]
}
"""

# reserve/ holds empty files, whose inodes let a rollback run on a disk that has no others left.
_FUNCTIONS = r"""
with_reserve() { "$@" 2>/dev/null || { rm -f reserve/*; "$@"; }; }
create() { true >>"$1"; }
write_file() {
  [ "$(cat "$1" 2>/dev/null)" != "$2" ] || return 0
  # Through cat, which says why a write failed.
  printf '%s\n' "$2" | cat >"$1.new" && mv -f "$1.new" "$1"
}
claim() { mine=locks/$token.$1.$(life "$1"); ln -s "$2" "$mine"; }
require_lock() {
  for held in locks/"$token".*; do is_live "$held" && return; done
  echo 'the lock was lost while the connection was silent' >&2
  exit 1
}
require_layout() {
  for marker in layout-*; do
    [ ! -e "$marker" ] || [ "$marker" = "layout-$layout" ] && continue
    echo 'a newer edgeinfer laid out this directory; upgrade edgeinfer' >&2
    exit 1
  done
  for name in current previous locks objects pending releases work; do
    [ -e $name ] && [ ! -e "layout-$layout" ] || continue
    printf '%s is not ours; set another `directory`\n' "$home/$name" >&2
    exit 1
  done
}
"""


def folder_name(name: str) -> str:
    if name in ("", ".", "..") or set(name) & {"/", "\0"}:
        raise UsageError(
            f"A model or application cannot be named {name!r}: the name becomes a folder's."
        )
    return name


@dataclass(frozen=True)
class ModelDirectory:
    device: Device
    # The application's name, or the lone model's.
    name: str
    path: str

    @classmethod
    def under(cls, directory: str, device: Device, name: str) -> "ModelDirectory":
        return cls(device, name, posixpath.join(directory, folder_name(name)))

    @property
    def place(self) -> str:
        return f"{self.name} on {self.device.name}"

    def script(self, body: str, **values: str | int) -> str:
        """`body` with the lock's functions, `$home`, and `values` as shell variables."""
        known = assignments(home=self.path, token=self.device.token, layout=LAYOUT_VERSION)
        return known + assignments(**values) + LOCK_FUNCTIONS + _FUNCTIONS + body

    def change(self, body: str, purpose: str, *, timeout: float, **values: str | int) -> str:
        """Run `body` in the directory, if we still hold the lock, and stop at its first error."""
        guarded = f'cd "$home" || exit\nrequire_lock\nset -e\n{body}'
        return self.device.check(self.script(guarded, **values), purpose, timeout=timeout)

    def write(self, texts: Mapping[str, str | None]) -> None:
        """Make small files in the directory, each whole or not at all. None removes one."""
        folders = {posixpath.dirname(path) or "." for path in texts}
        lines = [join(["mkdir", "-p", *sorted(folders)])]
        lines += [
            join(["write_file", path, text.rstrip("\n")] if text else ["rm", "-f", path])
            for path, text in texts.items()
        ]
        names = ", ".join(map(posixpath.basename, texts))
        self.change("\n".join(lines), f"write {names}", timeout=60)
