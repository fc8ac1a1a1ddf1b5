"""One user at a time in the directory of an application or a model.

A process on the device holds the lock for as long as we keep talking to it. Each contender writes
a claim of its own and then looks for others, so a dead claim is never fought over: it is ignored.
"""

import getpass
import os
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.device import Process
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.shell import safe_excerpt, supervised

# In units of the device's patience: how long a holder outlives a silent connection.
LEASE = 4
# Two who claim at the same instant both step back, and try again at different times.
ATTEMPTS = 6
LONGEST_HOLD_SECONDS = 365 * 24 * 3600
# A shorter link fits in its inode, so the lock can be taken on a full disk.
_OWNER_BYTES = 59
_BUSY = 75

_HOLDER = r"""
mkdir -p "$home" && cd "$home" || exit
require_layout
[ -d locks ] || rm -f locks
create "layout-$layout" && mkdir -p locks objects pending releases work || exit
with_reserve claim $$ "$owner" || exit
for other in locks/*; do
  case $other in "locks/$token".*) continue ;; esac
  if is_live "$other"; then readlink "$other"; rm -f "$mine"; exit $busy; fi
  rm -rf "$other"
done
rm -rf work/*
echo
exec 4<&0
while :; do
  sleep $lease >/dev/null &
  clock=$!
  { read -r _ <&4; heard=$?; kill -9 $clock; exit $heard; } &
  listener=$!
  if wait $clock; then kill -9 $listener; break; fi
  wait $listener || break
done 2>/dev/null
rm -rf "work/$token"-*
for own in locks/"$token".*; do
  [ "$own" != "$mine" ] && is_live "$own" || rm -f "$own"
done
"""

# By device token and path.
_held: set[tuple[str, str]] = set()


@contextmanager
def locked(directory: ModelDirectory) -> Iterator[None]:
    """May be nested. Our scratch space in work/ goes when the outermost one ends."""
    device = directory.device
    key = device.token, directory.path
    if key in _held:
        yield
        return
    with closing(_acquire(directory)) as holder:
        done = threading.Event()

        def keep_alive() -> None:
            with suppress(OSError):
                while not done.wait(device.patience / 2):
                    holder.write(b"\n")

        threading.Thread(target=keep_alive, daemon=True).start()
        _held.add(key)
        try:
            yield
        finally:
            _held.discard(key)
            done.set()
            with device.deadline(device.patience):
                holder.end_input()
                holder.wait()


def _acquire(directory: ModelDirectory) -> Process:
    device = directory.device
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # The user has no passwd entry.
        user = str(os.getuid())
    owner = f"{user}@{socket.gethostname()}".lstrip("-")[:_OWNER_BYTES]
    lease = round(LEASE * device.patience + 1)
    script = directory.script(_HOLDER, owner=owner, lease=lease, busy=_BUSY)
    for attempt in range(ATTEMPTS):
        time.sleep(random.uniform(0, 0.2 * attempt))
        holder = device.start(supervised(script, LONGEST_HOLD_SECONDS, reads_input=True))
        with device.deadline(2 * device.patience):
            answer = next(filter(None, device.output(holder)), b"")
            if answer == b"\n":
                return holder
            with closing(holder):
                result = device.result(holder, answer)
        if result.status != _BUSY:
            device.require(result, f"lock {safe_excerpt(directory.path)}")
    other = safe_excerpt(result.stdout, 100)
    raise DeviceError(
        f"{directory.place} is locked by {other}, who is "
        "deploying or measuring it. Try again when that is done. The lock of a lost connection "
        f"clears by itself, within {lease} s with these settings."
    )
