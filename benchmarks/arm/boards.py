"""The boards, as the emulator and the peers see them. Each has the name of our target for it."""

from dataclasses import dataclass
from pathlib import Path

_V8 = "fp asimd evtstrm crc32 cpuid"
_V82 = f"{_V8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"
_CORES = 4


@dataclass(frozen=True)
class Board:
    name: str
    core: str
    emulator_cpu: str
    # Of the core's identification register.
    part: int
    variant: int
    features: str
    clock_ghz: float
    l1_kib: int
    l1_ways: int
    l2_kib: int
    # With an L3, each core has its own L2.
    l3_kib: int = 0

    @property
    def has_half_arithmetic(self) -> bool:
        return "asimdhp" in self.features.split()


# QEMU 7.2 has no A78 or A55; the A76 has the same features.
BOARDS = {
    board.name: board
    for board in (
        Board("pi-5", "A76", "cortex-a76", 0xD0B, 4, _V82, 2.4, 64, 4, 512, 2048),
        Board("orin-nx", "A78", "cortex-a76", 0xD42, 0, _V82, 1.98, 64, 4, 256, 2048),
        Board("pi-cm4", "A72", "cortex-a72", 0xD08, 0, _V8, 1.5, 32, 2, 1024),
        Board("pi-3", "A53", "cortex-a53", 0xD03, 0, _V8, 1.4, 32, 4, 512),
        Board("rk3566", "A55", "cortex-a76", 0xD05, 2, _V82, 1.8, 32, 4, 512),
    )
}


def write_root(root: Path, board: Board, sysroot: Path) -> None:
    """For `qemu-aarch64 -L`. The peers choose kernels and block sizes by its /proc and /sys."""
    cpus = {f"sys/devices/system/cpu/{name}": text for name, text in _cpu_files(board).items()}
    for name, text in {"proc/cpuinfo": _cpuinfo(board), **cpus}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    for name in ("lib", "usr"):
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to(sysroot / name)


def _cpuinfo(board: Board) -> str:
    return "\n".join(
        f"processor\t: {core}\nBogoMIPS\t: 108.00\nFeatures\t: {board.features}\n"
        f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: {board.variant:#x}\n"
        f"CPU part\t: {board.part:#x}\nCPU revision\t: 1\n"
        for core in range(_CORES)
    )


def _cpu_files(board: Board) -> dict[str, object]:
    files: dict[str, object] = {"kernel_max": 255}
    files |= dict.fromkeys(("possible", "present", "online"), f"0-{_CORES - 1}")
    for core in range(_CORES):
        files |= {f"cpu{core}/{name}": text for name, text in _core_files(board, core).items()}
    return files


def _core_files(board: Board, core: int) -> dict[str, object]:
    identity = 0x410F0001 | board.variant << 20 | board.part << 4
    files: dict[str, object] = {
        "regs/identification/midr_el1": f"{identity:#018x}",
        "cpufreq/cpuinfo_min_freq": round(board.clock_ghz * 1e6),
        "cpufreq/cpuinfo_max_freq": round(board.clock_ghz * 1e6),
        "topology/physical_package_id": 0,
        "topology/core_id": core,
    }
    own, shared = (f"{1 << core:x}", f"{core}"), (f"{(1 << _CORES) - 1:x}", f"0-{_CORES - 1}")
    groups = dict.fromkeys(("thread_siblings", "core_cpus"), own)
    groups |= dict.fromkeys(("core_siblings", "cluster_cpus", "package_cpus"), shared)
    for name, (mask, listed) in groups.items():
        files |= {f"topology/{name}": mask, f"topology/{name}_list": listed}
    caches = [
        (1, "Data", board.l1_kib, own),
        (1, "Instruction", board.l1_kib, own),
        (2, "Unified", board.l2_kib, own if board.l3_kib else shared),
        # A file that is missing here is read from the host, so level 0 hides the host's L3.
        (3 if board.l3_kib else 0, "Unified", board.l3_kib, shared),
    ]
    for index, (level, kind, kib, (mask, listed)) in enumerate(caches):
        fields = {"level": level, "type": kind, "size": f"{kib}K", "coherency_line_size": 64}
        fields |= {"shared_cpu_map": mask, "shared_cpu_list": listed}
        files |= {f"cache/index{index}/{name}": value for name, value in fields.items()}
    return files
