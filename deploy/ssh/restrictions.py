"""Holds Paramiko to what the ssh settings allow. Where it cannot be held, we do not connect."""

import paramiko

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.ssh.config import Hop

USE_OPENSSH = 'set transport = "openssh" for the device, which connects with the system\'s ssh'

_UNSUPPORTED = ("KnownHostsCommand", "BindInterface", "ProxyUseFdpass")
# Paramiko's name for each list of algorithms.
_LISTS = {
    "Ciphers": "ciphers",
    "MACs": "digests",
    "KexAlgorithms": "kex",
    "HostKeyAlgorithms": "key_types",
}
# Paramiko knows this key exchange only by the name that it had before RFC 8731.
_STANDARD_NAMES = {"curve25519-sha256@libssh.org": "curve25519-sha256"}


def cannot_honour(hop: Hop, setting: str) -> UsageError:
    return UsageError(
        f"Your ssh settings for {hop.host} have {setting}, which Fabric cannot honour. "
        f"To keep it, {USE_OPENSSH}."
    )


def refuse_unsupported(hop: Hop) -> None:
    for setting in _UNSUPPORTED:
        if setting.lower() in hop.enabled:
            raise cannot_honour(hop, setting)


def restrict_algorithms(hop: Hop, security: paramiko.SecurityOptions) -> None:
    for setting, attribute in _LISTS.items():
        allowed = hop.algorithms[setting]
        usable = [
            name
            for name in getattr(security, attribute)
            if name in allowed or _STANDARD_NAMES.get(name) in allowed
        ]
        if not usable:
            raise cannot_honour(hop, f"{setting} {','.join(allowed)}")
        setattr(security, attribute, usable)


def is_too_short(hop: Hop, key: paramiko.PKey) -> bool:
    return bool(key.get_name().startswith("ssh-rsa") and key.get_bits() < hop.required_rsa_bits)
