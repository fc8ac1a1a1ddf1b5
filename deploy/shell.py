"""Shell text going to a device, and text coming back from one."""

import math
import os
from shlex import quote

# The only text that the user's login shell parses, which may be fish or csh. The script itself
# follows as the first line of standard input, so a line that was cut short runs nothing.
BOOTSTRAP = """exec sh -c 'IFS= read -r line && eval "$(printf %b "$line")"'"""

# Sets our output apart from whatever the login scripts print.
START_MARK = b"--edgeinfer--\n"

TIMED_OUT = 124
HEARTBEAT = b"\0"

# An SSH server leaves a command running when its client goes. So each script gets a process
# group of its own, which is killed when `clock` runs out or, as the connection closes, when
# standard input ends. The script travels in the environment, where `pgrep -f` cannot match it.
# It runs without setsid too, so that the preflight can report that as missing. The heartbeat also
# notices when the job or this shell is killed outright, and ends what is left.
_SUPERVISOR = """\
exec 3<&0
sleep {seconds} >/dev/null 2>&1 3<&- &
clock=$!
script={script} $(command -v setsid) sh -c \\
  's=$script; unset script; (eval "$s"); s=$?; kill -9 $1 2>/dev/null; exit $s' sh $clock \\
  {input} 3<&- &
job=$!
lifeline= heart= expired=
if {watch_input}; then
  {{ read -r _ <&3; kill -9 $job; kill -9 -$job; kill -9 $clock; }} >/dev/null 2>&1 &
  lifeline=$!
fi
if {heartbeat}; then
  while sleep 1 >/dev/null && printf '\\0'; do
    kill -0 $$ || {{ kill -9 $job; kill -9 -$job; kill -9 $clock $lifeline; break; }}
    kill -0 $job || kill -9 $clock
  done 2>/dev/null 3<&- &
  heart=$!
fi
{{
  wait $clock && expired=1 && kill -9 $job
  wait $job
  status=$?
  [ $status = 0 ] || kill -9 -$job
  kill -9 $lifeline $heart
}} 2>/dev/null
[ -z "$expired" ] || status={timed_out}
[ $status = 0 ] || (eval {on_failure}) </dev/null 3<&-
exit $status
"""


def supervised(
    script: str, seconds: float, *, reads_input: bool, on_failure: str = "", heartbeat: bool = False
) -> bytes:
    """The line that makes BOOTSTRAP run `script` for at most `seconds`.

    A script that reads its input has to end when that does. `on_failure` runs on the device, for
    as long again, after the script has failed or was stopped, even if we are no longer connected.
    With `heartbeat`, HEARTBEAT is printed every second while either runs.
    """
    afterwards = _supervisor(on_failure, seconds, True, ":", heartbeat) if on_failure else ":"
    whole = _supervisor(script, seconds, reads_input, afterwards, heartbeat)
    text = f"echo {START_MARK.decode()}{whole}"
    return os.fsencode(text.replace("\\", "\\\\").replace("\n", "\\n") + "\n")


def _supervisor(
    script: str, seconds: float, reads_input: bool, on_failure: str, heartbeat: bool
) -> str:
    return _SUPERVISOR.format(
        seconds=math.ceil(seconds),
        script=quote(script),
        input="<&3" if reads_input else "</dev/null",
        watch_input="false" if reads_input else "true",
        heartbeat="true" if heartbeat else "false",
        timed_out=TIMED_OUT,
        on_failure=quote(on_failure),
    )


def assignments(**values: str | int) -> str:
    """Shell variables for the top of a script: the one way that users' text gets into it."""
    return "".join(f"{name}={quote(str(value))}\n" for name, value in values.items())


def safe_excerpt(text: str, limit: int = 2000) -> str:
    """The end of a device's text, with nothing left in it that a terminal would act on."""
    text = text.strip()
    if len(text) > limit:
        text = "..." + text[-limit:]
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def fields(output: str) -> list[tuple[str, str]]:
    """Reads the `key value` lines that our scripts print."""
    parts = (line.partition(" ") for line in output.split("\n") if line)
    return [(key, value.strip()) for key, _, value in parts]
