"""A real OpenSSH server on 127.0.0.1, standing in for a board.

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
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from edgeinfer.deploy.ssh.address import Address
from edgeinfer.deploy.ssh.config import Login
from edgeinfer.deploy.ssh.device import SshDevice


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

    def __init__(self, folder, *, busybox=False, options=(), launcher=()):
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
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        login = self.folder / "login"
        login.write_text(
            f"export PATH={shlex.quote(self._path)} HOME={shlex.quote(str(self.home))}\n"
            'cd && exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
        )
        self.port = free_port()
        settings = [
            *self._options,
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            # Keeps the login shell from reading the real account's start-up files.
            f'SetEnv "HOME={self.home}"',
            f"ForceCommand exec /bin/sh {shlex.quote(str(login))}",
            *("PidFile none", "StrictModes no", "PermitUserRC no", "MaxStartups 100"),
            *("PasswordAuthentication no", "KbdInteractiveAuthentication no", "UsePAM no"),
        ]
        config, log = self.folder / "sshd_config", self.folder / "sshd.log"
        config.write_text("\n".join(settings) + "\n")
        log.write_text("")
        command = [*self._launcher, need("sshd"), "-D", "-f", config, "-E", log]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        while "Server listening" not in log.read_text():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.01)
        self.trust(self.port)
        return self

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
        }
        return toml_table(f"devices.{name}", **defaults | keys)

    @contextmanager
    def device(self, name="board", *, port=None, directory="~/edgeinfer", **options):
        """A connected SshDevice."""
        address = Address("127.0.0.1", self.user, port or self.port)
        login = Login(address, self.identity, self.known_hosts, Path(os.devnull))
        with SshDevice(name, login, directory=directory, **options) as device:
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
