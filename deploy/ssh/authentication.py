"""Logs in as ssh does: the agent's keys, key files, then a password. No secret is kept."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import paramiko

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.deploy.ssh.agent import AgentKey, agent_keys
from edgeinfer.deploy.ssh.config import Hop
from edgeinfer.deploy.ssh.restrictions import USE_OPENSSH, is_too_short

PASSPHRASE_TRIES = 3
_CERTIFICATE = "-cert-v01@openssh.com"
_RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa")
_IF_SSH_WORKS = f"If ssh itself can log in, {USE_OPENSSH}."


class KeyCannotSign(Exception):
    """Paramiko has dropped the connection over it. On a new one, the login skips that key."""


class Authentication:
    """One login. Paramiko calls `authenticate` once the host key has been checked."""

    def __init__(self, hop: Hop, interaction: Interaction) -> None:
        self._hop = hop
        self._interaction = interaction
        self._may_ask = interaction.is_interactive and not hop.batch_mode
        self._offered: list[str] = []
        self._remarks: list[str] = []
        self._failed_keys: set[str] = set()

    def authenticate(self, transport: paramiko.Transport) -> None:
        user = self._hop.user
        if self._attempt(transport, partial(transport.auth_none, user)):
            return
        with agent_keys(self._hop.agent_socket) as in_agent:
            for key in self._keys(in_agent) if self._allows("publickey") else ():
                if self._offer(transport, key):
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
                    *dict.fromkeys(self._remarks),
                    "Check the user name, and set identity_file or install your key with "
                    "ssh-copy-id.",
                    _IF_SSH_WORKS,
                ]
            )
        )

    def _allows(self, method: str) -> bool:
        return method in self._offered and method in self._hop.methods

    def _offer(self, transport: paramiko.Transport, key: paramiko.PKey) -> bool:
        if key.get_base64() in self._failed_keys or not self._may_sign(transport, key):
            return False
        try:
            self._attempt(transport, partial(transport.auth_publickey, self._hop.user, key))
        except (DeviceError, OSError):
            if not (isinstance(key, AgentKey) and key.failed_to_sign):
                raise
        if isinstance(key, AgentKey) and key.failed_to_sign:
            self._failed_keys.add(key.get_base64())
            self._remarks.append(f"The agent could not sign with {key.fingerprint}.")
            raise KeyCannotSign
        return bool(transport.is_authenticated())

    def _may_sign(self, transport: paramiko.Transport, key: paramiko.PKey) -> bool:
        """Also leaves `transport` only the signatures that the settings allow for this key."""
        if is_too_short(self._hop, key):
            self._remarks.append(f"{key.fingerprint} is shorter than your RequiredRSASize.")
            return False
        key_type = key.public_blob.key_type if key.public_blob else key.get_name()
        suffix = _CERTIFICATE if key_type.endswith(_CERTIFICATE) else ""
        allowed = self._hop.algorithms["PubkeyAcceptedAlgorithms"]
        if key_type.startswith("ssh-rsa"):
            forbidden = [name for name in _RSA_SIGNATURES if name + suffix not in allowed]
            transport.disabled_algorithms["pubkeys"] = forbidden
            ours = set(_RSA_SIGNATURES).intersection(transport.preferred_pubkeys)
            theirs = transport.server_extensions.get("server-sig-algs", b"").decode("latin-1")
            is_allowed = bool(ours.intersection(theirs.split(",")) if theirs else ours)
        else:
            is_allowed = key_type in allowed
        if not is_allowed:
            self._remarks.append(
                f"Your PubkeyAcceptedAlgorithms, or the server's, rule out {key.fingerprint}."
            )
        return is_allowed

    def _attempt(self, transport: paramiko.Transport, login: Callable[[], list[str]]) -> bool:
        try:
            self._offered = login()
        except paramiko.BadAuthenticationType as error:
            self._offered = error.allowed_types
        except paramiko.SSHException:
            if not transport.is_active():
                raise DeviceError(
                    f"{self._hop} closed the connection during the login. If your agent holds "
                    f"many keys, name the right one with identity_file. {_IF_SSH_WORKS}"
                ) from None
        return bool(transport.is_authenticated())

    def _keys(self, agent: list[AgentKey]) -> Iterator[paramiko.PKey]:
        """Named keys come first, as servers allow few tries, and passphrases last."""
        locked = []
        in_agent = {key.get_base64(): key for key in agent}
        for file in filter(Path.is_file, self._hop.identity_files):
            if (public := _public_half(file)) in in_agent:
                yield in_agent.pop(public)
                continue
            try:
                key = paramiko.PKey.from_path(file)
            except TypeError:
                locked.append(file)
            except Exception:  # Each parser has errors of its own for what it does not support.
                self._remarks.append(f"{file} is not a private key that Fabric can read.")
            else:
                yield key
        if not self._hop.identities_only:
            yield from in_agent.values()
        for file in locked:
            if key := self._unlock(file):
                yield key
            else:
                self._remarks.append(
                    f"{file} needs its passphrase, or Fabric cannot decrypt it: load it with "
                    "ssh-add."
                )

    def _unlock(self, file: Path) -> paramiko.PKey | None:
        if not self._may_ask:
            return None
        unlocked = self._interaction.unlocked_keys
        with self._interaction.turn:
            for _ in range(PASSPHRASE_TRIES):
                if file in unlocked:
                    break
                passphrase = self._interaction.ask(f"Passphrase for {file}")
                if not passphrase:
                    unlocked[file] = None
                    break
                try:
                    unlocked[file] = paramiko.PKey.from_path(file, passphrase.encode())
                except ValueError:
                    continue
                except Exception:  # Another passphrase would not help.
                    unlocked[file] = None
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

        for _ in range(self._hop.password_prompts):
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


def _public_half(file: Path) -> str:
    public = file if file.suffix == ".pub" else Path(f"{file}.pub")
    try:
        return public.read_text(errors="replace").split()[1]
    except (OSError, IndexError):
        return ""
