"""A release's own commands, and the shell functions that run them on a device."""

import hashlib
import math
import os
import signal
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from edgeinfer.deploy.device import ScriptResult
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.service import SERVICE_FUNCTIONS, unit_name
from edgeinfer.deploy.shell import safe_excerpt

_RESTART_FAILED, _RESTART_HUNG, _UNHEALTHY, _UNSTABLE, _ENDED = range(91, 96)
# From a restart command that succeeded, and had put something in the background.
_BACKGROUNDED = 213


class Hooks(BaseModel):
    """The user's shell commands, as commands/RELEASE.json stores them. Each runs in `current`."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    restart: str | None = None
    # In place of `restart`: the program itself, for systemd to run.
    service: str | None = None
    health_check: str | None = None
    timeout: float = Field(default=30, gt=0, le=3600)
    # Seconds for which the release has to stay healthy.
    stable: float = Field(default=0, ge=0, le=3600)

    @property
    def starts_program(self) -> bool:
        return bool(self.restart or self.service)

    @property
    def can_check(self) -> bool:
        """Whether health can be judged without having just restarted the program."""
        return bool(self.health_check or self.service)

    @property
    def restart_lines(self) -> tuple[str, ...]:
        if self.service:
            return (f"restart the service: {self.service}",)
        return (f"restart: {self.restart}",) if self.restart else ()

    @property
    def health_lines(self) -> tuple[str, ...]:
        lines = (f"check health: {self.health_check}",) if self.health_check else ()
        if self.stable and (self.can_check or self.restart):
            return (*lines, f"check that it stays healthy for {self.stable:g} s")
        return lines


# Every command gets a session of its own, so that it cannot signal our scripts. What it starts
# inherits a mark in its environment, by which an undo finds it with nothing written to the disk.
_FUNCTIONS = r"""
cd "$home" || exit
tick() { read -r now _ </proc/uptime; now=${now%.*}${now#*.}; }
# Not -F, with which BusyBox stops at the first null. A mark has only letters, digits and hyphens.
marked() { grep -ls "EDGEINFER_HOOK=$1" /proc/[0-9]*/environ; }
signal_marked() {
  for file in $(marked "$2"); do
    file=${file%/environ}
    kill -$1 ${file#/proc/}
    kill -$1 -${file#/proc/}
  done 2>/dev/null
  return 0
}
await_end() {
  for _ in 1 2 3 4 5; do
    [ -n "$(marked "$2")" ] || return 0
    signal_marked $1 "$2"
    [ -z "$(marked "$2")" ] || sleep 1
  done
}

# run_hook KIND COMMAND LOG SECONDS. A program must start even if its log has no room.
run_hook() {
  log=$3
  echo >$log && true >$log || log=/dev/null
  tick; due=$((now + $4 * 100))
  EDGEINFER_HOOK=$mark-$1 hook=$2 setsid sh -c \
    'trap : TERM; cd current && eval "unset hook; $hook" || exit; [ -z "$!" ] || exit $0' \
    $backgrounded >>$log 2>&1 </dev/null &
  task=$!
  EDGEINFER_HOOK=$mark-check setsid sh -c 'sleep $0 && kill -9 -$1' $4 $task >/dev/null &
  clock=$!
  wait $task
  ended=$?
  kill -9 $clock; kill -9 -$clock; wait $clock
  tick
  [ $ended != 137 ] || [ $now -lt $due ] || ended=timeout
  [ $ended = 0 ] || [ $ended = $backgrounded ]
} 2>/dev/null

run_restart() {
  [ -z "$unit" ] || { find_user_manager; restart="systemctl --user restart '$unit'"; }
  [ -n "$restart" ] || return 0
  tick; restarted=$now
  run_hook restart "$restart" restart.log $seconds
  started=$task
  case $ended in
    0) ;;
    $backgrounded) [ -n "$health_check" ] || [ $stable = 0 ] || is_watched=1 ;;
    timeout) return $restart_hung ;;
    *) return $restart_failed ;;
  esac
}

is_running() {
  if [ -n "$unit" ]; then
    pid=$(user_systemctl show -p MainPID --value "$unit")
    [ "${pid:-0}" != 0 ] && [ "$pid" = "${first_pid:=$pid}" ]
  elif [ -n "$is_watched" ]; then
    [ -n "$(marked "$mark-restart")" ] || kill -0 -$started
  fi
} 2>/dev/null

passes() {
  [ -n "$health_check" ] || return 0
  run_hook check "$health_check" health.log $1 && return
  # A try that was cut short says less than the one before it.
  [ $ended = timeout ] && [ -n "$complaint" ] || complaint=$(tail -c 2000 $log)
  return 1
}

# require_health SECONDS: the check has this long to pass, and then has to go on passing.
require_health() {
  [ -n "$health_check$unit$is_watched" ] || return 0
  tick; began=$now; left=$seconds
  while :; do
    is_running || return $program_ended
    passes $left && break
    [ $((now - began)) -lt $(($1 * 100)) ] || return $unhealthy
    sleep 1
    tick; left=$((seconds - (now - began) / 100))
    [ $left -gt 0 ] || left=1
  done
  complaint=
  tick; began=$now; asked=$now
  while [ $((asked - began)) -lt $stable ]; do
    sleep 1
    tick; asked=$now
    is_running || return $program_ended
    passes $seconds || return $unstable
  done
}

# Prints what `describe_failure` reads, and exits with the status given.
fail() {
  printf '\n%s%s\n%s%s\n%s' "$token" "$ended" "$token" "$complaint" "$token"
  tail -c 2000 restart.log
  if [ -n "$unit" ]; then
    tick
    journalctl --user-unit="$unit" --since=-$(((now - ${restarted:-0}) / 100 + 1))s \
      --lines=20 --output=cat --no-pager --quiet
  fi
  echo "$token"
  exit $1
} 2>/dev/null
"""


def process_mark(directory: ModelDirectory, release: str) -> str:
    """What the processes that a release's commands start have in their environment."""
    return f"{hashlib.sha256(os.fsencode(directory.path)).hexdigest()[:12]}-{release}"


def hook_script(
    directory: ModelDirectory, release: str, hooks: Hooks, body: str, /, **values: str | int
) -> str:
    """`body` with the functions above, set to run `hooks` for `release`."""
    return directory.script(
        SERVICE_FUNCTIONS + _FUNCTIONS + body,
        mark=process_mark(directory, release),
        restart=hooks.restart or "",
        unit=unit_name(directory) if hooks.service else "",
        health_check=hooks.health_check or "",
        seconds=math.ceil(hooks.timeout),
        # In hundredths of a second, as /proc/uptime counts. A board's clock may jump.
        stable=math.ceil(hooks.stable * 100),
        is_watched="",
        complaint="",
        backgrounded=_BACKGROUNDED,
        restart_failed=_RESTART_FAILED,
        restart_hung=_RESTART_HUNG,
        unhealthy=_UNHEALTHY,
        unstable=_UNSTABLE,
        program_ended=_ENDED,
        **values,
    )


def describe_failure(directory: ModelDirectory, hooks: Hooks, result: ScriptResult) -> str | None:
    """Which of `hooks` failed, with what it and the program printed. None if none did."""
    what = {
        _RESTART_FAILED: "the restart command failed",
        _RESTART_HUNG: f"the restart command had not ended after {hooks.timeout:g} s (it has to "
        "start the application in the background)",
        _UNHEALTHY: f"the health check did not pass within {hooks.timeout:g} s",
        _UNSTABLE: f"the health check passed at first, but failed within {hooks.stable:g} s",
        _ENDED: "the program did not stay running",
    }.get(result.status)
    parts = result.stdout.split(directory.device.token)
    if what is None or len(parts) < 5:
        return None
    status, complaint, output = map(safe_excerpt, parts[1:4])
    if status == str(128 + signal.SIGTERM):
        what += " (it was ended by SIGTERM, as `kill 0` in a script does)"
    if result.status in (_RESTART_FAILED, _RESTART_HUNG):
        complaint, output = output, ""
    text = f"{what}: {complaint}" if complaint else f"{what}."
    if output:
        text += "\nThe program's output:" + "".join(f"\n  {line}" for line in output.split("\n"))
    return text
