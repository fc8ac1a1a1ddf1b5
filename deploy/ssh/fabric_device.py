"""A device behind an SSH server, reached through Fabric."""

import logging
import socket
import subprocess
import threading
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
from edgeinfer.deploy.ssh.authentication import Authentication, KeyCannotSign
from edgeinfer.deploy.ssh.config import Hop, Login, route
from edgeinfer.deploy.ssh.host_keys import known_key_types, verify_host_key
from edgeinfer.deploy.ssh.restrictions import USE_OPENSSH, refuse_unsupported, restrict_algorithms
from edgeinfer.deploy.ssh.sessions import PROBES_PER_PATIENCE, too_few_sessions

# With no handler, Python prints Paramiko's tracebacks for failures that we explain ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_BROKEN = (OSError, EOFError, paramiko.SSHException)


class _ChannelProcess(Process):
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


class _Stream:
    """A socket or channel that reports each time that the server is heard."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.on_receive: Callable[[], None] = lambda: None

    def recv(self, size: int) -> bytes:
        data: bytes = self._stream.recv(size)
        self.on_receive()
        return data

    def close(self) -> None:
        # Paramiko's own thread calls this, and would print a traceback if the jump host has gone.
        with suppress(*_BROKEN):
            self._stream.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class FabricDevice(Device):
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
        self._closed = threading.Event()

    def connect(self, interaction: Interaction | None = None, progress: Progress = SILENT) -> None:
        hops = route(self._login)
        for hop in hops:
            refuse_unsupported(hop)
        connection = None
        for hop in hops:
            try:
                with progress.step(f"Connecting to {hop}"):
                    connection = self._log_in(
                        hop, connection, interaction or Interaction(), progress
                    )
            except _BROKEN as error:
                self.close()
                raise DeviceError(f"Cannot reach {self.name} at {hop}: {_why(error)}") from error
        self._connection = connection
        assert connection
        threading.Thread(target=self._probe, args=[connection.transport], daemon=True).start()

    def spawn(self) -> Process:
        # Fabric would quietly reconnect, and carry on without the lock that the old session held.
        if self._closed.is_set() or not (self._connection and self._connection.is_connected):
            raise self.lost()
        try:
            channel = self._connection.transport.open_session()
            channel.exec_command(BOOTSTRAP)
        except paramiko.ChannelException as error:
            raise too_few_sessions(self.name) from error
        except _BROKEN as error:
            raise self.lost() from error
        return _ChannelProcess(channel)

    def close(self) -> None:
        self._closed.set()
        # The outermost socket goes first: that frees every thread that is blocked on it.
        closers, self._closers = self._closers, []
        for close in closers:
            with suppress(*_BROKEN):
                close()

    def _probe(self, transport: paramiko.Transport) -> None:
        """Drop a connection that goes silent, however long the step in progress may take."""
        while transport.is_active() and not self._closed.wait(self.patience / PROBES_PER_PATIENCE):
            # On a slow link the answer waits behind a transfer, so anything heard will do.
            with self.deadline(self.patience) as transport.sock.on_receive, suppress(*_BROKEN):
                transport.global_request("keepalive@openssh.com", wait=True)

    def _log_in(
        self,
        hop: Hop,
        gateway: fabric.Connection | None,
        interaction: Interaction,
        progress: Progress,
    ) -> fabric.Connection:
        authentication = Authentication(hop, interaction)
        while True:
            with suppress(KeyCannotSign):
                return self._open(hop, gateway, authentication, interaction, progress)

    def _open(
        self,
        hop: Hop,
        gateway: fabric.Connection | None,
        authentication: Authentication,
        interaction: Interaction,
        progress: Progress,
    ) -> fabric.Connection:
        timeout = hop.connect_timeout or self.patience
        known_types = known_key_types(hop)
        stream = self._stream(hop, gateway, timeout)
        ip_address = None if gateway or hop.proxy_command else stream.getpeername()[0]

        def transport(stream: Any, **options: Any) -> paramiko.Transport:
            made = paramiko.Transport(stream, **options)
            self._closers.append(made.close)
            security = made.get_security_options()
            restrict_algorithms(hop, security)
            security.key_types = sorted(security.key_types, key=lambda t: t not in known_types)
            return made

        connection = fabric.Connection(
            hop.host,
            user=hop.user,
            port=hop.port,
            # Nothing but what `route` found applies: no fabric.yaml, and no second reading.
            config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
            connect_kwargs={
                "sock": _Stream(stream),
                "timeout": timeout,
                "banner_timeout": timeout,
                "auth_timeout": max(timeout, 30),
                "transport_factory": transport,
                "auth_strategy": authentication,
            },
        )
        # No keys are loaded into the client, so every key comes to this policy.
        connection.client.set_missing_host_key_policy(
            SimpleNamespace(
                missing_host_key=lambda _, __, key: verify_host_key(
                    hop, key, ip_address, interaction, progress
                )
            )
        )
        if self._closed.is_set():
            raise ConnectionAbortedError("interrupted")
        connection.open()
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
        stream = _dial(hop, timeout)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._closers.append(lambda: stream.shutdown(socket.SHUT_RDWR))
        return stream


def _dial(hop: Hop, timeout: float) -> socket.socket:
    source = (hop.bind_address, 0) if hop.bind_address else None
    found = socket.getaddrinfo(hop.host, hop.port, hop.address_family, socket.SOCK_STREAM)
    # In numeric form, which keeps an IPv6 address's interface.
    *others, last = (socket.getnameinfo(entry[4], socket.NI_NUMERICHOST)[0] for entry in found)
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, hop.port), timeout, source)
    return socket.create_connection((last, hop.port), timeout, source)


def _why(error: BaseException) -> str:
    if isinstance(error, socket.gaierror):
        return "the name is not known. Check its spelling, or use the device's IP address."
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused. Check the port, and that its SSH server is running."
    if isinstance(error, paramiko.ChannelException):
        return "the jump host could not connect to it. Check that it is on and on the network."
    if isinstance(error, paramiko.IncompatiblePeer):
        return (
            f"{safe_excerpt(str(error))}. The server has no algorithm that both Fabric and your "
            f"ssh settings allow. Update the server, or {USE_OPENSSH}."
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check that it is on and on the network."
    return "no SSH server answered. Check the address and port, and that the device is on."
