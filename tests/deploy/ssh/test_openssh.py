"""What is particular to `transport = "openssh"`."""

import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from edgeinfer.core.errors import DeviceError
from tests.support.cli import command_line
from tests.support.logins import Typist, home_through, login_to
from tests.support.sshd import Sshd, make_key, public_key, wait_until

log_in = partial(home_through, transport="openssh")


def test_it_logs_in_with_certificates_and_a_known_hosts_command(tmp_path, dot_ssh):
    authority, key = make_key(tmp_path / "authority"), make_key(tmp_path / "key")
    with Sshd(tmp_path / "board", options=[f"TrustedUserCAKeys {authority}.pub"]) as server:
        sign = ["ssh-keygen", "-qs", authority, "-I", "me", "-n", server.user, f"{key}.pub"]
        subprocess.run(sign, check=True)
        certificate = Path(f"{key}-cert.pub").rename(tmp_path / "certificate")
        (dot_ssh / "config").write_text(
            f"CertificateFile {certificate}\nKnownHostsCommand /bin/cat {server.known_hosts}\n"
        )
        assert log_in(login_to(server, identity_file=key, known_hosts=None)) == server.home


def test_its_questions_reach_the_user(server, dot_ssh):
    key = make_key(dot_ssh / "id_ed25519", passphrase="open $esame\\n")
    server.authorized_keys.write_text(public_key(key))
    login = login_to(server, identity_file=None, known_hosts=None)
    with pytest.raises(DeviceError, match=r"not accepted.*in a terminal"):
        log_in(login)
    with pytest.raises(DeviceError, match="not accepted"):
        log_in(login, Typist(False))
    assert not (dot_ssh / "known_hosts").exists()
    typist = Typist(True, "wrong", "open $esame\\n")
    assert log_in(login, typist) == server.home
    listing = subprocess.check_output(["ssh-keygen", "-lf", f"{server.host_key}.pub"], text=True)
    assert listing.split()[1] in typist.questions[0]
    assert "passphrase" in typist.questions[1]
    assert public_key(server.host_key) in (dot_ssh / "known_hosts").read_text()


def test_settings_for_interactive_use_are_set_aside(server, tmp_path, dot_ssh):
    settings = [
        *("RemoteCommand tmux", "RequestTTY force", "ForkAfterAuthentication yes"),
        *("ControlMaster auto", f"ControlPath {tmp_path}/mine", "ControlPersist yes"),
        *(f"LocalForward {server.port} 127.0.0.1:{server.port}", "ExitOnForwardFailure yes"),
        *("PermitLocalCommand yes", f"LocalCommand touch {tmp_path}/mine", "StdinNull yes"),
    ]
    (dot_ssh / "config").write_text("\n".join(settings))
    assert log_in(login_to(server)) == server.home
    assert not (tmp_path / "mine").exists()


def test_a_killed_command_leaves_no_connection_or_folder(server, tmp_path):
    def masters():
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text(errors="replace").split("\0")
                if words[0] == "ssh" and "-N" in words and str(server.port) in words:
                    found.append(Path(words[words.index("-S") + 1]))
        return found

    server.replace_tool("uname", "touch ~/started; sleep 600")
    table = server.settings("board", target="native", transport="openssh")
    (tmp_path / "edgeinfer.toml").write_text(table)
    with subprocess.Popen(command_line("doctor", "board"), cwd=tmp_path) as doctor:
        wait_until((server.home / "started").exists)
        (control_socket,) = masters()
        doctor.kill()
    wait_until(lambda: not masters())
    assert not control_socket.parent.exists()
    server.wait_until_idle()
