"""A device behind an SSH server."""

import logging
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import fabric
import paramiko

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.device import CHUNK_BYTES, Device, Process
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import BOOTSTRAP, safe_excerpt
from edgeinfer.deploy.ssh.authentication import Authentication
from edgeinfer.deploy.ssh.config import Hop, Login, route
from edgeinfer.deploy.ssh.host_keys import known_key_types, verify_host_key

# With no handler, Python prints Paramiko's tracebacks for failures that we explain ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_BROKEN = (OSError, EOFError, paramiko.SSHException)


class _SshProcess(Process):
    """A raw channel: Fabric's `run` takes only text as input, and polls."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def write(self, data: bytes) -> None:
        try:
            self._channel.sendall(data)
        except _BROKEN as error:
            raise BrokenPipeError from error

    def end_input(self) -> None:
        with suppress(*_BROKEN):
            self._channel.shutdown_write()

    def read(self) -> bytes:
        with suppress(*_BROKEN):
            return bytes(self._channel.recv(CHUNK_BYTES))
        return b""

    def wait(self) -> tuple[int | None, bytes]:
        status = self._channel.recv_exit_status()
        stderr = b""
        with suppress(*_BROKEN):
            stderr = self._channel.makefile_stderr("rb").read(CHUNK_BYTES)
        return (None if status < 0 else status), stderr

    def close(self) -> None:
        with suppress(*_BROKEN):
            self._channel.close()


class SshDevice(Device):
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
        self._connection: fabric.Connection | None = None
        self._closers: list[Callable[[], object]] = []
        self._closed = False

    def connect(self, interaction: Interaction | None = None, progress: Progress = SILENT) -> None:
        connection = None
        for hop in route(self._login):
            try:
                with progress.step(f"Connecting to {hop}"):
                    connection = self._open(hop, connection, interaction or Interaction(), progress)
            except _BROKEN as error:
                self.close()
                raise DeviceError(f"Cannot reach {self.name} at {hop}: {_why(error)}") from error
        self._connection = connection

    def spawn(self) -> Process:
        # Fabric would quietly reconnect, and carry on without the lock that the old session held.
        if self._closed or not (self._connection and self._connection.is_connected):
            raise self.lost()
        try:
            channel = self._connection.transport.open_session()
            channel.exec_command(BOOTSTRAP)
        except paramiko.ChannelException as error:
            raise DeviceError(
                f"{self.name} refused another session. edgeinfer needs four at once: raise "
                "MaxSessions in its sshd_config."
            ) from error
        except _BROKEN as error:
            raise self.lost() from error
        return _SshProcess(channel)

    def close(self) -> None:
        self._closed = True
        # The outermost socket goes first: that frees every thread that is blocked on it.
        closers, self._closers = self._closers, []
        for close in closers:
            with suppress(*_BROKEN):
                close()

    def _open(
        self,
        hop: Hop,
        gateway: fabric.Connection | None,
        interaction: Interaction,
        progress: Progress,
    ) -> fabric.Connection:
        timeout = hop.connect_timeout or self.patience
        known_types = known_key_types(hop)

        def transport(stream: Any, **options: Any) -> paramiko.Transport:
            made = paramiko.Transport(stream, **options)
            self._closers.append(made.close)
            security = made.get_security_options()
            security.key_types = sorted(security.key_types, key=lambda t: t not in known_types)
            return made

        connection = fabric.Connection(
            hop.host,
            user=hop.user,
            port=hop.port,
            # Nothing but what `route` found applies: no fabric.yaml, and no second reading.
            config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
            connect_kwargs={
                "sock": self._stream(hop, gateway, timeout),
                "timeout": timeout,
                "banner_timeout": timeout,
                "auth_timeout": max(timeout, 30),
                "transport_factory": transport,
                "auth_strategy": Authentication(hop, interaction),
            },
        )
        # No keys are loaded into the client, so every key comes to this policy.
        connection.client.set_missing_host_key_policy(
            SimpleNamespace(
                missing_host_key=lambda _, __, key: verify_host_key(hop, key, interaction, progress)
            )
        )
        if self._closed:
            raise ConnectionAbortedError("interrupted")
        connection.open()
        connection.transport.set_keepalive(max(1, int(self.patience / 2)))
        return connection

    def _stream(self, hop: Hop, gateway: fabric.Connection | None, timeout: float) -> Any:
        if gateway:
            return gateway.transport.open_channel(
                "direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=timeout
            )
        if hop.proxy_command:
            # Paramiko's ProxyCommand uses no shell, and spins when the command ends.
            ours, theirs = socket.socketpair()
            with theirs:
                proxy = subprocess.Popen(
                    ["/bin/sh", "-c", f"exec {hop.proxy_command}"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                )
            self._closers += [lambda: ours.shutdown(socket.SHUT_RDWR), proxy.kill, proxy.wait]
            return ours
        stream = socket.create_connection((hop.host, hop.port), timeout)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # With keep-alives, this ends a long step soon after the network has gone.
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(self.patience * 2000))
        self._closers.append(lambda: stream.shutdown(socket.SHUT_RDWR))
        return stream


def _why(error: BaseException) -> str:
    if isinstance(error, socket.gaierror):
        return "the name is not known. Check its spelling, or use the device's IP address."
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused. Check the port, and that its SSH server is running."
    if isinstance(error, paramiko.ChannelException):
        return "the jump host could not connect to it. Check that it is on and on the network."
    if isinstance(error, paramiko.IncompatiblePeer):
        return f"{safe_excerpt(str(error))}. Update the device's SSH server."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that it is on and on the network."
    return "no SSH server answered. Check the address and port, and that the device is on."
