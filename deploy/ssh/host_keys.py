"""Checks a server's key against known_hosts. Left alone, Fabric accepts any key."""

from dataclasses import dataclass
from pathlib import Path
from shlex import join

import paramiko

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.ssh.config import Hop, run_openssh


@dataclass(frozen=True)
class _Entry:
    file: Path
    marker: str
    key_type: str
    key: str


def _entries(hop: Hop) -> list[_Entry]:
    """ssh-keygen matches hashed names and patterns, and reads markers that Paramiko raises on."""
    entries = []
    for file in filter(Path.is_file, hop.user_known_hosts + hop.global_known_hosts):
        found = run_openssh("ssh-keygen", "-F", hop.host_key_name, "-f", str(file))
        for words in map(str.split, found.stdout.splitlines()):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#"):
                entries.append(_Entry(file, marker, words[1], words[2]))
    return entries


def known_key_types(hop: Hop) -> set[str]:
    """The algorithms to ask a server for first, lest it show a key that we do not have."""
    types = {entry.key_type for entry in _entries(hop) if not entry.marker}
    return types | {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in types else types


def verify_host_key(
    hop: Hop, key: paramiko.PKey, interaction: Interaction, progress: Progress
) -> None:
    if _is_known(hop, key):
        return
    with interaction.turn:
        # Another device may have had the same jump host accepted while we waited.
        if _is_known(hop, key):
            return
        shown = f"The host key of {hop.host_key_name} is not known: {_fingerprint(key)}"
        if hop.strictness in ("accept-new", "false"):
            progress.warn(f"{shown}. Your ssh settings accept new keys.")
        elif hop.strictness == "true" or hop.batch_mode or not interaction.is_interactive:
            file = hop.user_known_hosts[0] if hop.user_known_hosts else "known_hosts"
            raise DeviceError(
                f"{shown}\nIf that is the device's key, run this again in a terminal and accept "
                f"it, or add this line to {file}:\n{_line(hop, key)}"
            )
        elif not interaction.confirm(f"{shown}\nTrust it and connect?"):
            raise DeviceError(f"The host key of {hop.host_key_name} was not accepted.")
        if hop.user_known_hosts:
            _remember(hop.user_known_hosts[0], _line(hop, key))


def _is_known(hop: Hop, key: paramiko.PKey) -> bool:
    entries = _entries(hop)
    for entry in entries:
        if entry.marker == "@revoked" and entry.key == key.get_base64():
            raise DeviceError(
                f"The host key of {hop.host_key_name} ({_fingerprint(key)}) is revoked in "
                f"{entry.file}. Give the device a new key."
            )
    plain = [entry for entry in entries if not entry.marker]
    if plain and all(entry.key != key.get_base64() for entry in plain):
        forget = join(["ssh-keygen", "-R", hop.host_key_name, "-f", str(plain[0].file)])
        raise DeviceError(
            f"The host key of {hop.host_key_name} has changed, to {_fingerprint(key)}. Someone "
            f"may be intercepting the connection. If the device was reinstalled, run:\n{forget}"
        )
    return bool(plain)


def _fingerprint(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.fingerprint}"


def _line(hop: Hop, key: paramiko.PKey) -> str:
    return f"{hop.host_key_name} {key.get_name()} {key.get_base64()}"


def _remember(file: Path, line: str) -> None:
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        before = file.read_bytes() if file.is_file() else b""
        with file.open("a", encoding="utf-8") as stream:
            stream.write(("\n" if before and not before.endswith(b"\n") else "") + line + "\n")
    except OSError as error:
        raise UsageError(
            f"Cannot save the host key in {file}: {error.strerror}. Name another file with the "
            "device's known_hosts setting."
        ) from error
