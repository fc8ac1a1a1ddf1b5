"""How a user names a host."""

import re
from dataclasses import dataclass

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@\\-]*)@)?"
    r"(?:(?:\[(?P<bracketed>[\w:.%-]+)\]|(?P<name>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"|(?P<ipv6>[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*(?:%[\w.-]+)?))"
)


@dataclass(frozen=True)
class Address:
    host: str
    user: str | None = None
    port: int | None = None


def parse_address(text: str) -> Address:
    """Reads [user@]host[:port]. The ValueError leaves `text` out: it may hold a password."""
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match["port"] or 22) < 65536:
        raise ValueError(
            "write it as host, user@host or user@host:port (a password is asked for, not stored)"
        )
    host = match["bracketed"] or match["name"] or match["ipv6"]
    return Address(host, match["user"], int(match["port"]) if match["port"] else None)
