"""The systemd user service that runs the release in service, from boot on."""

import os
import string

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.shell import safe_excerpt

_NOTHING_TO_RUN = 111
_NO_SYSTEMD, _NO_LINGERING, _NAME_TAKEN = 81, 82, 83

# The unit never changes: each release's command is a file that a switch selects with `current`.
_START = f"""\
# Written by edgeinfer. Runs the `service` command of the release in service.
cd "$(dirname "$0")" && release=$(readlink current) || exit {_NOTHING_TO_RUN}
script=$PWD/commands/${{release##*/}}.sh
[ -f "$script" ] && cd current || exit {_NOTHING_TO_RUN}
exec sh "$script"
"""

_UNIT = """\
# Written by edgeinfer. Put changes in a drop-in: systemctl --user edit {name}
[Unit]
Description=The release in service of %N
# Otherwise a release that kept crashing would bar the start of the one that replaces it.
StartLimitIntervalSec=0

[Service]
ExecStartPre=-/bin/sh {recover}
ExecStart=/bin/sh {start}
Restart=always
RestartSec=2
RestartPreventExitStatus={nothing_to_run}
TimeoutStopSec=10

[Install]
WantedBy=default.target
"""

# A login without PAM, as Dropbear's, does not say where the user's manager listens.
SERVICE_FUNCTIONS = """
find_user_manager() { export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}"; }
user_systemctl() ( find_user_manager; systemctl --user "$@" )
"""

_INSTALL = r"""
command -v systemctl >/dev/null && command -v loginctl >/dev/null || exit $no_systemd
units=${XDG_CONFIG_HOME:-$HOME/.config}/systemd/user
[ ! -f "$units/$unit" ] || grep -qF "$start" "$units/$unit" || exit $name_taken
user=$(id -u)
if [ "$(loginctl show-user -p Linger $user 2>/dev/null)" != Linger=yes ]; then
  loginctl --no-ask-password enable-linger $user || { id -un; exit $no_lingering; }
fi
set -e
mkdir -p "$units"
write_file "$units/$unit" "$text"
user_systemctl daemon-reload
user_systemctl enable "$unit"
"""


def unit_name(directory: ModelDirectory) -> str:
    plain = (string.ascii_letters + string.digits + "_.-").encode()
    name = "".join(chr(b) if b in plain else f"\\x{b:02x}" for b in os.fsencode(directory.name))
    return f"edgeinfer-{name}.service"


def unit_text(directory: ModelDirectory) -> str:
    return _UNIT.format(
        name=unit_name(directory),
        recover=_argument(f"{directory.path}/recover"),
        start=_argument(f"{directory.path}/start"),
        nothing_to_run=_NOTHING_TO_RUN,
    )


def install_service(directory: ModelDirectory) -> None:
    """Enables the unit, and the lingering without which it would stop at logout."""
    device, unit = directory.device, unit_name(directory)
    directory.write({"start": _START})
    script = directory.script(
        SERVICE_FUNCTIONS + _INSTALL,
        unit=unit,
        text=unit_text(directory).rstrip("\n"),
        start=_argument(f"{directory.path}/start"),
        no_systemd=_NO_SYSTEMD,
        no_lingering=_NO_LINGERING,
        name_taken=_NAME_TAKEN,
    )
    result = device.run(script, timeout=120)
    problem = {
        _NO_SYSTEMD: "has no systemd with logind, which `service` needs. Set `restart` instead.",
        _NO_LINGERING: "would stop the service at logout, and not start it at boot: enabling "
        f"lingering failed ({result.complaint}). Run this there, once: sudo loginctl "
        f"enable-linger {safe_excerpt(result.stdout, 100)}",
        _NAME_TAKEN: f"already has a {unit}, for another `directory`. Disable it with "
        "`systemctl --user disable --now` and delete it from ~/.config/systemd/user, or use "
        "another name.",
    }.get(result.status)
    if problem:
        raise DeviceError(f"{device.name} {problem}")
    device.require(result, f"install {unit}")


def _argument(path: str) -> str:
    """Quoted for a unit's command line, where % and $ are special too."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"}
    return '"' + "".join(escapes.get(each, each) for each in path) + '"'
