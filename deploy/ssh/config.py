"""What OpenSSH would do for a host. `ssh -G` tells: Paramiko's own reader ignores Include."""

import os
import pwd
import re
import socket
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.deploy.ssh.address import Address, parse_address

MAX_JUMPS = 8
SYSTEM_CONFIG = Path("/etc/ssh/ssh_config")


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
    revoked_host_keys: Path | None
    hashes_known_hosts: bool
    checks_host_ip: bool
    verifies_host_key_dns: bool
    required_rsa_bits: int
    # What is allowed, by the name of the setting, such as Ciphers.
    algorithms: Mapping[str, tuple[str, ...]]
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent_socket: str | None
    methods: frozenset[str]
    password_prompts: int
    batch_mode: bool
    address_family: socket.AddressFamily
    bind_address: str | None
    connect_timeout: float | None
    proxy_command: str | None
    proxy_jump: str | None
    # The lower-case names of the settings that have a value other than `no` or `none`.
    enabled: frozenset[str]

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" + (f" port {self.port}" if self.port != 22 else "")


def route(login: Login) -> list[Hop]:
    """The jump hosts in the order that they are reached, then the device."""
    hops: list[Hop] = []
    pending = [login.address]
    while pending:
        if len(hops) > MAX_JUMPS:
            raise UsageError(
                f"The ProxyJump settings for {login.address.host} form a loop. "
                "Give the jump host `ProxyJump none`."
            )
        address = pending.pop()
        hop = resolve(Login(address, ssh_config=login.ssh_config) if hops else login)
        # As in ssh, only the first of a list of jump hosts has its own proxy settings read.
        if pending:
            hop = replace(hop, proxy_command=None)
        elif hop.proxy_jump:
            pending = _jump_hosts(hop.proxy_jump)
        if hops and login.known_hosts:
            hop = replace(hop, user_known_hosts=(login.known_hosts, *hop.user_known_hosts))
        hops.insert(0, hop)
    return hops


def resolve(login: Login) -> Hop:
    """The settings of one host."""
    if login.identity_file and not login.identity_file.is_file():
        raise UsageError(f"The identity_file {login.identity_file} does not exist.")
    host = login.address.host
    _account()  # Says more than ssh does when there is none.
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        result = run_openssh("ssh", "-G", "-T", *ssh_flags(login, Path(folder)), "--", host)
    if result.returncode:
        said = result.stderr.strip().replace(folder, str(Path.home() / ".ssh"))
        raise UsageError(f"ssh rejects the settings for {host}: {said}")
    options: dict[str, list[str]] = defaultdict(list)
    for line in result.stdout.splitlines():
        key, _, value = line.partition(" ")
        if value != "none" or key == "identityagent":
            options[key].append(value)
    hop = _hop(host, options)
    return replace(hop, user_known_hosts=(login.known_hosts,)) if login.known_hosts else hop


def ssh_flags(login: Login, scratch: Path) -> list[str]:
    """What tells ssh the login's user, port, key and configuration file."""
    given = {
        "-F": login.ssh_config or (_config_of_home(scratch) if is_home_moved() else None),
        "-l": login.address.user,
        "-p": login.address.port,
        "-o": login.identity_file and files_option("IdentityFile", [login.identity_file]),
    }
    return [word for flag, value in given.items() if value for word in (flag, str(value))]


def files_option(name: str, files: Iterable[Path]) -> str:
    """An argument for `ssh -o`, in which spaces, quotes and % stand for themselves."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", str(file)).replace("%", "%%") for file in files)
    return f"{name}=" + (" ".join(f'"{text}"' for text in escaped) or "none")


def is_home_moved() -> bool:
    """ssh ignores $HOME. We follow it, so that ~ means one thing here and in edgeinfer.toml."""
    return _account_home() != Path.home()


def known_hosts_name(host: str, port: int) -> str:
    return host if port == 22 else f"[{host}]:{port}"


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


def _account() -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(os.getuid())
    except KeyError:
        raise ToolError(
            f"User ID {os.getuid()} has no entry in /etc/passwd, and ssh does not run without one. "
            "Add the user. In a container, you can mount the host's file with "
            "`-v /etc/passwd:/etc/passwd:ro`."
        ) from None


def _account_home() -> Path:
    return Path(_account().pw_dir)


def _config_of_home(scratch: Path) -> Path:
    """$HOME's settings and then the system's, which `ssh -F` would otherwise leave out."""
    parts = []
    for file in (Path.home() / ".ssh" / "config", SYSTEM_CONFIG):
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                parts.append(file.read_bytes())
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
    joined = scratch / "config"
    joined.write_bytes(b"\nMatch all\n".join(parts))
    return joined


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
        "u": _account().pw_name,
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
        whole = [path(text) for text in re.split(" (?=[/~])", first(key)) if text]
        words = filter(os.path.isfile, map(path, first(key).split()))
        return tuple(dict.fromkeys([*whole, *words]))

    host, port = first("hostname"), int(first("port"))
    enabled = frozenset(key for key in options if first(key) not in ("", "no", "false"))
    agent = first("identityagent")
    switches = {
        "publickey": "pubkeyauthentication",
        "keyboard-interactive": "kbdinteractiveauthentication",
        "password": "passwordauthentication",
    }
    preferred = first("preferredauthentications").split(",")
    methods = {method for method, key in switches.items() if key in enabled}
    algorithms = {
        name: first(name.lower())
        for name in ("Ciphers", "MACs", "KexAlgorithms", "HostKeyAlgorithms")
    }
    # The second name is that of OpenSSH before 8.5.
    accepted = first("pubkeyacceptedalgorithms") or first("pubkeyacceptedkeytypes")
    algorithms["PubkeyAcceptedAlgorithms"] = accepted
    families = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
    if agent in ("", "SSH_AUTH_SOCK", "$SSH_AUTH_SOCK"):
        agent_socket = os.environ.get("SSH_AUTH_SOCK")
    else:
        agent_socket = None if agent == "none" else str(path(agent))
    return Hop(
        host=host,
        port=port,
        user=first("user"),
        host_key_name=first("hostkeyalias") or known_hosts_name(host, port),
        user_known_hosts=paths("userknownhostsfile"),
        global_known_hosts=paths("globalknownhostsfile"),
        strictness=first("stricthostkeychecking"),
        revoked_host_keys=path(first("revokedhostkeys")) if first("revokedhostkeys") else None,
        hashes_known_hosts="hashknownhosts" in enabled,
        checks_host_ip="checkhostip" in enabled,
        verifies_host_key_dns="verifyhostkeydns" in enabled,
        required_rsa_bits=int(first("requiredrsasize") or 1024),
        algorithms={name: tuple(listed.split(",")) for name, listed in algorithms.items()},
        identity_files=tuple(map(path, options["identityfile"])),
        identities_only="identitiesonly" in enabled,
        agent_socket=agent_socket,
        methods=frozenset(methods.intersection(preferred) if any(preferred) else methods),
        password_prompts=int(first("numberofpasswordprompts")),
        batch_mode="batchmode" in enabled,
        address_family=families.get(first("addressfamily"), socket.AF_UNSPEC),
        bind_address=first("bindaddress") or None,
        connect_timeout=float(first("connecttimeout") or 0) or None,
        proxy_command=_expand(first("proxycommand"), alias, options) or None,
        proxy_jump=_expand(first("proxyjump"), alias, options) or None,
        enabled=enabled,
    )
