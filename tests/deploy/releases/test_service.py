"""The `service` setting. systemd's own tools check the unit; a script stands in for its manager."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeinfer.deploy.local import LocalDevice
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.service import unit_name, unit_text
from tests.support.relay import Relay
from tests.support.sshd import need, wait_until
from tests.support.systemd import imitate_systemd

UNIT = "edgeinfer-camera.service"


@pytest.fixture
def service(camera):
    """The keys of an application that runs as a service."""
    imitate_systemd(camera.server)
    return {"service": "touch ~/seen/$$; exec ./camera", "restart": None, "health_check": None}


@pytest.mark.parametrize("name", ["camera", 'my "é" 100%i $HOME@\\n;'])
def test_systemd_accepts_the_unit_and_reads_its_paths_rightly(tmp_path, name):
    directory = ModelDirectory.under("/home/pi/it's ${a} %h", LocalDevice(), name)
    unit = tmp_path / unit_name(directory)
    unit.write_text(unit_text(directory))

    def verify(**variables):
        command = [need("systemd-analyze"), "--user", "verify", unit.name]
        folders = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | folders | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done

    # It exits with 0 even for a key that it does not know.
    assert "edgeinfer" not in verify().stderr
    dump = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    read = [shlex.split(line) for line in re.findall(r"Command Line: (.*)", dump)]
    # The dump is quoted for a shell, and $$ becomes $ only as the command starts.
    assert [[word.replace("\\$", "$").replace("$$", "$") for word in each] for each in read] == [
        ["/bin/sh", f"{directory.path}/{script}"] for script in ("recover", "start")
    ]


def test_a_service_is_enabled_watched_and_undone(camera, versions, service):
    account = camera.server.home
    # The program of the earlier restart command makes way for it, and comes back after it.
    first = camera.deployed(versions.old)
    (account / "forbidden").touch()
    camera.configure(versions.new, **service)
    assert "sudo loginctl enable-linger" in camera.deploy().report.devices[0].error
    (account / "forbidden").unlink()
    second = camera.deployed(versions.new, **service)
    assert (account / "lingers").exists()
    assert (account / "enabled").exists()

    renamed = service | {"program": "viewer", "service": "touch ~/seen/$$; exec ./viewer"}
    camera.configure(versions.old, flags=["crash"], health_stable=30, **renamed)
    error = camera.deploy().report.devices[0].error
    assert "did not stay running" in error
    assert error.endswith(f"lost the <sensor>\nRolled back to release {second}.")
    camera.assert_runs(versions.new)

    assert camera.roll_back().value == first
    camera.assert_runs(versions.old)


def test_at_boot_the_service_undoes_an_unconfirmed_switch(camera, versions, service):
    old = camera.deployed(versions.old, **service)
    with Relay(camera.server) as relay, ThreadPoolExecutor() as pool:
        camera.configure(versions.new, health_stable=600, device={"port": relay.port}, **service)
        pool.submit(camera.deploy)
        wait_until(lambda: pytest.approx(versions.new.answers) in list(camera.running().values()))
        camera.cut_power(meanwhile=relay.cut)
    with camera.server.device() as device:
        device.check(f"XDG_RUNTIME_DIR=/ systemctl --user restart {UNIT}", "boot")
    camera.assert_runs(versions.old)
    assert [path.name for path in (camera.home / "releases").iterdir()] == [old]
    assert not any((camera.home / "pending").iterdir())
