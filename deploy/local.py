"""This machine as a device."""

import os
import shutil
import subprocess
import tempfile
import weakref
from contextlib import suppress

from edgeinfer.core.errors import ToolError
from edgeinfer.core.manifest import Manifest, TargetInfo
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.device import CHUNK_BYTES, Device, Process
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import BOOTSTRAP
from edgeinfer.profiles.host import runs_here
from edgeinfer.profiles.schema import Profile


class _LocalProcess(Process):
    def __init__(self) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # A session of its own, as under sshd: Ctrl-C reaches it by closing its input.
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,
        )
        assert self._shell.stdin and self._shell.stdout
        self._stdin, self._stdout = self._shell.stdin, self._shell.stdout

    def write(self, data: bytes) -> None:
        if self._stdin.closed:
            raise BrokenPipeError
        self._stdin.write(data)
        self._stdin.flush()

    def end_input(self) -> None:
        with suppress(OSError):
            self._stdin.close()

    def read(self) -> bytes:
        return os.read(self._stdout.fileno(), CHUNK_BYTES)

    def wait(self) -> tuple[int | None, bytes]:
        status = self._shell.wait()
        self._stderr.seek(0)
        return status, self._stderr.read(CHUNK_BYTES)

    def close(self) -> None:
        self.end_input()
        self._stdout.close()
        self._shell.wait()
        self._stderr.close()


class LocalDevice(Device):
    """`directory` matters only to a deploy: other commands run a bundle where it lies."""

    is_remote = False

    def __init__(
        self, name: str = "local", emulator: tuple[str, ...] = (), directory: str = ""
    ) -> None:
        super().__init__(name, emulator, directory)
        self._processes: weakref.WeakSet[Process] = weakref.WeakSet()
        self._closed = False

    def connect(self, interaction: Interaction | None = None, progress: Progress = SILENT) -> None:
        """There is nothing to connect to."""

    def spawn(self) -> Process:
        if self._closed:
            raise self.lost()
        process = _LocalProcess()
        self._processes.add(process)
        return process

    def close(self) -> None:
        self._closed = True
        for process in list(self._processes):
            process.end_input()


def emulator_for(target: TargetInfo | Profile) -> tuple[str, ...]:
    """The QEMU command that stands in for a target."""
    if not target.emulator_cpu:
        raise ToolError(
            f"QEMU cannot run the target {target.name}. Use a device or a machine with that CPU, "
            "or another target: see `edgeinfer targets`."
        )
    for program in (f"qemu-{target.architecture}", f"qemu-{target.architecture}-static"):
        if shutil.which(program):
            return program, "-cpu", target.emulator_cpu
    raise ToolError(
        f"Emulating the target {target.name} needs qemu-{target.architecture}. "
        "Install it with: sudo apt install qemu-user"
    )


def this_machine(manifest: Manifest) -> Device:
    """Runs the bundle directly where the CPU can, else under QEMU."""
    is_direct = runs_here(manifest.target.architecture, manifest.target.cpu_features)
    return LocalDevice(emulator=() if is_direct else emulator_for(manifest.target))
