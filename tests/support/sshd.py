"""A real OpenSSH or Dropbear server on 127.0.0.1, standing in for a board.

It has throwaway keys, a home folder of its own and no SFTP. Neither it nor the settings that it
hands out read the real ~/.ssh.
"""

import getpass
import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from edgeinfer.deploy.ssh.address import Address
from edgeinfer.deploy.ssh.config import Login
from edgeinfer.deploy.ssh.fabric_device import FabricDevice
from edgeinfer.deploy.ssh.openssh_device import OpenSshDevice

TRANSPORTS = {"fabric": FabricDevice, "openssh": OpenSshDevice}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_key(path, kind="ed25519", passphrase=""):
    # One round keeps an encrypted key quick to open.
    command = ["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-C", "", "-f", path]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return path


def public_key(path):
    return Path(f"{path}.pub").read_text().strip()


def toml_table(title, **keys):
    """Keys whose value is None are left out."""
    pairs = ((key, value) for key, value in keys.items() if value is not None)
    lines = (f"{key} = {json.dumps(value, default=str)}\n" for key, value in pairs)
    return f"[{title}]\n{''.join(lines)}\n"


def wait_until(condition, describe=lambda: "it never happened"):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.03)


def need(program):
    found = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        pytest.skip(f"{program} is not installed")
    return found


class Sshd:
    """Use it as a context manager. `folder` has to be new or empty."""

    LISTENING, LOGGED_IN = "Server listening", "Accepted"

    def __init__(self, folder, *, busybox=False, options=(), launcher=(), transport="fabric"):
        self.transport = transport
        self._logging_in = threading.Lock()
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.user = getpass.getuser()
        self.known_hosts = self.folder / "known_hosts"
        self.authorized_keys = self.folder / "authorized_keys"
        # Programs here come first on the board's PATH.
        self.tools = self.folder / "tools"
        self._options, self._launcher = options, launcher
        for made in (self.home, self.tools):
            made.mkdir(parents=True)
        self.host_key = make_key(self.folder / "host_key")
        self.identity = make_key(self.folder / "identity")
        self.authorized_keys.write_text(public_key(self.identity) + "\n")
        self.known_hosts.touch()
        self._path = f"{self.tools}:{self._busybox() if busybox else os.environ['PATH']}"
        # The real one would wait for everything that other tests have written.
        self.replace_tool("sync", ":")

    def _busybox(self):
        applets = self.folder / "busybox"
        applets.mkdir()
        subprocess.run([need("busybox"), "--install", "-s", applets], check=True)
        return applets

    def replace_tool(self, name, script):
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def trust(self, port):
        with self.known_hosts.open("a") as stream:
            stream.write(f"[127.0.0.1]:{port} {public_key(self.host_key)}\n")

    def __enter__(self):
        login = self.folder / "login"
        login.write_text(
            f"export PATH={shlex.quote(self._path)} HOME={shlex.quote(str(self.home))}\n"
            'cd && exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        self.port = free_port()
        self.log = self.folder / "sshd.log"
        self.log.write_text("")
        command = self._command(f"exec /bin/sh {shlex.quote(str(login))}")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._launcher, *command], stdin=subprocess.DEVNULL, stderr=log
            )
        while self.LISTENING not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.01)
        self.trust(self.port)
        return self

    def _command(self, forced_command):
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        settings = [
            *self._options,
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            # Keeps the login shell from reading the real account's start-up files.
            f'SetEnv "HOME={self.home}"',
            f"ForceCommand {forced_command}",
            *("PidFile none", "StrictModes no", "PermitUserRC no", "MaxStartups 100"),
            *("PasswordAuthentication no", "KbdInteractiveAuthentication no", "UsePAM no"),
        ]
        config = self.folder / "sshd_config"
        config.write_text("\n".join(settings) + "\n")
        return [need("sshd"), "-D", "-f", config, "-E", self.log]

    def logins(self):
        return self.log.read_text().count(self.LOGGED_IN)

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait()

    def settings(self, name, **keys):
        """The [devices.NAME] table of edgeinfer.toml for this server."""
        defaults = {
            "host": f"{self.user}@127.0.0.1",
            "port": self.port,
            "identity_file": self.identity,
            "known_hosts": self.known_hosts,
            "ssh_config": os.devnull,
            # Left out by default, so that released versions can read the table too.
            "transport": None if self.transport == "fabric" else self.transport,
        }
        return toml_table(f"devices.{name}", **defaults | keys)

    @contextmanager
    def device(self, name="board", *, port=None, directory="~/edgeinfer", **options):
        """A connected device."""
        address = Address("127.0.0.1", self.user, port or self.port)
        login = Login(address, self.identity, self.known_hosts, Path(os.devnull))
        with TRANSPORTS[self.transport](name, login, directory=directory, **options) as device:
            # Dropbear takes five unfinished logins from one address.
            with self._logging_in:
                device.connect()
            yield device

    def processes(self):
        """The command lines of all that runs on this board, which its HOME gives away."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                variables = (process / "environ").read_bytes().split(b"\0")
                if os.fsencode(f"HOME={self.home}") in variables:
                    found.append((process / "cmdline").read_bytes().replace(b"\0", b" ").decode())
        return found

    def wait_until_idle(self):
        wait_until(lambda: not self.processes(), self.processes)


class Dropbear(Sshd):
    """A small image: Dropbear, and no tools but BusyBox's."""

    LISTENING, LOGGED_IN = "Not backgrounding", "auth succeeded"

    def __init__(self, folder, **keys):
        super().__init__(folder, **keys | {"busybox": True})
        # It stands in for the board's CPU.
        if emulator := shutil.which("qemu-aarch64"):
            (self.tools / "qemu-aarch64").symlink_to(emulator)

    def _command(self, forced_command):
        # Dropbear reads authorized_keys only from an account's home, so it gets its own passwd.
        preload = "LD_PRELOAD=libnss_wrapper.so"
        if subprocess.run(["env", preload, "true"], capture_output=True).stderr:
            pytest.skip("libnss-wrapper is not installed")
        account = self.folder / "account"
        (account / ".ssh").mkdir(mode=0o700, parents=True, exist_ok=True)
        account.chmod(0o700)
        self.authorized_keys = self.authorized_keys.rename(account / ".ssh" / "authorized_keys")
        self.authorized_keys.chmod(0o600)
        (account / "passwd").write_text(
            f"{self.user}:x:{os.getuid()}:{os.getgid()}::{account}:/bin/sh\n"
        )
        (account / "group").write_text(f"{self.user}:x:{os.getgid()}:\n")
        key = self.folder / "dropbear_key"
        convert = [need("dropbearconvert"), "openssh", "dropbear", self.host_key, key]
        subprocess.run(convert, check=True, capture_output=True)
        return [
            *("env", preload, f"NSS_WRAPPER_PASSWD={account}/passwd"),
            f"NSS_WRAPPER_GROUP={account}/group",
            *(need("dropbear"), "-F", "-E", "-s", "-r", key, "-P", self.folder / "pid"),
            *("-p", f"127.0.0.1:{self.port}", "-c", forced_command),
        ]
