"""The user's own program, through an update."""

import os
import signal

import pytest

from edgeinfer.core.errors import UsageError
from edgeinfer.deploy.releases.contents import MAX_EXTRA_FILES, extra_items
from tests.support.sshd import wait_until


def program(path, text="#!/bin/sh\n"):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_a_restarted_application_outlives_the_deploy(board, bundles):
    program(board.project / "app", "#!/bin/sh\necho $$ >~/pid; exec sleep 600\n")
    board.configure(files=["app"], restart="./app &", health_check="kill -0 $(cat ~/pid)")
    board.deployed(bundles.old)
    try:
        wait_until(lambda: board.server.processes() == ["sleep 600 "], board.server.processes)
    finally:
        os.kill(int((board.server.home / "pid").read_text()), signal.SIGKILL)


def test_a_shell_loop_left_running_does_not_hold_up_the_deploy(board, bundles):
    board.configure(restart="until [ -e ~/stop ]; do sleep 0.1; done &")
    try:
        board.deployed(bundles.old)
        assert board.server.processes()
    finally:
        (board.server.home / "stop").touch()
    board.server.wait_until_idle()


@pytest.mark.parametrize(
    ("hooks", "said"),
    [
        ({"health_check": "OLD || { printf 'no \\033frames'; false; }"}, r"1 s: no \x1bframes"),
        ({"health_check": "OLD || sleep 600"}, "health check did not pass within 1 s"),
        ({"restart": "OLD || { echo no unit; exit 5; }"}, "restart command failed: no unit"),
        ({"restart": "OLD || sleep 600"}, "restart command had not ended after 1 s"),
    ],
)
def test_a_failed_restart_or_health_check_rolls_back(serving, bundles, hooks, said):
    old = serving.link("current")
    hooks = {key: text.replace("OLD", f"pwd -P | grep -q {old}") for key, text in hooks.items()}
    hooks["restart"] = f"basename $(pwd -P) >>~/restarts; {hooks.get('restart', '')}"
    serving.configure(health_timeout=1, **hooks)
    outcome = serving.deploy(bundles.new)
    assert outcome.exit_status == 1
    assert said in outcome.entry.error
    assert f"Rolled back to release {old}" in outcome.entry.error
    tried, restored = (serving.server.home / "restarts").read_text().split()
    assert tried != restored == old
    serving.server.wait_until_idle()
    assert serving.serves(bundles.old)
    assert serving.releases() == [old]
    serving.configure()
    serving.deployed(bundles.new)


def test_a_slow_starter_is_given_time(board, bundles):
    board.configure(health_check="[ -e ~/asked ] || { touch ~/asked; false; }")
    assert board.deployed(bundles.old).entry.outcome == "deployed"


def test_an_unhealthy_first_release_is_withdrawn_and_an_unchanged_one_reported(board, bundles):
    board.configure(health_check="false", health_timeout=1)
    assert "none is in service" in board.deploy(bundles.old).entry.error
    assert not (board.home / "current").is_symlink()
    board.configure()
    board.deployed(bundles.old)
    board.configure(health_check="false", health_timeout=1)
    assert "is already in service on board, but the health" in board.deploy(bundles.old).entry.error
    assert board.serves(bundles.old)


def test_a_new_structure_needs_the_flag_or_a_new_program(board, bundles):
    app = program(board.project / "app")
    (board.project / "labels.txt").write_text("cat")
    board.configure(files=["app"])
    board.deployed(bundles.old)
    # Neither data nor the program that was linked against the old structure will do.
    board.configure(files=["app", "labels.txt"])
    for dry_run in (True, False):
        refused = board.deploy(bundles.reshaped, dry_run=dry_run)
        assert (refused.exit_status, refused.bytes_sent) == (2, 0)
        assert "--allow-new-structure" in refused.entry.error
    assert board.serves(bundles.old)
    program(app, "#!/bin/sh\n# relinked\n")
    board.deployed(bundles.reshaped)
    assert os.access(board.home / "current/app", os.X_OK)
    assert board.deploy(bundles.old).exit_status == 2
    board.deployed(bundles.old, allow_new_structure=True)


def test_the_latency_limit_holds_even_without_a_benchmark(serving, bundles):
    serving.configure(max_latency_ms=1e-6)
    outcome = serving.deploy(bundles.new)
    assert outcome.exit_status == 1
    assert "max_latency_ms is 1e-06" in outcome.entry.error
    assert serving.serves(bundles.old)
    serving.configure(max_latency_ms=1e-6, **{"per_model.classifier.max_latency_ms": 60_000})
    timed = serving.deployed(bundles.new).entry.benchmark
    assert [each.runs for each in timed.sweep] == [5]
    assert not any("--runs" in flag.text for flag in timed.flags)


def test_a_misspelt_model_cannot_switch_its_checks_off(board, bundles):
    board.configure(**{"per_model.clasifier.health_check": "false"})
    with pytest.raises(UsageError, match="Did you mean 'classifier'"):
        board.deploy(bundles.old)


def test_a_program_for_another_cpu_is_refused(board, bundles):
    (board.project / "app").write_bytes(b"\x7fELF" + bytes(14) + b"\x28\x00")
    board.configure(files=["app"])
    with pytest.raises(UsageError, match="compiled for 32-bit Arm"):
        board.deploy(bundles.old)


def test_extra_files_that_cannot_go(tmp_path):
    (tmp_path / "weights.bin").touch()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "many").mkdir()
    for number in range(MAX_EXTRA_FILES + 1):
        (tmp_path / "many" / str(number)).touch()
    cases = {
        "absent": "does not exist",
        "weights.bin": "already has",
        "pipe": "regular",
        "many": "more than",
    }
    for name, message in cases.items():
        with pytest.raises(UsageError, match=message):
            extra_items([tmp_path / name])
