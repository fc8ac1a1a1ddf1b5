"""A device reached through the system's ssh: one ControlMaster, and a client for each script."""

import math
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.device import CHUNK_BYTES, ConnectionLost, Device, Process
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import BOOTSTRAP, safe_excerpt
from edgeinfer.deploy.ssh.askpass import Askpass
from edgeinfer.deploy.ssh.config import Hop, Login, files_option, is_home_moved, resolve, ssh_flags
from edgeinfer.deploy.ssh.sessions import PROBES_PER_PATIENCE, too_few_sessions

# The exit status of ssh itself when it fails. A script may have it too.
_SSH_FAILED = 255
_SESSION_REFUSED = b"Session open refused by peer"
# On top of the time to connect: enough to touch a hardware key.
_LOGIN_SECONDS = 30

# Runs ssh until standard input has a line or closes, as it does even if we are killed. Then the
# folder goes, and the process group with any proxy in it.
_LIFELINE = """\
folder=$1; shift
exec 3<&0
{ read -r _ <&3; rm -rf "$folder"; kill -9 0; } >/dev/null 2>&1 &
exec ssh "$@" </dev/null 3<&-
"""

# Whatever an entry for interactive use says, this connection carries our scripts alone.
_MASTER_OPTIONS = (
    "ControlMaster=yes",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "Tunnel=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "LogLevel=INFO",
)


class _ClientProcess(Process):
    """Talks over a socket: unlike a pipe, it can be shut while another thread is blocked on it."""

    def __init__(self, command: list[str], is_connected: Callable[[], bool], device: str) -> None:
        self._is_connected, self._device = is_connected, device
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self._stream, theirs = socket.socketpair()
        with theirs:
            self._client = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._stderr,
                start_new_session=True,
            )

    def write(self, data: bytes) -> None:
        try:
            self._stream.sendall(data)
        except OSError:
            if not self._stderr.closed and _SESSION_REFUSED in self._read_stderr():
                raise too_few_sessions(self._device) from None
            raise

    def end_input(self) -> None:
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_WR)

    def read(self) -> bytes:
        with suppress(OSError):
            return self._stream.recv(CHUNK_BYTES)
        return b""

    def wait(self) -> tuple[int | None, bytes]:
        status = self._client.wait()
        stderr = self._read_stderr()
        if status < 0 or (status == _SSH_FAILED and not self._is_connected()):
            return None, stderr
        if status == _SSH_FAILED and _SESSION_REFUSED in stderr:
            raise too_few_sessions(self._device)
        return status, stderr

    def close(self) -> None:
        with self._stream, suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        self._client.kill()
        self._client.wait()
        self._stderr.close()

    def _read_stderr(self) -> bytes:
        return os.pread(self._stderr.fileno(), CHUNK_BYTES, 0)


class OpenSshDevice(Device):
    """Call `connect` first. A device that was closed, or lost, stays so."""

    def __init__(
        self,
        name: str,
        login: Login,
        *,
        directory: str,
        emulator: tuple[str, ...] = (),
        patience: float = 30,
    ) -> None:
        super().__init__(name, emulator, directory)
        self.patience = patience
        self._login = login
        self._master: subprocess.Popen[bytes] | None = None
        self._closed = False
        # Closing may come from another thread while the master is being started.
        self._state = threading.Lock()

    def connect(self, interaction: Interaction | None = None, progress: Progress = SILENT) -> None:
        hop, interaction = resolve(self._login), interaction or Interaction()
        self._folder = _private_folder()
        try:
            with (
                progress.step(f"Connecting to {hop}"),
                closing(Askpass(self._folder, interaction, progress)) as askpass,
            ):
                master = self._start_master(hop, interaction, askpass)
                self._await_login(hop, master, askpass)
        except BaseException:
            self.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        for line in self._said().splitlines():
            if line.startswith(("Warning: Permanently added", "Failed to add the host")):
                progress.warn(f"ssh: {line.removeprefix('Warning: ')}")

    def spawn(self) -> Process:
        if self._closed or not self._master or self._master.poll() is not None:
            raise self.lost()
        return _ClientProcess([*self._client(), BOOTSTRAP], self._is_connected, self.name)

    def close(self) -> None:
        with self._state:
            was_closed, self._closed = self._closed, True
            if self._master and not was_closed:
                # A line, since a forked child of ours may hold the pipe open.
                self._master.communicate(b"\n")

    def lost(self) -> ConnectionLost:
        if self._master and re.search(r"^Timeout, server .* not responding", self._said(), re.M):
            self._went_silent = True
        return super().lost()

    def _start_master(
        self, hop: Hop, interaction: Interaction, askpass: Askpass
    ) -> subprocess.Popen[bytes]:
        options = [*_MASTER_OPTIONS, *self._options(hop)]
        if not interaction.is_interactive:
            options.append("BatchMode=yes")
        arguments = [
            *ssh_flags(self._login, self._folder),
            *(f"-o{option}" for option in options),
            *("-N", "-T", "-S", str(self._folder / "socket"), "--", self._login.address.host),
        ]
        if hop.user_known_hosts:
            # ssh makes no folder but the account's own ~/.ssh, and says so if it cannot save.
            with suppress(OSError):
                hop.user_known_hosts[0].parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._state, (self._folder / "log").open("wb") as log:
            if self._closed:
                raise self.lost()
            # In a session of its own, ssh has no terminal to ask on and outlives a Ctrl-C.
            self._master = subprocess.Popen(
                ["/bin/sh", "-c", _LIFELINE, "sh", str(self._folder), *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | askpass.environment,
                start_new_session=True,
            )
            return self._master

    def _options(self, hop: Hop) -> list[str]:
        interval = math.ceil(self.patience / PROBES_PER_PATIENCE)
        options = [
            f"ServerAliveInterval={interval}",
            f"ServerAliveCountMax={math.ceil(self.patience / interval)}",
        ]
        # Behind a proxy, the limit would include the time to type a jump host's password.
        if not (hop.connect_timeout or hop.proxy_command or hop.proxy_jump):
            options.append(f"ConnectTimeout={math.ceil(self.patience)}")
        # With `no`, ssh would carry on past a key that has changed or is marked as revoked.
        if hop.strictness == "false":
            options.append("StrictHostKeyChecking=accept-new")
        # Versions before 8.7 do not know this name.
        if "forkafterauthentication" in hop.enabled:
            options.append("ForkAfterAuthentication=no")
        if self._login.known_hosts or is_home_moved():
            options.append(files_option("UserKnownHostsFile", hop.user_known_hosts))
        if is_home_moved():
            # Naming any, even `none`, keeps ssh from the default keys in the account's home.
            keys = [[file] for file in hop.identity_files if file.is_file()] or [[]]
            options += [files_option("IdentityFile", key) for key in keys]
        return options

    def _await_login(self, hop: Hop, master: subprocess.Popen[bytes], askpass: Askpass) -> None:
        """The master makes its socket once it has logged in."""
        allowed = (hop.connect_timeout or self.patience) + _LOGIN_SECONDS
        due = time.monotonic() + allowed
        while not (self._folder / "socket").exists():
            if master.poll() is not None or time.monotonic() > due:
                raise self._failed_login(hop)
            if askpass.serve(0.01):
                due = time.monotonic() + allowed

    def _failed_login(self, hop: Hop) -> DeviceError:
        said = self._said()
        if "Host key verification failed" in said or re.search("Host key .* revoked", said):
            what = f"The host key of {hop} was not accepted."
            if "you have requested strict" not in said and "revoked" not in said.lower():
                what += " If it is a new one, run this in a terminal, where ssh asks about it."
        elif "Permission denied (" in said or "Too many authentication failures" in said:
            what = (
                f"{hop} refused the login. Check the user name, and set identity_file or install "
                "your key with ssh-copy-id. A password or passphrase needs a terminal."
            )
        elif not said or "timed out" in said:
            what = f"Cannot reach {self.name} at {hop}: no SSH server answered."
        else:
            what = f"Cannot reach {self.name} at {hop}."
        return DeviceError(f"{what}\nssh said: {said}" if said else what)

    def _said(self) -> str:
        with suppress(FileNotFoundError):
            log = (self._folder / "log").read_bytes()
            return safe_excerpt(log.decode(errors="replace").replace("\r", ""))
        return ""

    def _client(self, *flags: str) -> list[str]:
        # Without the master, ssh would log in afresh, and carry on without the lock that the old
        # connection held. A proxy that fails prevents that.
        alone = ["-F", os.devnull, "-oProxyCommand=false"]
        return ["ssh", *alone, "-T", "-S", str(self._folder / "socket"), *flags, "device"]

    def _is_connected(self) -> bool:
        check = subprocess.run(
            self._client("-O", "check"), stdin=subprocess.DEVNULL, capture_output=True
        )
        if check.returncode and self._master:
            # It logs why before it ends.
            with suppress(subprocess.TimeoutExpired):
                self._master.wait(1)
        return check.returncode == 0


def _private_folder() -> Path:
    # A socket's path has to be short, and ssh passes that of its settings to a shell unquoted.
    is_plain = re.fullmatch(r"[\w/.-]{1,60}", tempfile.gettempdir(), re.ASCII)
    return Path(tempfile.mkdtemp(prefix="edgeinfer-", dir=None if is_plain else "/tmp"))
