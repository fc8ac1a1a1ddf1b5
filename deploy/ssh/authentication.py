"""Logs in as ssh does: the agent's keys, key files, then a password. No secret is kept."""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.deploy.ssh.config import Hop

TRIES = 3


class Authentication:
    """One login. Paramiko calls `authenticate` once the host key has been checked."""

    def __init__(self, hop: Hop, interaction: Interaction) -> None:
        self._hop = hop
        self._interaction = interaction
        self._may_ask = interaction.is_interactive and not hop.batch_mode
        self._offered: list[str] = []
        self._remarks: list[str] = []

    def authenticate(self, transport: paramiko.Transport) -> None:
        user = self._hop.user
        if self._attempt(transport, partial(transport.auth_none, user)):
            return
        with _agent_keys(self._hop.agent_socket) as agent_keys:
            for key in self._keys(agent_keys) if self._allows("publickey") else ():
                if self._attempt(transport, partial(transport.auth_publickey, user, key)):
                    return
                if not self._allows("publickey"):
                    break
        if self._may_ask:
            with self._interaction.turn:
                if self._ask_for_password(transport):
                    return
        elif self._allows("password") or self._allows("keyboard-interactive"):
            self._remarks.append("It takes a password, but there is no terminal to ask on.")
        raise DeviceError(
            " ".join(
                [
                    f"{self._hop} refused the login.",
                    *self._remarks,
                    "Check the user name, and set identity_file or install your key with "
                    "ssh-copy-id.",
                ]
            )
        )

    def _allows(self, method: str) -> bool:
        return method in self._offered and method in self._hop.methods

    def _attempt(self, transport: paramiko.Transport, login: Callable[[], list[str]]) -> bool:
        try:
            self._offered = login()
        except paramiko.BadAuthenticationType as error:
            self._offered = error.allowed_types
        except paramiko.SSHException:
            if not transport.is_active():
                raise DeviceError(
                    f"{self._hop} closed the connection during the login. If your agent holds "
                    "many keys, name the right one with identity_file."
                ) from None
        return bool(transport.is_authenticated())

    def _keys(self, agent_keys: tuple[paramiko.PKey, ...]) -> Iterator[paramiko.PKey]:
        """Named keys come first, as servers allow few tries, and passphrases last."""
        locked = []
        in_agent = {key.get_base64(): key for key in agent_keys}
        for file in filter(Path.is_file, self._hop.identity_files):
            public = file if file.suffix == ".pub" else Path(f"{file}.pub")
            words = public.read_text(errors="replace").split() if public.is_file() else []
            if len(words) > 1 and words[1] in in_agent:
                yield in_agent.pop(words[1])
                continue
            try:
                yield paramiko.PKey.from_path(file)
            except TypeError:
                locked.append(file)
            except (OSError, ValueError, paramiko.SSHException, paramiko.UnknownKeyType):
                self._remarks.append(f"{file} is not a private key that can be read.")
        if not self._hop.identities_only:
            yield from in_agent.values()
        for file in locked:
            if key := self._unlock(file):
                yield key
            else:
                self._remarks.append(f"{file} needs its passphrase: load it with ssh-add.")

    def _unlock(self, file: Path) -> paramiko.PKey | None:
        if not self._may_ask:
            return None
        unlocked = self._interaction.unlocked_keys
        with self._interaction.turn:
            for _ in range(TRIES):
                if file in unlocked:
                    break
                passphrase = self._interaction.ask(f"Passphrase for {file}")
                if not passphrase:
                    unlocked[file] = None
                    break
                with suppress(ValueError, paramiko.SSHException):
                    unlocked[file] = paramiko.PKey.from_path(file, passphrase.encode())
            return unlocked.get(file)

    def _ask_for_password(self, transport: paramiko.Transport) -> bool:
        user = self._hop.user

        def answer(title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
            return [
                self._interaction.ask(
                    f"({self._hop}) {safe_excerpt(text, 200).rstrip(':')}", secret=not echo
                )
                for text, echo in prompts
            ]

        for _ in range(TRIES):
            if self._allows("password"):
                password = self._interaction.ask(f"Password for {self._hop}")
                login = partial(transport.auth_password, user, password)
            elif self._allows("keyboard-interactive"):
                # The wait now includes the user's typing.
                transport.auth_timeout = 120
                login = partial(transport.auth_interactive, user, answer)
            else:
                break
            if self._attempt(transport, login):
                return True
        return False


@contextmanager
def _agent_keys(path: str | None) -> Iterator[tuple[paramiko.PKey, ...]]:
    """Paramiko's own Agent cannot be pointed at an IdentityAgent's socket."""
    agent = AgentSSH()
    with closing(socket.socket(socket.AF_UNIX)) as connection:
        # Long enough to touch a hardware key.
        connection.settimeout(60)
        if path:
            with suppress(OSError, paramiko.SSHException):
                connection.connect(path)
                agent._connect(connection)
        yield agent.get_keys()
