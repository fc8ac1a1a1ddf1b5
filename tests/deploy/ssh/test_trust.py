"""Which servers are trusted. Each setting that narrows that is honoured, or stops the login."""

import subprocess

import pytest

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.deploy.ssh import config
from edgeinfer.deploy.ssh.address import Address
from edgeinfer.deploy.ssh.config import Login
from tests.support.logins import Typist, home_through, host_block, login_to
from tests.support.sshd import Sshd, make_key, public_key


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
def test_a_changed_host_key_is_refused_without_asking(log_in, server, tmp_path, dot_ssh, kind):
    (dot_ssh / "config").write_text("StrictHostKeyChecking no\n")
    other = public_key(make_key(tmp_path / "other", kind))
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {other}\n")
    with pytest.raises(DeviceError, match=r"(?si)has changed.*ssh-keygen .*-R"):
        log_in(login_to(server), Typist())


def test_hashed_names_and_markers_in_known_hosts(log_in, server):
    key = public_key(server.host_key)
    subprocess.run(["ssh-keygen", "-Hf", server.known_hosts], check=True, capture_output=True)
    hashed = server.known_hosts.read_text()
    assert hashed.startswith("|1|")
    server.known_hosts.write_text(f"@cert-authority * {public_key(server.identity)}\n{hashed}")
    assert log_in(login_to(server)) == server.home
    server.known_hosts.write_text(f"{hashed}@revoked * {key}\n")
    with pytest.raises(DeviceError, match="revoked"):
        log_in(login_to(server))


def test_a_server_with_several_keys_shows_the_one_we_know(log_in, tmp_path):
    known = make_key(tmp_path / "ecdsa", "ecdsa")
    with Sshd(tmp_path / "board", options=[f"HostKey {known}"]) as server:
        server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public_key(known)}\n")
        assert log_in(login_to(server)) == server.home


@pytest.mark.parametrize("form", ["text", "krl"])
def test_revoked_host_keys(log_in, server, dot_ssh, form):
    def revoke(key):
        listed = dot_ssh / "revoked"
        listed.write_text(f"# Stolen.\n\n{public_key(key)} comment\n")
        if form == "krl":
            subprocess.run(["ssh-keygen", "-qkf", listed, f"{key}.pub"], check=True)

    (dot_ssh / "config").write_text(
        f'RevokedHostKeys "{dot_ssh}/revoked"\nStrictHostKeyChecking no'
    )
    revoke(server.host_key)
    with pytest.raises(DeviceError, match=r"revoked (in|by)"):
        log_in(login_to(server))
    assert server.logins() == 0
    revoke(server.identity)
    assert log_in(login_to(server)) == server.home


@pytest.mark.parametrize("content", [None, b"not a key\n", b"SSHKRL\n\0cut short"])
def test_nothing_is_trusted_without_the_revocation_list(log_in, server, tmp_path, dot_ssh, content):
    if content:
        (tmp_path / "revoked").write_bytes(content)
    (dot_ssh / "config").write_text(f"RevokedHostKeys {tmp_path}/revoked\n")
    with pytest.raises((UsageError, DeviceError), match=f"{tmp_path}/revoked"):
        log_in(login_to(server))
    assert server.logins() == 0


def test_the_systems_settings_apply_to_a_jump_host_too(log_in, server, tmp_path, dot_ssh):
    with Sshd(tmp_path / "gate") as gate:
        (dot_ssh / "config").write_text(
            host_block("cam", server, "ProxyJump gate") + host_block("gate", gate)
        )
        config.SYSTEM_CONFIG.write_text(f"RevokedHostKeys {gate.host_key}.pub\n")
        with pytest.raises(DeviceError, match=r"revoked (in|by)"):
            log_in(Login(Address("cam")))
        assert gate.logins() == 0


@pytest.mark.parametrize(
    "setting",
    [
        "KnownHostsCommand /bin/true",
        "BindInterface lo",
        "VerifyHostKeyDNS yes",
        "Ciphers chacha20-poly1305@openssh.com",
        "MACs umac-128-etm@openssh.com",
        "KexAlgorithms sntrup761x25519-sha512@openssh.com",
        "HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com",
        "ProxyUseFdpass yes",
    ],
)
def test_what_fabric_cannot_honour_stops_it(server, dot_ssh, setting):
    (dot_ssh / "config").write_text(f"{setting}\nStrictHostKeyChecking no\n")
    with pytest.raises(UsageError, match=f'{setting.split()[0]}.*transport = "openssh"'):
        home_through(login_to(server, known_hosts=None))
    assert server.logins() == 0


@pytest.mark.parametrize(
    ("setting", "offered", "other"),
    [
        ("Ciphers", "aes128-ctr", "aes256-ctr"),
        ("MACs", "hmac-sha2-256", "hmac-sha2-512"),
        ("KexAlgorithms", "ecdh-sha2-nistp256", "curve25519-sha256"),
        ("HostKeyAlgorithms", "ssh-ed25519", "rsa-sha2-512"),
    ],
)
def test_only_allowed_algorithms_are_used(tmp_path, dot_ssh, setting, offered, other):
    options = [f"{setting} {offered}", "Ciphers aes128-ctr"]
    with Sshd(tmp_path / "board", options=options) as server:
        for forbidding in (other, f"-{offered}"):
            (dot_ssh / "config").write_text(f"{setting} {forbidding}\n")
            with pytest.raises(DeviceError, match="no algorithm that both"):
                home_through(login_to(server))
        (dot_ssh / "config").write_text(f"{setting} {other},{offered}\n")
        assert home_through(login_to(server)) == server.home


def test_a_short_rsa_host_key_is_refused(tmp_path, dot_ssh):
    key = tmp_path / "rsa"
    subprocess.run(["ssh-keygen", "-q", "-trsa", "-b1024", "-N", "", "-f", key], check=True)
    with Sshd(tmp_path / "board", options=[f"HostKey {key}"]) as server:
        server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {public_key(key)}\n")
        assert home_through(login_to(server)) == server.home
        (dot_ssh / "config").write_text("RequiredRSASize 2048\n")
        with pytest.raises(DeviceError, match=r"1024 bits.*RequiredRSASize"):
            home_through(login_to(server))


def test_check_host_ip(server, dot_ssh):
    login = Login(Address("localhost", server.user, server.port), server.identity)
    (dot_ssh / "config").write_text("CheckHostIP yes\nAddressFamily inet\n")
    assert home_through(login, Typist(True)) == server.home
    by_name, by_address = (dot_ssh / "known_hosts").read_text().splitlines()
    assert by_address == f"[127.0.0.1]:{server.port} {public_key(server.host_key)}"
    (dot_ssh / "known_hosts").write_text(
        f"{by_name}\n[127.0.0.1]:{server.port} {public_key(server.identity)}\n"
    )
    with pytest.raises(DeviceError, match=r"127\.0\.0\.1.* has changed"):
        home_through(login)


def test_a_new_key_is_saved_under_a_hashed_name(log_in, server, dot_ssh):
    (dot_ssh / "config").write_text("HashKnownHosts yes\nStrictHostKeyChecking accept-new\n")
    log_in(login_to(server, known_hosts=None))
    assert "127.0.0.1" not in (dot_ssh / "known_hosts").read_text()
    find = ["ssh-keygen", "-F", f"[127.0.0.1]:{server.port}", "-f", dot_ssh / "known_hosts"]
    assert public_key(server.host_key) in subprocess.check_output(find, text=True)
