"""Moves `current`, restarts the application and checks its health, or undoes all three.

The device does the undoing by itself, so it happens even when the connection has gone. pending/
records a switch that is not yet confirmed, for the next deploy to undo after a power cut.
"""

import math
from dataclasses import dataclass

from edgeinfer.core.errors import CheckFailed, DeviceError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.device import ConnectionLost, ScriptResult
from edgeinfer.deploy.releases.history import History, read_history
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.shell import TIMED_OUT, safe_excerpt

# `sync` waits for everything that is on its way to the SD card, ours or not.
SYNC_SECONDS = 600
_RESTART_FAILED, _RESTART_HUNG, _UNHEALTHY = 91, 92, 93
_OLD_RESTART_FAILED = "the-restart-failed"


@dataclass(frozen=True)
class Hooks:
    """The user's shell commands. Each runs in `current` and has `timeout` seconds."""

    restart: str | None = None
    health_check: str | None = None
    timeout: float = 30


_FUNCTIONS = """
cd "$home" || exit
# Renaming a link into its folder replaces the old one atomically; `mv -T` is not everywhere.
point() { rm -f pending/current && ln -s "$1" pending/current && mv -f pending/current .; }
within_time() {
  sleep $seconds &
  clock=$!
  { "$1"; ended=$?; kill -9 $clock; exit $ended; } &
  task=$!
  if wait $clock; then return $timed_out; fi
  wait $task
} >/dev/null 2>&1
# A new shell that writes to a file: what it leaves running must not keep our connection open.
run_hook() ( cd current && export hook="$1" && exec sh -c 'eval "unset hook; $hook"' )
run_restart() { run_hook "$restart" >restart.log 2>&1; }
await_health() {
  until run_hook "$health_check" >health.new 2>&1; do
    mv -f health.new health.log
    sleep 1
  done
  rm -f health.new
}
require_health() {
  [ -n "$health_check" ] || return 0
  rm -f health.log
  within_time await_health && return
  [ -f health.log ] || mv -f health.new health.log
  tail -n 20 health.log >&2
  exit $unhealthy
}
"""

_SWITCH = """
require_lock
# Keeps others out until the undoing has ended too.
claim $PPID "$(readlink "$held")" || exit
if [ -n "$staged" ]; then
  ln -s "$release" pending/added && mv "$staged" "$release" || exit
fi
ln -s "$(readlink current || echo none)" pending/previous && sync || exit
: >pending/moved && point "$release" && sync || exit
if [ -n "$restart" ]; then
  within_time run_restart
  case $? in
    0) ;;
    $timed_out) tail -n 20 restart.log >&2; exit $restart_hung ;;
    *) tail -n 20 restart.log >&2; exit $restart_failed ;;
  esac
fi
require_health
if [ "$(readlink pending/previous)" = none ]; then rm pending/previous
else mv -f pending/previous .
fi && sync || exit
rm -f pending/* "$mine"
"""

_UNDO = """
[ -n "$(ls pending)" ] || exit 0
require_lock
if old=$(readlink pending/previous); then
  if [ "$old" = none ]; then rm -f current
  elif [ "$old" != "$(readlink current)" ]; then point "$old"
  fi && sync || exit
fi
restarted=0
if [ -f pending/moved ] && [ -L current ] && [ -n "$restart" ]; then
  within_time run_restart
  restarted=$?
fi
if added=$(readlink pending/added) && [ "$added" != "$(readlink current)" ]; then
  rm -rf "releases/${added##*/}"
fi
rm -f pending/*
sync
[ $restarted = 0 ] || echo $old_restart_failed
# Failing has the process group killed, which only a restart that hangs deserves.
[ $restarted != $timed_out ]
"""


def switch(
    directory: ModelDirectory, release: str, old: str | None, hooks: Hooks, *, staged: str = ""
) -> None:
    """Put `release` in service in place of `old`. `staged` is the tree of a new release."""
    device = directory.device
    script = _script(directory, hooks, _SWITCH, release=f"releases/{release}", staged=staged)
    try:
        result = device.run(
            script, timeout=_limit(hooks), on_failure=_script(directory, hooks, _UNDO)
        )
    except ConnectionLost as error:
        raise ConnectionLost(
            f"{error} The switch to release {release} was under way: unless it had passed its "
            "checks, the device undoes it. `edgeinfer status` shows what is in service."
        ) from error
    if result.ok:
        return
    if result.status not in (_RESTART_FAILED, _RESTART_HUNG, _UNHEALTHY):
        device.require(result, f"put release {release} in service")
    failure, aftermath = _describe(result, hooks), _aftermath(directory, old, hooks, result)
    raise CheckFailed(f"With release {release} on {device.name}, {failure}\n{aftermath}")


def settled_history(directory: ModelDirectory, hooks: Hooks, progress: Progress) -> History:
    """The releases, once any switch that a power cut interrupted is undone. Needs the lock."""
    history = read_history(directory)
    if not history.is_unconfirmed:
        return history
    progress.warn(f"{directory.device.name}: undoing a switch that was never confirmed.")
    script = _script(directory, hooks, _UNDO)
    result = directory.device.run(script, timeout=_limit(hooks))
    if _OLD_RESTART_FAILED not in result.stdout:
        directory.device.require(result, "undo an unfinished switch")
    return read_history(directory)


def health_problem(directory: ModelDirectory, hooks: Hooks) -> str | None:
    """Why the release in service is not healthy, if it is not."""
    script = _script(directory, hooks, "require_health")
    result = directory.device.run(script, timeout=hooks.timeout + directory.device.patience)
    if result.status == _UNHEALTHY:
        return _describe(result, hooks)
    directory.device.require(result, "run the health check")
    return None


def _aftermath(
    directory: ModelDirectory, old: str | None, hooks: Hooks, result: ScriptResult
) -> str:
    history = read_history(directory)
    if history.is_unconfirmed or history.current != old:
        raise DeviceError(
            f"On {directory.device.name}, {_describe(result, hooks)}\nUndoing the switch failed "
            "too. Check the device's storage; `edgeinfer rollback` tries again."
        )
    if old is None:
        return "It was withdrawn. There was no earlier release, so none is in service."
    if _OLD_RESTART_FAILED in result.stdout:
        return f"Rolled back to release {old}, but restarting failed with it too."
    if health_problem(directory, hooks):
        return f"Rolled back to release {old}, which fails the health check too."
    return f"Rolled back to release {old}."


def _describe(result: ScriptResult, hooks: Hooks) -> str:
    what = {
        _RESTART_FAILED: "the restart command failed",
        _RESTART_HUNG: f"the restart command had not ended after {hooks.timeout:g} s (it has to "
        "start the application in the background)",
        _UNHEALTHY: f"the health check did not pass within {hooks.timeout:g} s",
    }[result.status]
    said = safe_excerpt(result.stderr)
    return f"{what}: {said}" if said else f"{what}."


def _limit(hooks: Hooks) -> float:
    return SYNC_SECONDS + 2 * hooks.timeout


def _script(directory: ModelDirectory, hooks: Hooks, body: str, **values: str) -> str:
    return directory.script(
        _FUNCTIONS + body,
        restart=hooks.restart or "",
        health_check=hooks.health_check or "",
        seconds=math.ceil(hooks.timeout),
        timed_out=TIMED_OUT,
        restart_failed=_RESTART_FAILED,
        restart_hung=_RESTART_HUNG,
        unhealthy=_UNHEALTHY,
        old_restart_failed=_OLD_RESTART_FAILED,
        **values,
    )
