"""Scripts and files on a device: over SSH with each shell, and on this machine."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.device import ConnectionLost
from edgeinfer.deploy.local import LocalDevice
from edgeinfer.deploy.shell import assignments, safe_excerpt
from tests.support.relay import Relay
from tests.support.sshd import Dropbear, Sshd, need, wait_until

AWKWARD = 'it\'s "a" $(touch x) `b` ${c} \\n \\c \\0101 %s é\n*\\'


SERVERS = {
    "system": Sshd,
    "bash": Sshd,
    "openssh": partial(Sshd, transport="openssh"),
    "dropbear": Dropbear,
    "openssh-dropbear": partial(Dropbear, transport="openssh"),
}


@pytest.fixture(scope="module", params=[*SERVERS, "local"])
def device(request, tmp_path_factory):
    if request.param == "local":
        with LocalDevice() as here:
            yield here
        return
    with (
        SERVERS[request.param](tmp_path_factory.mktemp("sshd")) as server,
        server.device() as remote,
    ):
        if request.param == "bash":
            (server.tools / "sh").symlink_to(need("bash"))
        yield remote


def is_running(pid_file):
    with suppress(OSError):
        return ") Z " not in Path(f"/proc/{pid_file.read_text().strip()}/stat").read_text()
    return False


def test_text_stays_text(device):
    script = assignments(value=AWKWARD) + 'printf %s "$value"; cat >&2; exit 7'
    result = device.run(script, timeout=30, stdin=AWKWARD)
    assert (result.status, result.stdout, result.stderr) == (7, AWKWARD, AWKWARD)


def test_the_status_that_ssh_fails_with_is_a_scripts_too(device):
    assert device.run("exit 255", timeout=30).status == 255


def test_files_travel_whole_without_sftp(device, tmp_path):
    data = random.Random(0).randbytes(3_000_001)
    (tmp_path / "up").write_bytes(data)
    remote = tmp_path / AWKWARD
    remote.write_bytes(data[:1234])
    device.put(tmp_path / "up", str(remote), offset=1234)
    device.get(str(remote), tmp_path / "down")
    assert remote.read_bytes() == (tmp_path / "down").read_bytes() == data


def test_failed_transfers_say_why(device, tmp_path):
    (tmp_path / "up").write_bytes(bytes(5_000_000))
    with pytest.raises(DeviceError, match="The disk is full"):
        device.put(tmp_path / "up", "/dev/full")
    with pytest.raises(DeviceError, match=r"(?i)could not read down .*no such file"):
        device.get(str(tmp_path / "absent"), tmp_path / "down")


def test_the_time_limit_kills_all_that_a_script_started(device, tmp_path):
    pid = tmp_path / "pid"
    with pytest.raises(DeviceError, match="time limit of 1 s"):
        device.run(f"sleep 600 & echo $! >{pid}; wait", timeout=1)
    wait_until(lambda: not is_running(pid))
    assert device.run("echo next", timeout=30).stdout == "next\n"


def test_a_script_is_invisible_to_pgrep(device):
    found = device.run(
        "grep -l 'needle-in-script[.]' /proc/$$/cmdline /proc/$PPID/cmdline # needle-in-script.",
        timeout=30,
    )
    assert (found.status, found.stdout) == (1, "")


@pytest.mark.every_connection
def test_a_cut_connection_stops_the_script_and_runs_its_undoing(server):
    started, undone = server.home / "started", server.home / "undone"
    with Relay(server) as relay, server.device(port=relay.port) as device:
        threading.Thread(target=lambda: (wait_until(started.exists), relay.cut())).start()
        with pytest.raises(ConnectionLost, match="board closed the connection"):
            device.run("touch started; sleep 600", timeout=600, on_failure="touch undone")
        with pytest.raises(ConnectionLost):
            device.run("true", timeout=30)
    server.wait_until_idle()
    assert undone.exists()


@pytest.mark.every_connection
@pytest.mark.parametrize("after", [pytest.param(0, marks=pytest.mark.slow), 200_000])
def test_a_silent_connection_is_given_up(server, tmp_path, after):
    (tmp_path / "up").write_bytes(bytes(8_000_000))
    with Relay(server) as relay, server.device(port=relay.port) as device:
        device.patience = 1
        relay.fault_after, relay.fault = relay.bytes_up + after, relay.go_silent
        with pytest.raises(ConnectionLost, match="stopped answering"):
            device.put(tmp_path / "up", "file")


@pytest.mark.every_connection
def test_silence_ends_a_long_step_but_a_quiet_script_does_not(server):
    with Relay(server) as relay, server.device(port=relay.port, patience=2) as device:
        assert device.run("sleep 3.5", timeout=30).ok
        started = server.home / "started"
        threading.Thread(target=lambda: (wait_until(started.exists), relay.go_silent())).start()
        # Were the silence not noticed, this would be the script's own time limit, an hour away.
        with ThreadPoolExecutor() as pool, device:
            step = pool.submit(device.run, "touch started; sleep 3600", timeout=3600)
            with pytest.raises(ConnectionLost, match="stopped answering"):
                step.result(60)
    server.wait_until_idle()


@pytest.mark.every_connection
def test_all_scripts_share_one_login(server):
    with server.device() as device, ThreadPoolExecutor() as pool:
        script = "touch started; until [ -e go ]; do sleep 0.1; done; echo first"
        first = pool.submit(device.check, script, "wait")
        wait_until((server.home / "started").exists)
        assert device.check("touch go; echo second", "signal") == "second\n"
        assert first.result() == "first\n"
    assert server.logins() == 1
    with pytest.raises(ConnectionLost):
        device.run("true", timeout=30)


def test_what_login_scripts_print_is_not_output(server):
    login = server.folder / "login"
    login.write_text("printf 'Welcome'\n" + login.read_text())
    with server.device() as device:
        assert device.run("echo ours", timeout=30).stdout == "ours\n"


def test_an_account_without_a_shell_is_explained(server):
    (server.folder / "login").write_text("printf 'Not \\033[2Javailable'; sleep 1; exit 1")
    with server.device() as device, pytest.raises(DeviceError, match="ran no shell") as caught:
        device.run("true", timeout=30)
    assert r"Not \x1b[2Javailable" in str(caught.value)


def test_printable_spells_out_controls_and_keeps_the_end():
    assert safe_excerpt("a\x1b]0;x\x07\r\nb\u202eé") == "a\\x1b]0;x\\x07\\r\nb\\u202eé"
    assert safe_excerpt("abcdef", 3) == "...def"
