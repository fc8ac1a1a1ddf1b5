"""Each test that has a server runs with both transports, on OpenSSH and on Dropbear.

All but the first of the four are slow tests, unless the test is marked `every_connection`.
"""

from functools import partial

import pytest

from tests.support.sshd import Dropbear, Sshd

CONNECTIONS = {
    "fabric-sshd": partial(Sshd, transport="fabric"),
    "openssh-sshd": partial(Sshd, transport="openssh"),
    "fabric-dropbear": partial(Dropbear, transport="fabric"),
    "openssh-dropbear": partial(Dropbear, transport="openssh"),
}


def pytest_generate_tests(metafunc):
    if "make_server" in metafunc.fixturenames:
        is_representative = metafunc.definition.get_closest_marker("every_connection")
        cases = [
            pytest.param(
                make, id=name, marks=pytest.mark.slow if n and not is_representative else ()
            )
            for n, (name, make) in enumerate(CONNECTIONS.items())
        ]
        metafunc.parametrize("make_server", cases)


@pytest.fixture
def server(tmp_path, make_server):
    with make_server(tmp_path / "sshd") as started:
        yield started
