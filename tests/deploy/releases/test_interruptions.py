"""A kill or a cut at every step. After each, the old or the new application is running, whole.

The quick tests take a sample of the steps, and the slow ones take them all.
"""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from edgeinfer.deploy import rollout
from edgeinfer.deploy.device import Device
from tests.support.applications import commands
from tests.support.relay import Relay
from tests.support.sshd import wait_until

STRIDES = [pytest.param(9, id="sample"), pytest.param(1, id="all", marks=pytest.mark.slow)]
SWITCH = b"leaving_mark="

# Stands before a tool. Once armed, it counts the calls, and holds up the one that is asked for.
# It must print nothing if it is disarmed meanwhile: with the connection cut, that would kill it.
TRAP = """
if { read -r wanted <~/armed; } 2>/dev/null; then
  read -r count <~/calls; echo $((count += 1)) >~/calls
  if [ $count = $wanted ]; then
    echo $$ >~/reached
    until [ -e ~/go ]; do sleep 0.02; done
  fi
fi
"""


class Trial:
    """Deploys the new version over the old one again and again, each time from the same state."""

    def __init__(self, camera, versions, relay, monkeypatch):
        self.camera, self.versions, self.relay = camera, versions, relay
        self.account, self.saved = camera.server.home, camera.project / "saved"
        self.scripts = []
        camera.deployed(versions.old)
        subprocess.run(["cp", "-a", camera.home, self.saved], check=True)
        start = Device.start

        def started(device, line):
            self.scripts.append(line)
            return self.on_start(lambda: start(device, line))

        self.on_start = lambda start: start()
        monkeypatch.setattr(Device, "start", started)

    def configure(self, **keys):
        self.camera.configure(self.versions.new, device={"port": self.relay.port}, **keys)

    def reset(self):
        self.camera.cut_power()
        for name in ("armed", "reached", "go"):
            (self.account / name).unlink(missing_ok=True)
        shutil.rmtree(self.camera.home)
        subprocess.run(["cp", "-a", self.saved, self.camera.home], check=True)
        self.camera.boot()
        self.camera.assert_runs(self.versions.old)
        self.scripts.clear()

    def assert_whole(self, *versions):
        self.camera.wait_until_left_alone()
        self.camera.assert_runs(*versions)
        assert not any((self.camera.home / "pending").iterdir())

    def trap_the_switch(self, call):
        def arm(start):
            if SWITCH in self.scripts[-1]:
                (self.account / "calls").write_text("0\n")
                (self.account / "armed").write_text(f"{call}\n")
            else:
                (self.account / "armed").unlink(missing_ok=True)
            return start()

        self.on_start = arm


@pytest.fixture
def trial(camera, versions, monkeypatch):
    with Relay(camera.server) as relay:
        yield Trial(camera, versions, relay, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("stride", STRIDES)
def test_the_connection_cut_as_each_script_starts(trial, camera, versions, stride):
    trial.configure()
    assert camera.deploy().exit_status == 0
    count = len(trial.scripts)
    switch = next(n for n, line in enumerate(trial.scripts, 1) if SWITCH in line)
    assert 20 < switch < count

    def start_and_cut(start):
        process = start()
        if len(trial.scripts) == step:
            trial.relay.cut()
        return process

    trial.on_start = start_and_cut
    for step in range(1 + (switch - 1) % stride, count + 1, stride):
        trial.reset()
        done = camera.deploy()
        if step > switch:
            assert done.exit_status == 0
            trial.assert_whole(versions.new)
        else:
            assert "board closed the connection" in done.report.devices[0].error, step
            trial.assert_whole(versions.old, *[versions.new] * (step == switch))
    trial.on_start = lambda start: start()
    camera.deployed(versions.new)


@pytest.mark.parametrize("stride", STRIDES)
@pytest.mark.parametrize(
    "fault",
    [
        "power",
        pytest.param("cut", marks=pytest.mark.slow),
        pytest.param("kill", marks=pytest.mark.slow),
    ],
)
def test_a_fault_at_each_command_of_the_switch_and_its_undo(
    trial, camera, versions, monkeypatch, fault, stride
):
    # Parity changes nothing on the device, and the test above covers it.
    monkeypatch.setattr(rollout, "check_steps", lambda *_: [])
    for tool in ("ln", "mv", "rm", "sync", "moment"):
        real = shutil.which(tool) if tool in ("ln", "mv", "rm") else "true"
        camera.server.replace_tool(tool, f'{TRAP}exec {real} "$@"')
    hooks = commands("camera")
    # Between the old program's end and the new one's start, and with the new one running.
    restart = hooks["restart"].replace("./camera", "moment; ./camera") + "; moment"

    def calls_made(ending):
        trial.configure(restart=restart + ending, health_check=f"moment; {hooks['health_check']}")
        trial.reset()
        trial.trap_the_switch(0)
        assert camera.deploy().exit_status == bool(ending)
        return int((trial.account / "calls").read_text())

    def interrupt(call):
        trial.reset()
        trial.trap_the_switch(call)
        reached = trial.account / "reached"
        with ThreadPoolExecutor() as pool:
            deploy = pool.submit(camera.deploy)
            wait_until(lambda: deploy.done() or (reached.exists() and reached.read_text()))
            if fault == "power":
                camera.cut_power(meanwhile=trial.relay.cut)
            elif fault == "kill":
                os.killpg(os.getpgid(int(reached.read_text())), signal.SIGKILL)
            else:
                trial.relay.cut()
                deploy.result()
            (trial.account / "go").touch()
            deploy.result()
        if fault == "power":
            camera.boot()

    total = calls_made("")
    assert total > 12
    for call in range(total - 4 if stride > 1 else 1, total + 1, stride):
        interrupt(call)
        trial.assert_whole(versions.old, versions.new)
    # Now the restart fails at its end, and the calls after that are those of the undo.
    with_undo = calls_made("; false")
    for call in range(total - 4 + 4 * (stride > 1), with_undo + 1, stride):
        interrupt(call)
        trial.assert_whole(versions.old)


def hang_in_the_health_check(trial, pool, **device):
    """Starts a deploy, and returns it once the new program is running."""
    check = f"{commands('camera')['health_check']}; echo $PPID >~/reached; "
    trial.camera.configure(
        trial.versions.new,
        health_check=check + "until [ -e ~/go ]; do sleep 0.1; done; false",
        health_timeout=600,
        device={"port": trial.relay.port, **device},
    )
    deploy, reached = pool.submit(trial.camera.deploy), trial.account / "reached"
    wait_until(lambda: reached.exists() and reached.read_text())
    return deploy


def test_a_silent_connection_during_the_switch_is_given_up(trial, camera, versions):
    with ThreadPoolExecutor() as pool:
        deploy = hang_in_the_health_check(trial, pool, timeout=4)
        trial.relay.go_silent()
        try:
            # Far sooner than the health check would end.
            done = deploy.result(timeout=60)
        finally:
            trial.relay.cut()
    assert "board stopped answering" in done.report.devices[0].error
    trial.assert_whole(versions.old)


@pytest.mark.slow
def test_the_shell_that_would_undo_is_killed(trial, camera, versions):
    with ThreadPoolExecutor() as pool:
        deploy = hang_in_the_health_check(trial, pool)
        job = os.getpgid(int((trial.account / "reached").read_text()))
        supervisor = Path(f"/proc/{job}/stat").read_text().rpartition(") ")[2].split()[1]

        os.kill(int(supervisor), signal.SIGKILL)
        assert deploy.result(timeout=60).exit_status == 3
    trial.assert_whole(versions.old)


@pytest.mark.slow
def test_after_a_power_cut_a_rollback_undoes_with_the_old_commands(trial, camera, versions):
    with ThreadPoolExecutor() as pool:
        hang_in_the_health_check(trial, pool)
        camera.cut_power(meanwhile=trial.relay.cut)
    camera.configure(versions.new, program="viewer")
    assert "undo a switch that was never confirmed" in camera.deploy(dry_run=True).outcomes[0].plan
    assert camera.roll_back().value.startswith("0001-")
    trial.assert_whole(versions.old)
