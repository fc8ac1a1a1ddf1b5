"""Addresses, ssh's settings and routes, against servers that the tests start."""

import os
import socket
import tempfile
from pathlib import Path
from unittest.mock import Mock

import pytest

from edgeinfer.core.errors import DeviceError, ToolError, UsageError
from edgeinfer.deploy.ssh.address import Address, parse_address
from edgeinfer.deploy.ssh.config import Login, route
from edgeinfer.deploy.ssh.fabric_device import _Stream
from tests.support.logins import host_block, login_to
from tests.support.sshd import Sshd, free_port, need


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


def test_an_alias_in_an_included_file_goes_through_its_jump_host(log_in, server, tmp_path, dot_ssh):
    with Sshd(tmp_path / "gate", options=["LogLevel DEBUG1"]) as gate:
        (tmp_path / "more").write_text(
            host_block("cam", server, "ProxyJump gate") + host_block("gate", gate)
        )
        (dot_ssh / "config").write_text(f"Include {tmp_path / 'more'}\n")
        assert log_in(Login(Address("cam"))) == server.home
        assert f"target 127.0.0.1 port {server.port}" in (gate.folder / "sshd.log").read_text()

        gate.known_hosts.write_text("")
        with pytest.raises(DeviceError, match=r"is not known|was not accepted"):
            log_in(Login(Address("cam")))


def test_a_channel_whose_jump_host_has_gone_closes_quietly():
    channel = Mock(**{"close.side_effect": EOFError})
    _Stream(channel).close()
    channel.close.assert_called_once()


def test_a_proxy_command_is_used(log_in, server, dot_ssh):
    used = server.folder / "used"
    proxy = f"ProxyCommand sh -c 'touch {used}; exec {need('busybox')} nc %h %p'"
    (dot_ssh / "config").write_text(host_block("cam", server, proxy))
    assert log_in(Login(Address("cam"))) == server.home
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


def test_dead_and_mute_servers_are_explained(log_in, capfd):
    def login(port):
        return Login(Address("127.0.0.1", "pi", port), ssh_config=Path(os.devnull))

    with pytest.raises(DeviceError, match=r"(?s)Cannot reach board .* refused"):
        log_in(login(free_port()))
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        pytest.raises(DeviceError, match="no SSH server answered"),
    ):
        log_in(login(mute.getsockname()[1]), patience=0.5)
    assert capfd.readouterr().err == ""


def test_too_few_sessions_are_explained(transport, tmp_path):
    with (
        Sshd(tmp_path / "board", options=["MaxSessions 0"], transport=transport) as server,
        server.device() as device,
        pytest.raises(DeviceError, match="raise MaxSessions"),
    ):
        device.run("true", timeout=30)


def test_the_source_address_and_its_family_are_kept_to(log_in, server, dot_ssh):
    (dot_ssh / "config").write_text("BindAddress 127.0.0.2\n")
    log_in(login_to(server))
    assert "from 127.0.0.2" in server.log.read_text()
    (dot_ssh / "config").write_text("AddressFamily inet6\n")
    with pytest.raises(DeviceError, match="Cannot reach"):
        log_in(login_to(server))


def test_file_names_stay_text(log_in, server, tmp_path, monkeypatch):
    folder = tmp_path / ('100%h "of" it\'s \\ ' + "long" * 30)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    files = {
        "identity_file": server.identity.rename(folder / "key"),
        "known_hosts": server.known_hosts.rename(folder / "hosts"),
    }
    assert log_in(login_to(server, **files)) == server.home


def test_a_user_without_a_passwd_entry_is_told_so(log_in, server, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1_234_567_890)
    with pytest.raises(ToolError, match="1234567890 has no entry in /etc/passwd"):
        log_in(login_to(server))
