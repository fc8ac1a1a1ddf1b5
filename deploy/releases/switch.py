"""Moves `current`, restarts the application and checks its health, or undoes all three.

The device does the undoing by itself, so it happens even when the connection has gone. pending/
records a switch that is not yet confirmed, for `recover` or the next deploy to undo after a power
cut. The switch is confirmed at the moment when pending/previous leaves it.
"""

from contextlib import suppress
from dataclasses import dataclass

from edgeinfer.core.errors import CheckFailed, DeviceError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.device import ConnectionLost, ScriptResult
from edgeinfer.deploy.releases.history import History, read_history
from edgeinfer.deploy.releases.hooks import Hooks, describe_failure, hook_script, process_mark
from edgeinfer.deploy.releases.layout import LOCK_FUNCTIONS, ModelDirectory
from edgeinfer.deploy.releases.service import unit_name
from edgeinfer.deploy.steps import Step

# `sync` waits for everything that is on its way to the SD card, ours or not.
SYNC_SECONDS = 600
# A release in service has had its time to start, and a dead one should not wait long.
_SECONDS_BEFORE_REVIVAL = 2
_OLD_RESTART_FAILED = "the-restart-failed"


@dataclass(frozen=True)
class Release:
    name: str
    hooks: Hooks


# Renaming a link into its folder replaces the old one atomically; `mv -T` is not everywhere. All
# that an undo needs is made before `current` moves, so that it only renames and removes.
_SWITCH = """
require_lock
# Keeps others out until the undoing has ended too.
with_reserve claim $PPID "$(readlink "$held")" || exit
if [ -n "$staged" ]; then
  with_reserve ln -s "$release" pending/added && mv "$staged" "$release" || exit
fi
old=$(readlink current) || old=none
rm -f work/current &&
  with_reserve ln -s "$release" work/current &&
  with_reserve ln -s "$old" pending/current &&
  with_reserve ln -s "$old" pending/previous &&
  sync || exit
with_reserve create pending/moved && mv -f work/current . && sync || exit
[ -z "$leaving_unit" ] || user_systemctl stop "$leaving_unit"
if [ -n "$leaving_mark" ]; then await_end TERM "$leaving_mark"; await_end KILL "$leaving_mark"; fi
if [ -n "$restart$unit" ]; then
  # The old program may go on writing to its log.
  create restart.log && mv -f restart.log pending/
  with_reserve create restart.log
fi 2>/dev/null
run_restart && require_health $seconds || {
  status=$?
  [ -z "$started" ] || kill -9 -$started 2>/dev/null
  fail $status
}
if [ "$old" = none ]; then rm pending/previous; else mv -f pending/previous .; fi && sync || exit
rm -f pending/* "$mine"
"""

_UNDO_FUNCTIONS = """
point_back() {
  [ "$1" != "$(readlink current)" ] || return 0
  if [ "$1" = none ]; then rm -f current
  elif [ "$1" = "$(readlink pending/current)" ]; then mv -f pending/current .
  else rm -f pending/current && ln -s "$1" pending/current && mv -f pending/current .
  fi && sync
}
forget_switch() {
  if added=$(readlink pending/added) && [ "$added" != "$(readlink current)" ]; then
    rm -rf "releases/${added##*/}" "commands/${added##*/}".*
  fi
  rm -f pending/previous
  rm -rf pending/*
  sync
}
"""

# It prints only at its end: with the connection gone, printing would kill it.
_UNDO = """
[ -n "$(ls pending)" ] || exit 0
require_lock
claim $PPID "$(readlink "$held")" 2>/dev/null
status=0
if old=$(readlink pending/previous); then
  if [ -f pending/moved ] || [ "$old" != "$(readlink current || echo none)" ]; then
    await_end KILL "$failed_mark"
    [ -z "$failed_unit" ] || user_systemctl stop "$failed_unit" >/dev/null 2>&1
    point_back "$old" || exit
    if [ -f pending/restart.log ]; then
      mv -f restart.log failed.log
      mv -f pending/restart.log .
    fi 2>/dev/null
    [ "$old" = none ] || run_restart || status=$?
  fi
fi
forget_switch
rm -f "$mine"
[ $status = 0 ] || echo $old_restart_failed
"""

_REVIVE = """
require_lock
with_reserve claim $PPID "$(readlink "$held")" || exit
mv -f restart.log failed.log 2>/dev/null
run_restart && require_health $seconds
status=$?
rm -f "$mine"
[ $status = 0 ] || fail $status
"""

RECOVER_SCRIPT = f"""\
# Written by edgeinfer. Run it before the application starts: it undoes a switch that a power cut
# left unconfirmed, and does nothing while a deploy is at work.
{LOCK_FUNCTIONS}{_UNDO_FUNCTIONS}
cd "$(dirname "$0")" || exit
[ -n "$(ls pending)" ] || exit 0
for claim in locks/*; do
  if is_live "$claim"; then exit 0; fi
done
if old=$(readlink pending/previous); then
  point_back "$old" || exit
  echo "edgeinfer: undid a switch that was never confirmed; in service: $old"
fi
forget_switch
"""


def switch_step(
    directory: ModelDirectory,
    new: Release,
    old: Release | None,
    *,
    staged: str = "",
    stops_old: bool = False,
) -> Step:
    """Puts `new` in service in place of `old`. `staged` is the tree of a new release.

    `stops_old` says that a different restart command may not know the old release's program.
    """
    leaving = None
    if old and old.hooks.starts_program:
        changes_manager = bool(old.hooks.service) != bool(new.hooks.service)
        if changes_manager or (stops_old and new.hooks.restart not in (None, old.hooks.restart)):
            leaving = old
    return Step(
        f"put release {new.name} in service" + (f", in place of {old.name}" if old else ""),
        lambda _: _switch(directory, new, old, leaving, staged),
        (
            *([f"stop what release {leaving.name} started"] if leaving else []),
            *new.hooks.restart_lines,
            *new.hooks.health_lines,
        ),
    )


def keep_step(
    directory: ModelDirectory, release: Release, progress: Progress, *, restart_unchecked: bool
) -> Step:
    """Checks the release in service, and restarts it if it is not healthy.

    With `restart_unchecked`, one whose health cannot be checked is restarted too.
    """
    hooks = release.hooks
    details: tuple[str, ...] = ()
    if hooks.can_check:
        details = (*hooks.health_lines, *(f"if that fails, {each}" for each in hooks.restart_lines))
    elif restart_unchecked:
        details = (*hooks.restart_lines, *hooks.health_lines)
    return Step(
        f"leave release {release.name} in service",
        lambda _: _keep(directory, release, progress) if details else None,
        details,
    )


def undo_steps(
    directory: ModelDirectory, history: History, settings: Hooks, progress: Progress
) -> list[Step]:
    """Undoes the switch, if any, that was neither confirmed nor undone."""
    if history.pending is None:
        return []
    old = release_of(history, history.settled().current, settings)
    moved_to = history.current if history.current != history.settled().current else None
    failed = release_of(history, moved_to or history.pending.added, settings)

    def undo(_: object) -> None:
        progress.warn(f"{directory.device.name}: undoing a switch that was never confirmed.")
        _undo(directory, failed, old)

    return [Step("undo a switch that was never confirmed", undo)]


def release_of(history: History, name: str | None, settings: Hooks) -> Release | None:
    return Release(name, history.hooks_of(name, settings)) if name else None


def health_problem(directory: ModelDirectory, release: Release, seconds: float) -> str | None:
    """Why the release in service is not healthy, if it has not become so after `seconds`."""
    if not release.hooks.can_check:
        return None
    name, hooks = release.name, release.hooks
    result = directory.device.run(
        hook_script(directory, name, hooks, "require_health $wait || fail $?", wait=int(seconds)),
        timeout=_limit(hooks),
        on_failure=hook_script(directory, name, hooks, 'signal_marked KILL "$mark-check"'),
        heartbeat=True,
    )
    problem = describe_failure(directory, hooks, result)
    if problem is None:
        directory.device.require(result, "run the health check")
    return problem


def _switch(
    directory: ModelDirectory,
    new: Release,
    old: Release | None,
    leaving: Release | None,
    staged: str,
) -> None:
    device = directory.device
    script = hook_script(
        directory,
        new.name,
        new.hooks,
        _SWITCH,
        release=f"releases/{new.name}",
        staged=staged,
        started="",
        leaving_unit=_unit(directory, leaving),
        leaving_mark=process_mark(directory, leaving.name) if leaving else "",
    )
    try:
        result = device.run(
            script,
            timeout=_limit(new.hooks, (old or new).hooks),
            on_failure=_undo_script(directory, new, old),
            heartbeat=True,
        )
    except ConnectionLost as error:
        # It may be only our shell that was killed there, and with it the device's own undo.
        with suppress(DeviceError):
            _undo(directory, new, old)
        raise ConnectionLost(
            f"{error} The switch to release {new.name} was under way: unless it had passed its "
            "checks, the device undoes it. `edgeinfer status` shows what is in service."
        ) from error
    if result.ok:
        return
    cause = describe_failure(directory, new.hooks, result)
    failure = (
        f"With release {new.name} on {device.name}, {cause}"
        if cause
        else device.explain(result, f"put release {new.name} in service")
    )
    try:
        aftermath = _aftermath(directory, new, old, result)
    except DeviceError as error:
        raise type(error)(f"{failure}\n{error}") from error
    raise (CheckFailed if cause else DeviceError)(f"{failure}\n{aftermath}")


def _aftermath(
    directory: ModelDirectory, new: Release, old: Release | None, result: ScriptResult
) -> str:
    if read_history(directory).pending:
        result = _undo(directory, new, old)
    if read_history(directory).current == new.name:
        return "It had passed its checks by then, and stays in service."
    if old is None:
        return "It was withdrawn. There was no earlier release, so none is in service."
    if result.stdout.rstrip().endswith(_OLD_RESTART_FAILED):
        return (
            f"Rolled back to release {old.name}, but restarting failed with it too: see "
            f"restart.log in {directory.path}."
        )
    if health_problem(directory, old, old.hooks.timeout):
        return f"Rolled back to release {old.name}, which fails the health check too."
    return f"Rolled back to release {old.name}."


def _keep(directory: ModelDirectory, release: Release, progress: Progress) -> None:
    device, hooks = directory.device, release.hooks
    subject = f"Release {release.name} is already in service on {device.name}, but"
    seconds = min(hooks.timeout, _SECONDS_BEFORE_REVIVAL) if hooks.starts_program else hooks.timeout
    problem = health_problem(directory, release, seconds)
    if hooks.starts_program and (problem or not hooks.can_check):
        if problem:
            output = problem.partition("\nThe program's output:")
            progress.warn(f"{subject} is not healthy, so it is restarted.{output[1]}{output[2]}")
        script = hook_script(directory, release.name, hooks, _REVIVE)
        result = device.run(script, timeout=_limit(hooks), heartbeat=True, finishes_alone=True)
        problem = describe_failure(directory, hooks, result)
        if problem is None:
            device.require(result, f"restart release {release.name}")
    if problem:
        raise CheckFailed(f"{subject} {problem}")


def _undo(directory: ModelDirectory, failed: Release | None, old: Release | None) -> ScriptResult:
    result = directory.device.run(
        _undo_script(directory, failed, old),
        timeout=_limit(old.hooks if old else Hooks()),
        heartbeat=True,
        finishes_alone=True,
    )
    if not result.ok:
        raise DeviceError(
            f"{directory.device.explain(result, 'undo the switch')}\nCheck the device's storage; "
            "`edgeinfer rollback` tries again."
        )
    return result


def _undo_script(directory: ModelDirectory, failed: Release | None, old: Release | None) -> str:
    old = old or Release("none", Hooks())
    return hook_script(
        directory,
        old.name,
        old.hooks,
        _UNDO_FUNCTIONS + _UNDO,
        failed_mark=process_mark(directory, failed.name if failed else "unknown"),
        failed_unit=_unit(directory, failed),
        old_restart_failed=_OLD_RESTART_FAILED,
    )


def _unit(directory: ModelDirectory, release: Release | None) -> str:
    return unit_name(directory) if release and release.hooks.service else ""


def _limit(*hooks: Hooks) -> float:
    """The restart, the wait for health, and the last check of a stable period."""
    return SYNC_SECONDS + max(3 * each.timeout + each.stable for each in hooks)
