"""What OpenSSH would do for a host. `ssh -G` tells: Paramiko's own reader ignores Include."""

import getpass
import os
import pwd
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.deploy.ssh.address import Address, parse_address

MAX_JUMPS = 8


@dataclass(frozen=True)
class Login:
    """What edgeinfer.toml says. Each field overrides the ssh settings."""

    address: Address
    identity_file: Path | None = None
    known_hosts: Path | None = None
    ssh_config: Path | None = None


@dataclass(frozen=True)
class Hop:
    """One SSH server on the way to a device, or the device itself."""

    host: str
    port: int
    user: str
    host_key_name: str
    # A newly accepted key goes into the first of the user's files.
    user_known_hosts: tuple[Path, ...]
    global_known_hosts: tuple[Path, ...]
    # StrictHostKeyChecking as `ssh -G` prints it: true, ask, accept-new or false.
    strictness: str
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None
    methods: frozenset[str]
    batch_mode: bool
    connect_timeout: float | None
    proxy_command: str | None

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" + (f" port {self.port}" if self.port != 22 else "")


def route(login: Login) -> list[Hop]:
    """The jump hosts in the order that they are reached, then the device."""
    if login.identity_file and not login.identity_file.is_file():
        raise UsageError(f"The identity_file {login.identity_file} does not exist.")
    hops: list[Hop] = []
    pending = [login.address]
    while pending:
        if len(hops) > MAX_JUMPS:
            raise UsageError(
                f"The ProxyJump settings for {login.address.host} form a loop. "
                "Give the jump host `ProxyJump none`."
            )
        address = pending.pop()
        options = _options(address, login.ssh_config, None if hops else login.identity_file)
        hop = _hop(address.host, options)
        # As in ssh, only the first of a list of jump hosts has its own proxy settings read.
        if pending:
            hop = replace(hop, proxy_command=None)
        elif options["proxyjump"]:
            pending = _jump_hosts(_expand(options["proxyjump"][0], address.host, options))
        if login.known_hosts:
            also = hop.user_known_hosts if hops else ()
            hop = replace(hop, user_known_hosts=(login.known_hosts, *also))
        hops.insert(0, hop)
    return hops


def run_openssh(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=60,
        )
    except FileNotFoundError:
        raise ToolError(
            f"Reading your ssh settings needs {command[0]}. "
            "Install it with: sudo apt install openssh-client"
        ) from None
    except subprocess.TimeoutExpired:
        raise ToolError(f"{command[0]} hangs. Look for `Match exec` in ~/.ssh/config.") from None


def _jump_hosts(text: str) -> list[Address]:
    try:
        return [parse_address(jump) for jump in text.split(",")]
    except ValueError as error:
        raise UsageError(f"Cannot read a ProxyJump host in your ssh settings: {error}") from None


def _account_home() -> Path:
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def _options(address: Address, config: Path | None, identity: Path | None) -> dict[str, list[str]]:
    # ssh ignores $HOME. We follow it, so that ~ means one thing here and in edgeinfer.toml.
    if config is None and Path.home() != _account_home():
        in_home = Path.home() / ".ssh" / "config"
        config = in_home if in_home.exists() else Path(os.devnull)
    given = {"-F": config, "-l": address.user, "-p": address.port}
    flags = [word for flag, value in given.items() if value for word in (flag, str(value))]
    if identity:
        flags += ["-i", str(identity)]
    result = run_openssh("ssh", "-G", "-T", *flags, "--", address.host)
    if result.returncode:
        raise UsageError(f"ssh rejects the settings for {address.host}: {result.stderr.strip()}")
    options: dict[str, list[str]] = defaultdict(list)
    for line in result.stdout.splitlines():
        key, _, value = line.partition(" ")
        if value != "none" or key == "identityagent":
            options[key].append(value)
    return options


def _expand(text: str, alias: str, options: dict[str, list[str]]) -> str:
    """Fills in the tokens that `ssh -G` leaves."""
    tokens = {
        "%": "%",
        "d": str(Path.home()),
        "h": options["hostname"][0],
        "i": str(os.getuid()),
        "n": alias,
        "p": options["port"][0],
        "r": options["user"][0],
        "u": getpass.getuser(),
    }
    return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)


def _hop(alias: str, options: dict[str, list[str]]) -> Hop:
    def first(key: str) -> str:
        return options[key][0] if options[key] else ""

    def path(text: str) -> Path:
        found = Path(os.path.expandvars(_expand(text, alias, options))).expanduser()
        if found.is_relative_to(_account_home() / ".ssh"):
            return Path.home() / found.relative_to(_account_home())
        return found

    def paths(key: str) -> tuple[Path, ...]:
        # ssh joins them with spaces, which a name may hold too.
        return tuple(path(text) for text in re.split(" (?=[/~])", first(key)) if text)

    host, port = first("hostname"), int(first("port"))
    agent = first("identityagent")
    switches = {
        "publickey": "pubkeyauthentication",
        "keyboard-interactive": "kbdinteractiveauthentication",
        "password": "passwordauthentication",
    }
    if agent in ("", "SSH_AUTH_SOCK", "$SSH_AUTH_SOCK"):
        agent_socket = os.environ.get("SSH_AUTH_SOCK")
    else:
        agent_socket = None if agent == "none" else str(path(agent))
    return Hop(
        host=host,
        port=port,
        user=first("user"),
        host_key_name=first("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        user_known_hosts=paths("userknownhostsfile"),
        global_known_hosts=paths("globalknownhostsfile"),
        strictness=first("stricthostkeychecking"),
        identity_files=tuple(map(path, options["identityfile"])),
        identities_only=first("identitiesonly") == "yes",
        agent_socket=agent_socket,
        methods=frozenset(m for m, key in switches.items() if first(key) not in ("no", "false")),
        batch_mode=first("batchmode") == "yes",
        connect_timeout=float(first("connecttimeout") or 0) or None,
        proxy_command=_expand(first("proxycommand"), alias, options) or None,
    )
