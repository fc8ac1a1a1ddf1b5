"""Runs a program on an emulated board, with or without the counter."""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.arm.boards import Board, write_root
from benchmarks.arm.counts import Count, summarise
from benchmarks.arm.pipeline import Pipeline
from benchmarks.peers import NO_TELEMETRY
from benchmarks.server import EngineFailed, last_line
from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.toolchains.process import run_tool, tool_environment

HERE = Path(__file__).parent


def download_tools(folder: Path, *, with_llvm: bool = True) -> None:
    system = platform.freedesktop_os_release()
    if (system["ID"], system.get("VERSION_ID"), platform.machine()) != ("debian", "12", "x86_64"):
        raise UsageError(
            "The Arm race needs Debian 12 on x86-64, for its QEMU and its packages; a container of "
            "the image debian:12 will do. On a board itself, run `make bench`."
        )
    arguments = [str(folder), sys.executable, *([] if with_llvm else ["no-llvm"])]
    if subprocess.run(["bash", HERE / "setup.sh", *arguments], stdout=2).returncode:
        raise ToolError(f"Cannot download the Arm peers and LLVM into {folder}; see above.")


@dataclass(frozen=True)
class Emulator:
    board: Board
    # As `download_tools` left it.
    tools: Path
    folder: Path

    def prepare(self) -> None:
        write_root(self.folder / "root", self.board, self.tools / "sysroot")
        command = ["gcc", "-O2", "-shared", "-fPIC", str(HERE / "counter.c"), "-o", "counter.so"]
        run_tool("Compiling the counter", command, tool_environment(), self.folder)

    @property
    def python(self) -> Path:
        return self.tools / "sysroot/usr/bin/python3.11"

    def count(self, command: Sequence[str | Path], mark_address: int = 0) -> Count:
        """What runs between the second and third marks; see counter.c."""
        return summarise(
            self.report(command, mark_address), Pipeline(self.tools / "llvm", self.board.core)
        )

    def report(self, command: Sequence[str | Path], mark_address: int = 0) -> str:
        board = self.board
        with tempfile.NamedTemporaryFile("r", dir=self.folder) as report:
            last_kib = board.l3_kib or board.l2_kib
            # Relative paths, since QEMU splits this option at commas.
            plugin = (
                f"./counter.so,l1={board.l1_kib},l1ways={board.l1_ways},"
                f"last={last_kib},at={mark_address},out={Path(report.name).name}"
            )
            self.run(["-plugin", plugin, *command])
            return report.read()

    def run(self, command: Sequence[str | Path]) -> None:
        environment = NO_TELEMETRY | {
            "PATH": "/usr/bin",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONHOME": str(self.tools / "sysroot/usr"),
            "PYTHONPATH": f"{self.tools / 'site'}:{HERE.parents[1]}",
        }
        done = subprocess.run(
            ["qemu-aarch64", "-L", self.folder / "root", "-cpu", self.board.emulator_cpu, *command],
            cwd=self.folder,
            env=environment,
            capture_output=True,
        )
        if done.returncode:
            raise EngineFailed(f"ended with status {done.returncode}: {last_line(done.stderr)}")
