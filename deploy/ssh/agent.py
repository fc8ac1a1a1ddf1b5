"""The keys in ssh-agent. Paramiko's Agent cannot be pointed at an IdentityAgent's socket."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import paramiko
from paramiko.agent import SSH2_AGENT_IDENTITIES_ANSWER, AgentSSH, cSSH2_AGENTC_REQUEST_IDENTITIES

# Long enough to touch a hardware key.
_SIGNING_SECONDS = 60


class AgentKey(paramiko.AgentKey):  # type: ignore[misc]
    failed_to_sign = False

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> bytes:
        # Set first, as a connection may give up on an agent that is still waiting.
        self.failed_to_sign = True
        signature: bytes = super().sign_ssh_data(data, algorithm)
        self.failed_to_sign = False
        return signature


@contextmanager
def agent_keys(path: str | None) -> Iterator[list[AgentKey]]:
    """No keys if there is no agent. One that Paramiko cannot parse does not hide the rest."""
    keys = []
    with closing(socket.socket(socket.AF_UNIX)) as connection:
        connection.settimeout(_SIGNING_SECONDS)
        agent = AgentSSH()
        agent._conn = connection
        if path:
            with suppress(OSError, paramiko.SSHException):
                connection.connect(path)
                kind, answer = agent._send_message(cSSH2_AGENTC_REQUEST_IDENTITIES)
                for _ in range(answer.get_int() if kind == SSH2_AGENT_IDENTITIES_ANSWER else 0):
                    blob, comment = answer.get_binary(), answer.get_binary()
                    with suppress(ValueError, paramiko.SSHException):
                        keys.append(AgentKey(agent, blob, comment.decode(errors="replace")))
        yield keys
