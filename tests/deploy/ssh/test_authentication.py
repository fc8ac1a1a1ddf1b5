"""Keys, agents and passwords."""

import base64
import logging
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import paramiko
import pytest

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.ssh.address import Address
from edgeinfer.deploy.ssh.config import Login
from tests.support.logins import Typist, home_through, login_to
from tests.support.sshd import TRANSPORTS, make_key, public_key


def test_a_default_key_with_a_passphrase_is_asked_for_once(server, dot_ssh):
    key = make_key(dot_ssh / "id_ecdsa", "ecdsa", passphrase="open sesame")
    server.authorized_keys.write_text(public_key(key))
    login = login_to(server, identity_file=None)
    with pytest.raises(DeviceError, match="needs its passphrase"):
        home_through(login)
    typist = Typist("wrong", "open sesame")
    assert home_through(login, typist) == home_through(login, typist) == server.home
    assert len(typist.questions) == 2


def test_the_agent_is_used(log_in, server, agent):
    login = login_to(server, identity_file=None)
    with pytest.raises(DeviceError, match="refused the login"):
        log_in(login)
    agent(server.identity)
    assert log_in(login) == server.home


def test_agent_keys_that_cannot_be_used_are_skipped(log_in, server, tmp_path, agent):
    login = login_to(server, identity_file=None)
    refusing, certified = make_key(tmp_path / "refusing"), make_key(tmp_path / "rsa", "rsa")
    certify = ["ssh-keygen", "-qs", refusing, "-I", "me", f"{certified}.pub"]
    subprocess.run(certify, check=True)
    rename = ["ssh-keygen", "-qc", "-C", b"caf\xe9", "-f", certified]
    subprocess.run(rename, check=True, capture_output=True)
    with server.authorized_keys.open("a") as stream:
        stream.write(public_key(refusing) + "\n")
    agent("-c", refusing)
    agent(certified)
    with pytest.raises(
        DeviceError, match=r"(?s)refused the login.*(could not sign|signing failed)"
    ):
        log_in(login)
    agent(server.identity)
    assert log_in(login) == server.home


def write_hardware_key(path):
    """What `ssh-keygen -t ed25519-sk` writes, as PROTOCOL.key and PROTOCOL.u2f describe it."""

    def strings(*values):
        return b"".join(len(value).to_bytes(4) + value for value in values)

    public = strings(b"sk-ssh-ed25519@openssh.com", bytes(range(32)), b"ssh:")
    private = bytes(8) + public + b"\x01" + strings(b"handle", b"", b"")
    private += bytes(range(1, 1 + -len(private) % 8))
    header = b"openssh-key-v1\0" + strings(b"none", b"none", b"") + (1).to_bytes(4)
    body = base64.encodebytes(header + strings(public, private)).decode()
    label = "OPENSSH PRIVATE KEY"
    path.write_text(f"-----BEGIN {label}-----\n{body}-----END {label}-----\n")
    path.chmod(0o600)
    assert "ED25519-SK" in subprocess.check_output(["ssh-keygen", "-lf", path], text=True)


def write_key(*flags):
    def write(path):
        subprocess.run(["ssh-keygen", "-q", "-a1", "-tecdsa", "-f", path, *flags], check=True)

    return write


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(write_hardware_key, id="hardware"),
        pytest.param(write_key("-Nsesame", "-Zchacha20-poly1305@openssh.com"), id="chacha20"),
        pytest.param(write_key("-Nsesame", "-Zaes256-gcm@openssh.com"), id="gcm"),
        pytest.param(write_key("-N", "", "-mPKCS8"), id="pkcs8"),
        pytest.param(Path.touch, id="empty"),
        pytest.param(lambda path: path.write_bytes(bytes(range(256))), id="binary"),
    ],
)
def test_a_key_file_that_cannot_be_used_is_skipped(server, dot_ssh, write):
    login = login_to(server, identity_file=None)
    write(dot_ssh / "id_ecdsa")
    with pytest.raises(DeviceError, match=r'refused the login.*id_ecdsa.*transport = "openssh"'):
        home_through(login, Typist("sesame"))
    shutil.copy(server.identity, dot_ssh / "id_ed25519")
    assert home_through(login) == server.home


@pytest.mark.parametrize(
    "setting",
    [
        "PubkeyAcceptedAlgorithms -rsa-*",
        "RequiredRSASize 2048",
        "PreferredAuthentications password",
        "PubkeyAuthentication no",
    ],
)
def test_a_key_that_the_settings_rule_out_is_not_used(server, dot_ssh, setting):
    write_key("-N", "", "-trsa", "-b1024")(dot_ssh / "id_rsa")
    server.authorized_keys.write_text(public_key(dot_ssh / "id_rsa"))
    login = login_to(server, identity_file=None)
    assert home_through(login) == server.home
    (dot_ssh / "config").write_text(setting)
    with pytest.raises(DeviceError, match="refused the login"):
        home_through(login)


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
def test_a_password_is_asked_for_and_never_logged(transport, tmp_path, dot_ssh, caplog, method):
    caplog.set_level(logging.DEBUG)
    key = make_key(tmp_path / "host_key")

    def connect(interaction):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            (dot_ssh / "known_hosts").write_text(f"[127.0.0.1]:{port} {public_key(key)}\n")

            def serve():
                session = paramiko.Transport(listener.accept()[0])
                session.add_server_key(paramiko.PKey.from_path(key))
                session.start_server(threading.Event(), PasswordServer(method))

            threading.Thread(target=serve, daemon=True).start()
            with TRANSPORTS[transport](
                "b", Login(Address("127.0.0.1", "pi", port)), directory="~"
            ) as device:
                device.connect(interaction)

    with pytest.raises(DeviceError, match=r"no terminal to ask on|needs a terminal"):
        connect(None)
    with pytest.raises(DeviceError, match="refused the login") as caught:
        connect(Typist(*["wrong-secret"] * 3))
    typist = Typist("wrong-secret", "right-secret")
    connect(typist)
    assert len(typist.questions) == 2
    assert "\x1b" not in typist.questions[0]
    assert "-secret" not in caplog.text + str(caught.value)
