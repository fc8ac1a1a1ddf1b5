"""deploy, status, rollback and doctor, as they are typed."""

import json
import os
import pty
import subprocess
from unittest.mock import Mock

import pytest

from edgeinfer._deploy import deploy_devices
from edgeinfer._settings import find_settings
from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy.local import emulator_for
from edgeinfer.profiles import load_profile
from tests.support.boards import MODEL, save_model, write_settings
from tests.support.cli import command_line, edgeinfer
from tests.support.measured import classifier, make_bundle
from tests.support.sshd import free_port, make_key, need, public_key


@pytest.mark.slow
def test_deploy_pi_cm4_through_sshd_and_emulated(tmp_path, server):
    need("qemu-aarch64")
    need("aarch64-linux-gnu-g++")
    save_model(tmp_path / "tiny.onnx")
    device = server.settings(
        "pi-cm4",
        models=[MODEL],
        directory="~/edgeinfer",
        emulator="qemu-aarch64 -cpu cortex-a72",
        restart=f"echo once >>{tmp_path}/restarts",
    )
    write_settings(tmp_path, device)
    result = edgeinfer("deploy", "pi-cm4", cwd=tmp_path, status=0)
    assert "ms (emulated)" in result.stdout
    runner = server.home / "edgeinfer" / MODEL / "current/bin/runner"
    assert runner.read_bytes() == (tmp_path / "build" / MODEL / "pi-cm4/bin/runner").read_bytes()
    assert runner.read_bytes()[18] == 183  # EM_AARCH64
    (report,) = (tmp_path / "reports/pi-cm4").iterdir()
    assert str(report / "report.html") in result.stdout
    (entry,) = json.loads((report / "report.json").read_text())["devices"]
    assert (entry["name"], entry["model"], entry["emulated"]) == ("pi-cm4", MODEL, True)
    assert entry["parity"]["passed"]
    assert "Error by layer" in (report / "report.html").read_text()
    assert 0 < entry["latency_ms"]["median"] <= entry["latency_ms"]["p99"]

    # As a device, whose host and commands are left alone, and then as a bare target.
    logins = server.logins()
    for _ in range(2):
        progress = Mock(wraps=SILENT)
        done = deploy_devices(["pi-cm4"], find_settings(tmp_path), emulate=True, progress=progress)
        assert "no device is contacted" in str(progress.note.call_args_list)
        (entry,) = done.report.devices
        assert (entry.outcome, entry.emulated, entry.parity.passed) == ("emulated", True, True)
        write_settings(tmp_path)
    assert (tmp_path / "restarts").read_text() == "once\n"
    assert server.logins() == logins


def test_deploy_says_what_it_skipped_and_that_weights_are_random(tmp_path, server):
    make_bundle(tmp_path / "bundle", classifier, random_weights=True)
    write_settings(tmp_path, server.settings("dead", port=free_port()), server.settings("board"))
    arguments = ("deploy", "dead", "board", "--bundle", "bundle", "--canary", "1")
    said = edgeinfer(*arguments, cwd=tmp_path, status=3).stderr
    assert "on board: Not tried, because the canary failed on dead" in said
    assert "has random weights" in said


def test_status_and_rollback(serving, bundles):
    old = serving.link("current")
    new = serving.deployed(bundles.new).entry.release
    lines = edgeinfer("status", "board", cwd=serving.project, status=0).stdout.splitlines()
    assert [line.split()[2:4] for line in lines[1:]] == [["current", new], ["previous", old]]
    assert old in edgeinfer("rollback", "board", cwd=serving.project, status=0).stdout
    assert serving.serves(bundles.old)

    dead = serving.server.settings("dead", port=free_port())
    write_settings(serving.project, serving.server.settings("board"), dead)
    result = edgeinfer("status", "board", "dead", "--json", cwd=serving.project, status=3)
    alive, unreachable = json.loads(result.stdout)["devices"]
    assert (alive["current"], alive["previous"]) == (old, new)
    assert "Cannot reach dead" in unreachable["error"]


def test_a_slowdown_against_the_baseline_keeps_the_old_release(board, bundles):
    soaked = board.deployed(bundles.old, bench=True, duration=0.2)
    assert soaked.entry.benchmark.soak_seconds == 0.2
    baseline = json.loads((board.project / "report/report.json").read_text())
    for timing in baseline["devices"][0]["benchmark"]["sweep"]:
        timing["latency_ms"] |= {"median": 1e-9, "spread": 0}
    (board.project / "fast.json").write_text(json.dumps(baseline))
    outcome = board.deploy(bundles.new, bench=True, baseline=board.project / "fast.json")
    assert (outcome.exit_status, outcome.entry.baseline.regressed) == (1, True)
    assert board.serves(bundles.old)


def test_a_report_that_cannot_be_written_never_hides_a_switch(board, bundles):
    with pytest.raises(UsageError, match="is not a writable folder"):
        board.deploy(bundles.old, report=board.project / "edgeinfer.toml/report")
    assert not board.home.exists()
    # The folder is lost while the deploy runs.
    board.configure(restart=f"touch {board.project}/report")
    with pytest.raises(ToolError, match=f"{MODEL} on board: deployed"):
        board.deploy(bundles.old)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["bord"], {}, "Did you mean 'board'"),
        (["pi-cm4"], {}, "Unknown device 'pi-cm4'"),
        (["pi-cm5"], {"emulate": True}, "Did you mean 'pi-cm4'"),
        (["board"], {"bench": False, "duration": 5}, "--no-bench"),
        (["board"], {"model": "other"}, "does not list other"),
        (["board"], {}, r"Set `target` under \[devices.board\]"),
    ],
)
def test_bad_usage(tmp_path, names, options, message):
    write_settings(tmp_path, f'[devices.board]\nhost = "127.0.0.1"\nmodels = ["{MODEL}"]\n')
    with pytest.raises(UsageError, match=message):
        deploy_devices(names, find_settings(tmp_path), **options)


def test_doctor_names_what_is_missing_here(tmp_path):
    assert "compiler for native: " in edgeinfer("doctor", cwd=tmp_path, status=0).stdout
    result = edgeinfer("doctor", cwd=tmp_path, env={"PATH": str(tmp_path)}, status=3)
    assert "install g++" in result.stdout
    assert "apt install qemu-user" in result.stdout


def test_a_target_that_qemu_cannot_run_is_explained():
    with pytest.raises(ToolError, match="QEMU cannot run the target x86-avx512"):
        emulator_for(load_profile("x86-avx512"))


def test_doctor_on_a_terminal_asks_about_the_host_key_and_the_passphrase(board):
    server = board.server
    key = make_key(board.project / "key", passphrase="open sesame")
    server.authorized_keys.write_text(public_key(key))
    server.known_hosts.write_text("")
    server.replace_tool("vcgencmd", "echo throttled=0x10000")
    board.configure(identity_file="key")
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    command = command_line("doctor", "board")
    seen = b""
    with subprocess.Popen(command, cwd=board.project, start_new_session=True, **streams) as doctor:
        os.close(theirs)
        for question, answer in [
            (b"[y/N]", b"y\n"),
            (b"assphrase", b"open sesame\n"),
            (b"sensors: Since", b""),
        ]:
            while question not in seen:
                seen += os.read(ours, 4096)
            os.write(ours, answer)
    os.close(ours)
    assert doctor.returncode == 0
    assert b"SHA256:" in seen
    assert b"runs on it" in seen
    assert b"sesame" not in seen
    assert not any(server.home.iterdir())
