"""A model's directory on a device. docs/releases.md describes it."""

import posixpath
from dataclasses import dataclass

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.shell import assignments

LAYOUT_VERSION = 1

# A claim on the lock is a link in locks/ named TOKEN.PID.LIFE, whose target says who made it.
# LIFE tells a process from a later one with its number, without trusting the device's clock.
_FUNCTIONS = r"""
life() {
  { read -r boot </proc/sys/kernel/random/boot_id; read -r stat <"/proc/$1/stat"; } || stat=
  set -- ${stat##*) }
  [ $# -ge 20 ] && [ "$1" != Z ] && echo "$boot-${20}"
} 2>/dev/null
is_live() {
  rest=${1##*/}; rest=${rest#*.}
  [ "$(life "${rest%%.*}")" = "${rest#*.}" ]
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


@dataclass(frozen=True)
class ModelDirectory:
    device: Device
    model: str
    path: str

    @classmethod
    def under(cls, directory: str, device: Device, model: str) -> "ModelDirectory":
        if model in ("", ".", "..") or set(model) & {"/", "\0"}:
            raise UsageError(f"A model cannot be named {model!r}: the name becomes a folder's.")
        return cls(device, model, posixpath.join(directory, model))

    def script(self, body: str, **values: str | int) -> str:
        """`body` with the lock's functions, `$home`, and `values` as shell variables."""
        known = assignments(home=self.path, token=self.device.token, layout=LAYOUT_VERSION)
        return known + assignments(**values) + _FUNCTIONS + body

    def change(self, body: str, purpose: str, *, timeout: float, **values: str | int) -> str:
        """Run `body` in the directory, if we still hold the lock, and stop at its first error."""
        guarded = f'cd "$home" || exit\nrequire_lock\nset -e\n{body}'
        return self.device.check(self.script(guarded, **values), purpose, timeout=timeout)
