"""ssh's settings, host keys and logins, against servers that the tests start."""

import logging
import os
import socket
import subprocess
import threading
from pathlib import Path

import paramiko
import pytest

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.ssh.address import Address, parse_address
from edgeinfer.deploy.ssh.config import Login, route
from edgeinfer.deploy.ssh.device import SshDevice
from tests.support.sshd import Sshd, free_port, make_key, need, public_key, wait_until


class Typist(Interaction):
    is_interactive = True

    def __init__(self, *answers):
        super().__init__()
        self.answers, self.questions = list(answers), []

    def ask(self, question, *, secret=True):
        self.questions.append(question)
        return self.answers.pop(0)

    confirm = ask


@pytest.fixture(autouse=True)
def dot_ssh(tmp_path, monkeypatch):
    """An empty ~/.ssh, in a home with a space in its name, and no agent."""
    folder = tmp_path / "my home" / ".ssh"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return folder


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "board") as started:
        yield started


def home_through(login, interaction=None, patience=30):
    with SshDevice("board", login, directory="~", patience=patience) as device:
        device.connect(interaction)
        return Path(device.check("printf %s ~", "find home"))


def login_to(server, **overrides):
    fields = {"identity_file": server.identity, "known_hosts": server.known_hosts} | overrides
    return Login(Address("127.0.0.1", server.user, server.port), **fields)


def host_block(alias, server, extra=""):
    return (
        f"Host {alias}\n HostName 127.0.0.1\n Port {server.port}\n User {server.user}\n"
        f" IdentityFile {server.identity}\n UserKnownHostsFile {server.known_hosts}\n {extra}\n"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("board", Address("board")),
        ("pi@board.example:2222", Address("board.example", "pi", 2222)),
        ("me@corp@[::1]:22", Address("::1", "me@corp", 22)),
        ("fe80::1%eth0", Address("fe80::1%eth0")),
    ],
)
def test_addresses(text, expected):
    assert parse_address(text) == expected


@pytest.mark.parametrize("text", ["", "-oProxyCommand=x", "a b", "pi:secret@board", "b:0", "$(x)"])
def test_bad_addresses_are_refused_without_being_repeated(text):
    with pytest.raises(ValueError, match="user@host") as caught:
        parse_address(text)
    assert "secret" not in str(caught.value)


def test_an_alias_in_an_included_file_goes_through_its_jump_host(server, tmp_path, dot_ssh):
    with Sshd(tmp_path / "gate", options=["LogLevel DEBUG1"]) as gate:
        (tmp_path / "more").write_text(
            host_block("cam", server, "ProxyJump gate") + host_block("gate", gate)
        )
        (dot_ssh / "config").write_text(f"Include {tmp_path / 'more'}\n")
        assert home_through(Login(Address("cam"))) == server.home
        assert f"target 127.0.0.1 port {server.port}" in (gate.folder / "sshd.log").read_text()

        gate.known_hosts.write_text("")
        with pytest.raises(DeviceError, match=rf"{gate.port} is not known"):
            home_through(Login(Address("cam")))


def test_a_proxy_command_is_used(server, dot_ssh):
    used = server.folder / "used"
    proxy = f"ProxyCommand sh -c 'touch {used}; exec {need('busybox')} nc %h %p'"
    (dot_ssh / "config").write_text(host_block("cam", server, proxy))
    assert home_through(Login(Address("cam"))) == server.home
    assert used.exists()


def test_settings_override_ssh_config_and_jumps_keep_their_order(dot_ssh):
    (dot_ssh / "config").write_text("Host cam\n User a\n Port 1\n ProxyJump one:11,u@two:12\n")
    hops = route(Login(Address("cam", "b", 2)))
    assert [(hop.host, hop.port) for hop in hops] == [("one", 11), ("two", 12), ("cam", 2)]
    assert [hop.user for hop in hops[1:]] == ["u", "b"]
    assert hops[-1].user_known_hosts[0] == dot_ssh / "known_hosts"


@pytest.mark.parametrize(
    ("config", "message"),
    [("Host a\n ProxyJump b\nHost b\n ProxyJump a\n", "loop"), ("Prot 22\n", "(?i)prot")],
)
def test_bad_ssh_settings_are_explained(dot_ssh, config, message):
    (dot_ssh / "config").write_text(config)
    with pytest.raises(UsageError, match=message):
        route(Login(Address("a")))


def test_an_unknown_host_key_is_refused_or_asked_about_and_remembered(server, dot_ssh):
    login = login_to(server, known_hosts=None)
    listing = subprocess.check_output(["ssh-keygen", "-lf", f"{server.host_key}.pub"], text=True)
    fingerprint = listing.split()[1]
    with pytest.raises(DeviceError, match="is not known") as caught:
        home_through(login)
    assert fingerprint in str(caught.value)
    with pytest.raises(DeviceError, match="not accepted"):
        home_through(login, Typist(False))
    assert not (dot_ssh / "known_hosts").exists()
    assert "Accepted" not in (server.folder / "sshd.log").read_text()

    (dot_ssh / "known_hosts").write_text("# no newline at the end")
    typist = Typist(True)
    assert home_through(login, typist) == home_through(login) == server.home
    assert fingerprint in typist.questions[0]


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_host_key_is_refused_without_asking(server, tmp_path, dot_ssh, kind):
    (dot_ssh / "config").write_text("StrictHostKeyChecking no\n")
    other = public_key(make_key(tmp_path / "other", kind))
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {other}\n")
    with pytest.raises(DeviceError, match=r"(?s)has changed.*ssh-keygen -R"):
        home_through(login_to(server), Typist())


def test_hashed_names_and_markers_in_known_hosts(server):
    key = public_key(server.host_key)
    subprocess.run(["ssh-keygen", "-Hf", server.known_hosts], check=True, capture_output=True)
    hashed = server.known_hosts.read_text()
    assert hashed.startswith("|1|")
    server.known_hosts.write_text(f"@cert-authority * {public_key(server.identity)}\n{hashed}")
    assert home_through(login_to(server)) == server.home
    server.known_hosts.write_text(f"{hashed}@revoked * {key}\n")
    with pytest.raises(DeviceError, match="revoked"):
        home_through(login_to(server))


def test_a_server_with_several_keys_shows_the_one_we_know(tmp_path):
    known = make_key(tmp_path / "ecdsa", "ecdsa")
    with Sshd(tmp_path / "board", options=[f"HostKey {known}"]) as server:
        server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public_key(known)}\n")
        assert home_through(login_to(server)) == server.home


def test_a_default_key_with_a_passphrase_is_asked_for_once(server, dot_ssh):
    key = make_key(dot_ssh / "id_ecdsa", "ecdsa", passphrase="open sesame")
    server.authorized_keys.write_text(public_key(key))
    login = login_to(server, identity_file=None)
    with pytest.raises(DeviceError, match="needs its passphrase"):
        home_through(login)
    typist = Typist("wrong", "open sesame")
    assert home_through(login, typist) == home_through(login, typist) == server.home
    assert len(typist.questions) == 2


def test_the_agent_is_used(server, tmp_path_factory, monkeypatch):
    login = login_to(server, identity_file=None)
    with pytest.raises(DeviceError, match="refused the login"):
        home_through(login)
    path = tmp_path_factory.mktemp("agent") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(path.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
            subprocess.run(["ssh-add", "-q", server.identity], check=True)
            assert home_through(login) == server.home
        finally:
            agent.terminate()


class PasswordServer(paramiko.ServerInterface):
    """sshd checks passwords against real accounts only."""

    def __init__(self, method):
        self.method = method

    def get_allowed_auths(self, username):
        return self.method

    def check_auth_password(self, username, password):
        return paramiko.AUTH_SUCCESSFUL if password == "right-secret" else paramiko.AUTH_FAILED

    def check_auth_interactive(self, username, submethods):
        return paramiko.InteractiveQuery("", "", ("Code\x1b[2J:", False))

    def check_auth_interactive_response(self, responses):
        return self.check_auth_password("", responses[0])


@pytest.mark.parametrize("method", ["password", "keyboard-interactive"])
def test_a_password_is_asked_for_and_never_logged(tmp_path, dot_ssh, caplog, method):
    caplog.set_level(logging.DEBUG)
    key = make_key(tmp_path / "host_key")

    def connect(interaction):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            (dot_ssh / "known_hosts").write_text(f"[127.0.0.1]:{port} {public_key(key)}\n")

            def serve():
                transport = paramiko.Transport(listener.accept()[0])
                transport.add_server_key(paramiko.PKey.from_path(key))
                transport.start_server(threading.Event(), PasswordServer(method))

            threading.Thread(target=serve, daemon=True).start()
            with SshDevice("b", Login(Address("127.0.0.1", "pi", port)), directory="~") as device:
                device.connect(interaction)

    with pytest.raises(DeviceError, match="no terminal to ask on"):
        connect(None)
    with pytest.raises(DeviceError, match="refused the login") as caught:
        connect(Typist(*["wrong-secret"] * 3))
    typist = Typist("wrong-secret", "right-secret")
    connect(typist)
    assert len(typist.questions) == 2
    assert "\x1b" not in typist.questions[0]
    assert "-secret" not in caplog.text + str(caught.value)


def test_dead_and_mute_servers_are_explained(capfd):
    def login(port):
        return Login(Address("127.0.0.1", "pi", port), ssh_config=Path(os.devnull))

    with pytest.raises(DeviceError, match=r"Cannot reach board .* refused"):
        home_through(login(free_port()))
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(DeviceError, match="no SSH server answered"),
    ):
        home_through(login(mute.getsockname()[1]), patience=0.5)
    assert capfd.readouterr().err == ""
