"""What must not stand in the way of an undo or a rollback."""

import os
import re
import secrets
import shutil
import subprocess

import pytest

from edgeinfer._releases import rollback
from edgeinfer._settings import find_settings
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy.releases import hooks
from tests.support.applications import commands
from tests.support.boards import Board
from tests.support.sshd import Sshd


def roll_back(board, to=None):
    settings = find_settings(board.project)
    return rollback(["board"], None, settings, SILENT, to=to, allow_new_structure=False)[0]


@pytest.mark.slow
def test_a_hook_that_signals_its_process_group(camera, versions):
    hooks = commands("camera")
    old = camera.deployed(versions.old, health_check=f"trap 'kill 0' EXIT; {hooks['health_check']}")
    camera.configure(versions.new, restart=f"{hooks['restart']}; kill -9 0")
    assert camera.deploy().report.devices[0].error.endswith(f"Rolled back to release {old}.")
    camera.assert_runs(versions.old)
    # A script of its own cannot be shielded from itself.
    camera.configure(versions.new, health_check="sh -c \"trap 'kill 0' EXIT\"", health_timeout=1)
    assert "as `kill 0` in a script does" in camera.deploy().report.devices[0].error
    camera.assert_runs(versions.old)
    camera.wait_until_left_alone()
    assert not any((camera.home / "locks").iterdir())


@pytest.mark.slow
def test_an_undo_and_a_rollback_with_no_free_inode_or_block(tmp_path, bundles):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=20m,nr_inodes=120 x {disk}"
    launcher = ["unshare", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    if os.getuid() or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("giving the server a file system of its own needs root")
    fill = f"cat /dev/zero >>{disk}/full; n=0; while true >{disk}/full$n; do n=$((n + 1)); done"
    # It fails if it cannot print, as many programs do.
    start = "echo starting && basename $(pwd -P) >~/running"
    with (
        Sshd(tmp_path / "sshd", launcher=launcher, busybox=True) as server,
        server.device() as device,
    ):
        board = Board(tmp_path / "project", server)
        board.configure(directory=str(disk), restart=start, health_check="true")
        first, second = (board.deploy(each).entry.release for each in (bundles.old, bundles.new))

        def assert_in_service(release):
            assert not device.run(f"ln -s x {disk}/more && echo >{disk}/x", timeout=60).ok
            assert (server.home / "running").read_text() == f"{release}\n"
            listing = device.check(f"cd {disk}/classifier; readlink current; ls pending", "look")
            assert listing == f"releases/{release}\n"

        board.configure(directory=str(disk), restart=f"{start}; {fill}; false")
        # Whatever the undo frees is taken at once.
        server.replace_tool("sync", f"[ ! -e {disk}/full ] || {{ {fill}; }} 2>/dev/null")
        assert board.deploy(bundles.third).entry.error.endswith(f"Rolled back to release {second}.")
        device.run(fill, timeout=60)
        assert_in_service(second)

        server.replace_tool("sync", ":")
        answer = roll_back(board)
        assert answer.value == first, answer.error
        device.run(fill, timeout=60)
        assert_in_service(first)


@pytest.mark.slow
def test_a_current_that_is_a_real_folder(serving, bundles):
    current = serving.home / "current"
    release = current.resolve()
    current.unlink()
    shutil.copytree(release, current)
    refused = serving.deploy(bundles.new)
    assert (refused.exit_status, refused.bytes_sent) == (3, 0)
    assert str(roll_back(serving).error) == refused.entry.error
    subprocess.run(refused.entry.error.rpartition(": ")[2], shell=True, check=True)
    assert roll_back(serving, to="1").value == release.name
    serving.deployed(bundles.new)
    assert (serving.home / "current.saved/weights.bin").is_file()


def test_malformed_locks_are_cleared(serving, bundles):
    locks = serving.home / "locks"
    for name in ("x.", "x..", "x.99999999.", "x.self."):
        (locks / name).symlink_to("someone")
    (locks / "file").touch()
    (locks / "folder.1./inner").mkdir(parents=True)
    serving.deployed(bundles.new)
    serving.server.wait_until_idle()
    locks.rmdir()
    locks.touch()
    assert roll_back(serving).error is None


def test_a_changed_health_check_is_stored_without_a_restart(board, bundles):
    restart = "echo >>~/restarts"
    board.configure(restart=restart, health_check="test ! -e ~/moved")
    first = board.deployed(bundles.old).entry.release
    (board.server.home / "moved").touch()
    board.configure(restart=restart, health_check="test -e ~/moved")
    assert board.deployed(bundles.old).entry.outcome == "unchanged"
    assert (board.server.home / "restarts").read_text() == "\n"
    # Another restart command makes a release, of the same digest.
    board.configure(restart="true")
    assert board.deployed(bundles.old).entry.release == first.replace("0001-", "0002-")
    assert roll_back(board).value == first
    assert (board.server.home / "restarts").read_text() == "\n\n"


@pytest.mark.parametrize("tools", [[], ["busybox"]], ids=["gnu", "busybox"])
def test_what_a_hook_started_is_found_by_its_mark(tools):
    if not all(map(shutil.which, tools)):
        pytest.skip("BusyBox is not installed")
    (function,) = re.findall(r"^marked\(\).*", hooks._FUNCTIONS, re.MULTILINE)
    mark = f"{secrets.token_hex(6)}-0001-9f2c41d7"
    script = f'grep() {{ command {" ".join(tools)} grep "$@"; }}\n{function}\nmarked {mark}'
    environment = os.environ | {"EDGEINFER_HOOK": f"{mark}-restart"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=environment) as program:
        found = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert found == f"/proc/{program.pid}/environ\n"
