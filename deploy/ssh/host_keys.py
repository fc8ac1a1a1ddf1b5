"""Checks a server's key against known_hosts. Left alone, Fabric accepts any key."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from shlex import join

import paramiko

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.ssh.config import Hop, known_hosts_name, run_openssh
from edgeinfer.deploy.ssh.restrictions import cannot_honour, is_too_short

_KRL_MAGIC = b"SSHKRL\n\0"


@dataclass(frozen=True)
class _Entry:
    file: Path
    marker: str
    key_type: str
    key: str


def _entries(hop: Hop, name: str) -> list[_Entry]:
    """ssh-keygen matches hashed names and patterns, and reads markers that Paramiko raises on."""
    entries = []
    for file in filter(Path.is_file, hop.user_known_hosts + hop.global_known_hosts):
        found = run_openssh("ssh-keygen", "-F", name, "-f", str(file))
        for words in map(str.split, found.stdout.splitlines()):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#"):
                entries.append(_Entry(file, marker, words[1], words[2]))
    return entries


def known_key_types(hop: Hop) -> set[str]:
    """The algorithms to ask a server for first, lest it show a key that we do not have."""
    types = {entry.key_type for entry in _entries(hop, hop.host_key_name) if not entry.marker}
    return types | {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in types else types


def verify_host_key(
    hop: Hop,
    key: paramiko.PKey,
    ip_address: str | None,
    interaction: Interaction,
    progress: Progress,
) -> None:
    """`ip_address` is None for a host behind a proxy."""
    if is_too_short(hop, key):
        raise DeviceError(
            f"The host key of {hop.host_key_name} has {key.get_bits()} bits, and your "
            f"RequiredRSASize is {hop.required_rsa_bits}. Give the device a new key."
        )
    if hop.revoked_host_keys and _is_listed(key, hop.revoked_host_keys):
        raise _revoked(hop.host_key_name, key, hop.revoked_host_keys)
    names = [hop.host_key_name]
    if hop.checks_host_ip and ip_address and ip_address != hop.host:
        ip_name = known_hosts_name(ip_address, hop.port)
        if not _is_known(hop, ip_name, key):
            names.append(ip_name)
    if _is_known(hop, hop.host_key_name, key):
        return
    if hop.verifies_host_key_dns:
        raise cannot_honour(hop, "VerifyHostKeyDNS")
    lines = "\n".join(_line(hop, name, key) for name in names)
    with interaction.turn:
        # Another device may have had the same jump host accepted while we waited.
        if _is_known(hop, hop.host_key_name, key):
            return
        shown = f"The host key of {hop.host_key_name} is not known: {_fingerprint(key)}"
        if hop.strictness in ("accept-new", "false"):
            progress.warn(f"{shown}. Your ssh settings accept new keys.")
        elif hop.strictness == "true" or hop.batch_mode or not interaction.is_interactive:
            file = hop.user_known_hosts[0] if hop.user_known_hosts else "known_hosts"
            would_ask = hop.strictness == "ask" and not hop.batch_mode
            accept = "run this again in a terminal and accept it, or " if would_ask else ""
            raise DeviceError(
                f"{shown}\nIf that is the device's key, {accept}add this to {file}:\n{lines}"
            )
        elif not interaction.confirm(f"{shown}\nTrust it and connect?"):
            raise DeviceError(f"The host key of {hop.host_key_name} was not accepted.")
        if hop.user_known_hosts:
            _remember(hop.user_known_hosts[0], lines)


def _is_known(hop: Hop, name: str, key: paramiko.PKey) -> bool:
    entries = _entries(hop, name)
    for entry in entries:
        if entry.marker == "@revoked" and entry.key == key.get_base64():
            raise _revoked(name, key, entry.file)
    plain = [entry for entry in entries if not entry.marker]
    if plain and all(entry.key != key.get_base64() for entry in plain):
        forget = join(["ssh-keygen", "-R", name, "-f", str(plain[0].file)])
        raise DeviceError(
            f"The host key of {name} has changed, to {_fingerprint(key)}. Someone "
            f"may be intercepting the connection. If the device was reinstalled, run:\n{forget}"
        )
    return bool(plain)


def _is_listed(key: paramiko.PKey, revoked: Path) -> bool:
    """`revoked` is a key revocation list (KRL), or text with a public key on each line."""

    def unreadable(why: str | None) -> UsageError:
        return UsageError(
            f"No host is trusted while your RevokedHostKeys, {revoked}, cannot be read: {why}"
        )

    try:
        listed = revoked.read_bytes()
    except OSError as error:
        raise unreadable(error.strerror) from error
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        krl, public = Path(folder, "krl"), Path(folder, "key.pub")
        if listed.startswith(_KRL_MAGIC):
            krl.write_bytes(listed)
        else:
            made = run_openssh("ssh-keygen", "-k", "-f", str(krl), str(revoked.absolute()))
            if made.returncode:
                raise unreadable(made.stderr.strip())
        public.write_text(f"{key.get_name()} {key.get_base64()}\n")
        answer = run_openssh("ssh-keygen", "-Q", "-f", str(krl), str(public))
    if answer.returncode and "REVOKED" not in answer.stdout:
        raise unreadable(answer.stderr.strip())
    return answer.returncode != 0


def _revoked(name: str, key: paramiko.PKey, file: Path) -> DeviceError:
    return DeviceError(
        f"The host key of {name} ({_fingerprint(key)}) is revoked in {file}. "
        "Give the device a new key."
    )


def _fingerprint(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.fingerprint}"


def _line(hop: Hop, name: str, key: paramiko.PKey) -> str:
    written = paramiko.HostKeys.hash_host(name) if hop.hashes_known_hosts else name
    return f"{written} {key.get_name()} {key.get_base64()}"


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
