"""Cycles for sequences of instructions, with every load hitting L1 and every branch foreseen."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.arm import in_order
from benchmarks.server import EngineFailed

_FEATURES = "-mattr=+v8.2a,+dotprod,+fullfp16,+rcpc,+crypto"
# LLVM 22 schedules the A72, A76 and A78 all by its A57 model, which suits only the A72. The
# Neoverse N1 is the A76's twin, so its model stands for the A76 and A78.
_N1 = ("-mcpu=neoverse-n1", "-dispatch=4")
_MCA_MODELS = {"A72": ("-mcpu=cortex-a72",), "A76": _N1, "A78": _N1}
_MCA_OPTIONS = (
    "-mtriple=aarch64",
    "-iterations=1",
    "-call-latency=1",
    "-skip-unsupported-instructions=any",
    "-instruction-info=false",
    "-resource-pressure=false",
)


@dataclass(frozen=True)
class Pipeline:
    # Debian's packages of LLVM, unpacked.
    llvm: Path
    core: str

    def disassemble(self, words: Iterable[int]) -> dict[int, str]:
        ordered = sorted(words)
        text = "\n".join(" ".join(map(hex, word.to_bytes(4, "little"))) for word in ordered)
        printed = self._run("llvm-mc", text, "-triple=aarch64", "--disassemble")
        lines = [" ".join(line.split("//")[0].split()) for line in printed.splitlines()]
        lines = [line for line in lines if line and not line.startswith(".")]
        if len(lines) != len(ordered):
            raise EngineFailed("it ran an instruction that LLVM cannot decode")
        return dict(zip(ordered, lines, strict=True))

    def cycles(self, sequences: Sequence[Sequence[str]]) -> list[int]:
        if self.core in in_order.PAIRS:
            return [in_order.cycles(self.core, lines) for lines in sequences]
        regions = ("\n".join(map(_without_writeback, lines)) for lines in sequences)
        text = "".join(f"# LLVM-MCA-BEGIN\n{region}\n# LLVM-MCA-END\n" for region in regions)
        printed = self._run("llvm-mca", text, *_MCA_OPTIONS, *_MCA_MODELS[self.core])
        return [int(cycles) for cycles in re.findall(r"Total Cycles: +(\d+)", printed)]

    def _run(self, tool: str, text: str, *options: str) -> str:
        return subprocess.run(
            [self.llvm / "usr/lib/llvm-22/bin" / tool, _FEATURES, *options],
            input=text,
            env={"LD_LIBRARY_PATH": str(self.llvm / "usr/lib/x86_64-linux-gnu")},
            capture_output=True,
            text=True,
            check=True,
        ).stdout


def _without_writeback(line: str) -> str:
    """llvm-mca makes a store's new address wait for the stored value, which chains a loop's turns.

    The cores update it apart, so a plain store and an addition stand for it.
    """
    found = re.fullmatch(r"(st\w+ .*\[(x\d+))\], (#-?\d+|x\d+)", line)
    return f"{found[1]}]\nadd {found[2]}, {found[2]}, {found[3]}" if found else line
