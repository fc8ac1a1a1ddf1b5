import subprocess
from functools import partial

import pytest

from edgeinfer.deploy.ssh import config
from tests.support.logins import home_through
from tests.support.sshd import TRANSPORTS, Sshd, wait_until


@pytest.fixture(autouse=True)
def dot_ssh(tmp_path, monkeypatch):
    """An empty ~/.ssh, in a home with a space in its name, no system settings and no agent."""
    folder = tmp_path / "my home" / ".ssh"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(config, "SYSTEM_CONFIG", tmp_path / "system_config")
    return folder


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "board") as started:
        yield started


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture
def log_in(transport):
    """Returns the home folder of the server that it reaches, with each transport."""
    return partial(home_through, transport=transport)


@pytest.fixture
def agent(tmp_path_factory, monkeypatch):
    """Starts an agent that refuses whenever a key needs confirming. Returns its `ssh-add`."""
    path = tmp_path_factory.mktemp("agent") / "s"
    refusing = ["env", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force"]
    command = [*refusing, "ssh-agent", "-D", "-a", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(path.exists)
            monkeypatch.setenv("SSH_AUTH_SOCK", str(path))
            yield lambda *arguments: subprocess.run(["ssh-add", "-q", *arguments], check=True)
        finally:
            process.terminate()
