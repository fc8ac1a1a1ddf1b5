import pytest

from tests.support.sshd import Sshd


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "sshd") as started:
        yield started
