"""Logging in to a test's server as a user would."""

from pathlib import Path

from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.ssh.address import Address
from edgeinfer.deploy.ssh.config import Login
from tests.support.sshd import TRANSPORTS


class Typist(Interaction):
    is_interactive = True

    def __init__(self, *answers):
        super().__init__()
        self.answers, self.questions = list(answers), []

    def ask(self, question, *, secret=True):
        self.questions.append(question)
        return self.answers.pop(0)

    confirm = ask


def home_through(login, interaction=None, *, transport="fabric", patience=30):
    with TRANSPORTS[transport]("board", login, directory="~", patience=patience) as device:
        device.connect(interaction)
        return Path(device.check("printf %s ~", "find home"))


def login_to(server, **overrides):
    fields = {"identity_file": server.identity, "known_hosts": server.known_hosts} | overrides
    return Login(Address("127.0.0.1", server.user, server.port), **fields)


def host_block(alias, server, extra=""):
    return (
        f"Host {alias}\n HostName 127.0.0.1\n Port {server.port}\n User {server.user}\n"
        f" IdentityFile {server.identity}\n UserKnownHostsFile {server.known_hosts}\n {extra}\n"
    )
