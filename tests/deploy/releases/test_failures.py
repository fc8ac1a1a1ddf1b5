"""Whatever goes wrong: a clear error, the old release still runs, and the next deploy succeeds."""

import hashlib
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from tests.support.boards import MODEL, Board
from tests.support.cli import command_line
from tests.support.relay import Relay
from tests.support.sshd import Sshd, wait_until


def assert_recovers(board, bundles):
    board.server.wait_until_idle()
    assert board.serves(bundles.old)
    assert len(board.releases()) == 1
    board.configure()
    return board.deployed(bundles.new)


def partial_weights(board, bundle):
    digest = hashlib.sha256((bundle / "weights.bin").read_bytes()).hexdigest()
    return board.home / "objects" / f"{digest}.part"


@pytest.mark.slow
def test_a_cut_while_pruning_leaves_the_new_release_in_service(serving, bundles):
    with Relay(serving.server) as relay:
        serving.configure(port=relay.port, restart="touch ~/switched")
        # Looking for unused files is the first step after the switch.
        serving.server.replace_tool(
            "ls",
            f'[ -e ~/switched ] && touch ~/pruning && sleep 600; exec {shutil.which("ls")} "$@"',
        )
        with ThreadPoolExecutor() as pool:
            deploy = pool.submit(serving.deployed, bundles.new)
            wait_until((serving.server.home / "pruning").exists)
            relay.cut()
        assert deploy.result().entry.outcome == "deployed"
    serving.server.wait_until_idle()


@pytest.mark.parametrize("is_damaged", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_broken_transfer_resumes(serving, bundles, is_damaged):
    with Relay(serving.server) as relay:
        serving.configure(port=relay.port)
        part = partial_weights(serving, bundles.new)
        relay.fault_after = 700_000
        relay.fault = lambda: (
            wait_until(lambda: part.exists() and part.stat().st_size),
            relay.cut(),
        )
        assert "closed the connection" in serving.deploy(bundles.new).entry.error
    serving.server.wait_until_idle()
    arrived, whole = part.stat().st_size, (bundles.new / "weights.bin").stat().st_size
    assert 0 < arrived < whole
    if is_damaged:
        part.write_bytes(bytes(arrived))
    sent = assert_recovers(serving, bundles).bytes_sent
    assert sent == whole - arrived + whole * is_damaged


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_deploy_that_is_killed_during_the_health_check(serving, bundles, how):
    log, checking = serving.server.home / "restarts", serving.server.home / "checking"
    old = serving.link("current")
    serving.configure(
        restart="basename $(pwd -P) >>~/restarts", health_check="touch ~/checking; sleep 600"
    )
    command = command_line("deploy", "board", "--bundle", bundles.new, "--no-bench")
    with subprocess.Popen(
        command,
        cwd=serving.project,
        stderr=subprocess.PIPE,
        text=True,
        # A shell that starts the tests in the background makes them ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as deploy:
        wait_until(checking.exists)
        assert serving.serves(bundles.new)
        deploy.send_signal(how)
        said = deploy.stderr.read()
    if how == signal.SIGINT:
        assert deploy.returncode == 130
        assert "Interrupted" in said
        assert "Traceback" not in said
    assert_recovers(serving, bundles)
    assert log.read_text().split()[1:] == [old]


@pytest.mark.slow
def test_a_power_cut_during_the_health_check_is_undone_by_the_next_deploy(serving, bundles):
    old = serving.link("current")
    # What is on the disk at that moment, dead lock included.
    serving.configure(health_check="cp -a ~/edgeinfer ~/at-power-cut")
    serving.deployed(bundles.third)
    shutil.rmtree(serving.home.parent)
    (serving.server.home / "at-power-cut").rename(serving.home.parent)
    assert any((serving.home / "locks").iterdir())
    serving.configure()
    new = serving.deployed(bundles.new).entry.release
    assert (serving.link("previous"), serving.releases()) == (old, [old, new])


def test_too_little_disk_space_is_found_before_copying(serving, bundles):
    serving.server.replace_tool("df", "echo /dev/root 9999 9000 999 90% /")
    outcome = serving.deploy(bundles.new)
    assert (outcome.exit_status, outcome.bytes_sent) == (3, 0)
    assert "of disk space in ~/edgeinfer, and has 1.0 MB" in outcome.entry.error
    (serving.server.tools / "df").unlink()
    assert_recovers(serving, bundles)


def test_a_disk_that_fills_up_during_the_copy(serving, bundles):
    partial_weights(serving, bundles.new).symlink_to("/dev/full")
    outcome = serving.deploy(bundles.new)
    assert outcome.exit_status == 3
    assert "The disk is full" in outcome.entry.error
    assert_recovers(serving, bundles)


@pytest.mark.slow
def test_a_really_full_disk_and_a_noexec_one(tmp_path, bundles):
    small, noexec = tmp_path / "small", tmp_path / "noexec"
    small.mkdir()
    noexec.mkdir()
    mounts = f"mount -t tmpfs -o size=12m x {small} && mount -t tmpfs -o noexec x {noexec}"
    launcher = ["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    if os.getuid() or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("giving the server file systems of its own needs root")
    with Sshd(tmp_path / "sshd", launcher=launcher) as server, server.device() as device:
        board = Board(tmp_path / "project", server)
        board.configure(directory=str(noexec))
        assert "is mounted noexec" in board.deploy(bundles.old).entry.error
        board.configure(directory=str(small))
        assert board.deploy(bundles.old).exit_status == 0
        assert not device.run(f"cat /dev/zero >{small}/logs", timeout=60).ok
        assert "of disk space" in board.deploy(bundles.new).entry.error
        device.check(f"{small}/{MODEL}/current/bin/runner && rm {small}/logs", "run")
        assert board.deploy(bundles.new).exit_status == 0


def test_a_corrupted_upload(serving, bundles):
    cat = shutil.which("cat")
    garble = f'case $(readlink /proc/$$/fd/1) in *.part) exec tr a b ;; esac; exec {cat} "$@"'
    serving.server.replace_tool("cat", garble)
    outcome = serving.deploy(bundles.new)
    assert outcome.exit_status == 3
    assert "with the wrong checksum" in outcome.entry.error
    (serving.server.tools / "cat").unlink()
    assert_recovers(serving, bundles)


def test_failed_parity(serving, bundles):
    serving.configure(restart="touch ~/restarted")
    outcome = serving.deploy(bundles.wrong)
    assert (outcome.exit_status, outcome.entry.parity.passed) == (1, False)
    assert f"Release {serving.link('current')} stays in service" in outcome.entry.error
    assert not (serving.server.home / "restarted").exists()
    assert_recovers(serving, bundles)


def test_two_deploys_at_once(serving, bundles):
    home = serving.server.home
    serving.configure(health_check="touch ~/first; until [ -e ~/go ]; do sleep 0.1; done")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(serving.deployed, bundles.new)
        wait_until((home / "first").exists)
        second = serving.deploy(bundles.third)
        (home / "go").touch()
    assert first.result().entry.outcome == "deployed"
    assert (second.exit_status, second.bytes_sent) == (3, 0)
    assert "is locked by" in second.entry.error
    serving.deployed(bundles.third)


def test_contenders_never_hold_the_lock_together(server):
    def contend(_):
        with server.device() as device:
            directory = ModelDirectory.under(str(server.home), device, MODEL)
            try:
                with locked(directory):
                    return device.run("mkdir inside && sleep 0.1 && rmdir inside", timeout=30).ok
            except DeviceError as error:
                assert "is locked by" in str(error)

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(contend, range(6)))
    assert True in results
    assert False not in results


@pytest.mark.slow
def test_the_lock_of_a_silent_connection_expires(serving, bundles):
    with Relay(serving.server) as relay, serving.server.device(port=relay.port) as device:
        device.patience = 1
        with locked(ModelDirectory.under(str(serving.home.parent), device, MODEL)):
            relay.go_silent()
            assert any((serving.home / "locks").iterdir())
            wait_until(lambda: not any((serving.home / "locks").iterdir()))
            serving.deployed(bundles.new)
