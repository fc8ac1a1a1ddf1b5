"""An engine's process, which is stopped except on its turn: no spinning thread outlasts that."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from pydantic import BaseModel

_TURN_LIMIT_SECONDS = 600


class EngineFailed(Exception):
    """This engine cannot run this model. The others carry on."""


class Reply(BaseModel):
    samples_ms: list[float]
    first_result_ms: float
    peak_memory_bytes: int


class Server:
    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._process = process
        self._log = log
        self._finish_turn()

    def run(self, count: int) -> Reply:
        assert self._process.stdin
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"%d\n" % count)
        return Reply.model_validate_json(self._finish_turn())

    def _finish_turn(self) -> bytes:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], _TURN_LIMIT_SECONDS)[0]:
            raise EngineFailed(f"gave no answer in {_TURN_LIMIT_SECONDS} s")
        line = self._process.stdout.readline()
        if not line:
            status = self._process.wait()
            self._log.seek(0)
            raise EngineFailed(f"ended with status {status}: {last_line(self._log.read())}")
        os.kill(self._process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        return line


@contextlib.contextmanager
def serving(command: Sequence[str | Path]) -> Iterator[Server]:
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=Path(__file__).parents[1],
            # If we are killed, the kernel hangs up on a stopped process in a group of its own.
            process_group=0,
        ) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.kill()


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2][:200]
