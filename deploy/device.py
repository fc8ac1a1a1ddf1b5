"""A machine that runs shell scripts for us. It needs a POSIX shell and BusyBox's tools."""

import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Self

from edgeinfer.core.errors import DeviceError
from edgeinfer.core.progress import SILENT, Advance, Progress
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import HEARTBEAT, START_MARK, TIMED_OUT, safe_excerpt, supervised

CHUNK_BYTES = 1 << 16
MAX_OUTPUT_BYTES = 256 << 20
# A transfer's own limit allows for a link this slow; one that stalls is noticed much sooner.
SLOWEST_BYTES_PER_SECOND = 5_000
LONGEST_DOWNLOAD_SECONDS = 24 * 3600


class ConnectionLost(DeviceError):
    """The device went away, or stopped answering, in the middle of a step."""


@dataclass(frozen=True)
class ScriptResult:
    """What a script printed is the device's text: pass it through `safe_excerpt` to show it."""

    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def complaint(self) -> str:
        return safe_excerpt(self.stderr or self.stdout) or f"exit status {self.status}"


class Process(ABC):
    """A shell on the device that is running BOOTSTRAP."""

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Raises OSError once the process has gone."""

    @abstractmethod
    def end_input(self) -> None: ...

    @abstractmethod
    def read(self) -> bytes:
        """The next piece of standard output; empty at its end."""

    @abstractmethod
    def wait(self) -> tuple[int | None, bytes]:
        """The exit status (None if the connection went first) and standard error."""

    @abstractmethod
    def close(self) -> None: ...


class Device(ABC):
    """Its methods may be called from several threads. `close` stops all that they started."""

    is_remote = True
    # How long a device may stay silent when an answer is due.
    patience: float = 30

    def __init__(self, name: str, emulator: tuple[str, ...], directory: str) -> None:
        self.name = name
        self.emulator = emulator
        self.directory = directory
        # Tells our claims on the device's locks from other people's.
        self.token = secrets.token_hex(6)
        self._went_silent = False

    @abstractmethod
    def connect(
        self, interaction: Interaction | None = None, progress: Progress = SILENT
    ) -> None: ...

    @abstractmethod
    def spawn(self) -> Process: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self,
        script: str,
        *,
        timeout: float,
        stdin: str | None = None,
        on_failure: str = "",
        heartbeat: bool = False,
        finishes_alone: bool = False,
    ) -> ScriptResult:
        """Run a POSIX shell script. It is killed at the timeout, or when we go away.

        With `finishes_alone`, it goes on without us. With `heartbeat`, a connection that goes
        silent is given up after `patience`, however long the script may take.
        """
        if stdin is not None:
            script = f"printf %s {quote(stdin)} | {{\n{script}\n}}"
        if finishes_alone:
            script = f"exec </dev/null\n{script}"
        line = supervised(
            script, timeout, reads_input=finishes_alone, on_failure=on_failure, heartbeat=heartbeat
        )
        started = time.monotonic()
        allowed = timeout * (2 if on_failure else 1) + self.patience
        with (
            self.deadline(allowed),
            closing(self.start(line)) as process,
            self.deadline(self.patience + 1) if heartbeat else nullcontext() as renew,
        ):
            result = self.finish(process, renew)
        if result.status == TIMED_OUT and time.monotonic() - started >= timeout:
            raise DeviceError(
                f"A step on {self.name} was stopped at its time limit of {timeout:.0f} s. "
                "See whether the device is overloaded or its storage is failing."
            )
        return result

    def check(self, script: str, purpose: str, *, timeout: float = 60) -> str:
        """The output of a script that has to succeed. `purpose` completes "Could not ..."."""
        return self.require(self.run(script, timeout=timeout), purpose).stdout

    def require(self, result: ScriptResult, purpose: str) -> ScriptResult:
        if not result.ok:
            raise DeviceError(self.explain(result, purpose))
        return result

    def explain(self, result: ScriptResult, purpose: str) -> str:
        is_full = "No space left" in result.stderr or "quota exceeded" in result.stderr
        advice = "\nThe disk is full. Free some space there and try again." if is_full else ""
        return f"Could not {purpose} on {self.name}: {result.complaint}{advice}"

    def put(
        self, local: Path, remote: str, *, offset: int = 0, advance: Advance = lambda count: None
    ) -> None:
        """Copy a file to the device, with no need for SFTP. An `offset` appends from there."""
        seconds = self.patience + local.stat().st_size / SLOWEST_BYTES_PER_SECOND
        script = f"cat {'>>' if offset else '>'} {quote(remote)}"
        line = supervised(script, seconds, reads_input=True)
        with local.open("rb") as source, closing(self.start(line)) as process:
            source.seek(offset)
            with self.deadline(self.patience) as renew:
                while chunk := source.read(CHUNK_BYTES):
                    try:
                        process.write(chunk)
                    except OSError:
                        break  # Its exit status says why.
                    advance(len(chunk))
                    renew()
            # Megabytes may still be on their way.
            with self.deadline(10 * self.patience):
                process.end_input()
                self.require(self.finish(process), f"write {local.name}")

    def get(self, remote: str, local: Path) -> None:
        line = supervised(f"cat < {quote(remote)}", LONGEST_DOWNLOAD_SECONDS, reads_input=False)
        with (
            local.open("wb") as target,
            closing(self.start(line)) as process,
            self.deadline(self.patience) as renew,
        ):
            for chunk in self.output(process):
                target.write(chunk)
                renew()
            self.require(self.result(process, b""), f"read {local.name}")

    def start(self, line: bytes) -> Process:
        """Start what `supervised` made."""
        with self.deadline(self.patience):
            process = self.spawn()
            try:
                process.write(line)
            except OSError:
                process.close()
                raise self.lost() from None
        return process

    def output(self, process: Process) -> Iterator[bytes]:
        """Standard output, less whatever the login printed before our script began."""
        seen = b""
        while START_MARK not in seen:
            chunk = process.read()
            if not chunk or len(seen) > CHUNK_BYTES:
                said = ScriptResult(1, seen.decode(errors="replace"), "")
                if not chunk:
                    said = self.result(process, seen)
                raise DeviceError(
                    f"{self.name} accepted the login but ran no shell: {said.complaint}\n"
                    "The account needs a login shell that can start `sh`."
                )
            seen += chunk
        yield seen.partition(START_MARK)[2]
        yield from iter(process.read, b"")

    def finish(
        self, process: Process, on_heartbeat: Callable[[], None] | None = None
    ) -> ScriptResult:
        stdout = bytearray()
        for chunk in self.output(process):
            if on_heartbeat:
                on_heartbeat()
                chunk = chunk.replace(HEARTBEAT, b"")
            stdout += chunk
            if len(stdout) > MAX_OUTPUT_BYTES:
                raise DeviceError(f"{self.name} printed more than {MAX_OUTPUT_BYTES >> 20} MiB.")
        return self.result(process, bytes(stdout))

    def result(self, process: Process, stdout: bytes) -> ScriptResult:
        status, stderr = process.wait()
        if status is None:
            raise self.lost()
        return ScriptResult(
            status, stdout.decode(errors="replace"), stderr.decode(errors="replace")
        )

    def lost(self) -> ConnectionLost:
        what = "stopped answering" if self._went_silent else "closed the connection"
        return ConnectionLost(
            f"{self.name} {what}. Check its power and network, then run the command again: "
            "what was copied is kept."
        )

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[Callable[[], None]]:
        """Drop the connection unless the block ends, or calls what this yields, in time.

        Several of Paramiko's calls take no timeout, but all return once the connection is closed.
        """
        due = time.monotonic() + seconds
        ended = threading.Event()

        def renew() -> None:
            nonlocal due
            due = time.monotonic() + seconds

        def watch() -> None:
            while not ended.wait(due - time.monotonic()):
                if time.monotonic() >= due:
                    self._went_silent = True
                    self.close()
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield renew
        finally:
            ended.set()
