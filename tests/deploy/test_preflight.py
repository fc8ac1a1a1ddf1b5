"""Verdicts on what boards say of themselves, written in the kernel's formats."""

from types import SimpleNamespace

import pytest

from edgeinfer.deploy import preflight
from edgeinfer.deploy.facts import parse_facts
from edgeinfer.profiles import load_profile

A72 = "fp asimd evtstrm crc32 cpuid"
A76 = f"{A72} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"


def board(machine="aarch64", features=A72, part="0xd08", more=""):
    cores = "".join(
        f"cpuinfo processor\t: {n}\ncpuinfo Features\t: {features}\ncpuinfo CPU part\t: {part}\n"
        for n in range(4)
    )
    return parse_facts(
        f"directory /home/pi/my data/edgeinfer\nsystem Linux\nmachine {machine}\nbits 64\n"
        "board Raspberry Pi Compute Module 4 Rev 1.0\nphysical /home/pi/my data\nwritable\n"
        f"disk /dev/root  29457916 27000000  1234 96% /\n{cores}"
        "meminfo MemTotal:  1891000 kB\nmeminfo MemAvailable:  90000 kB\n"
        "meminfo SwapFree:  10000 kB\nmounts /dev/root / ext4 rw,noatime 0 0\n"
        f"mounts tmpfs /home/pi/my tmpfs rw,noexec 0 0\n{more}"
    )


def cpu_problems(facts, target):
    profile = load_profile(target)
    return preflight.cpu_problems(facts, target, profile.architecture, profile.cpu_features)


def test_a_healthy_board():
    facts = board()
    assert (facts.cores, facts.cpu_part, facts.free_disk_bytes) == (4, 0xD08, 1234 * 1024)
    assert facts.available_memory_bytes == 100_000 * 1024
    assert cpu_problems(facts, "pi-cm4") == []
    assert preflight.system_problems(facts) == preflight.system_warnings(facts) == []


@pytest.mark.parametrize(
    ("facts", "target", "words"),
    [
        (board(), "orin-nx", ["lacks", "asimddp", '"pi-cm4" would fit']),
        (board(features=A76, part="0xd0b"), "x86-avx2", ["is aarch64", '"pi-5" would fit']),
        (board(features=A76, part="0xd42"), "x86-avx2", ['"orin-nx" would fit']),
        (board(part="0xd03"), "pi-5", ['"aarch64" would fit']),
        (
            board("x86_64", "avx2 fma sse4_2 f16c"),
            "x86-avx512",
            ["avx512f", '"x86-avx2" would fit'],
        ),
        (board("armv7l", "neon vfpv4"), "pi-cm4", ["armv7l", "install a 64-bit system"]),
        (board("riscv64"), "pi-cm4", ["No target fits"]),
        (board(features=A76, more=f"cpuinfo Features : {A72}\n"), "pi-5", ["lacks"]),
    ],
)
def test_a_mismatch_names_the_target_that_would_fit(facts, target, words):
    (problem,) = cpu_problems(facts, target)
    assert all(word in problem for word in words), problem


@pytest.mark.parametrize("more", ["bits 32\n", "bits \nshell_class 1\n"])
def test_a_32_bit_userland_is_noticed_with_or_without_getconf(more):
    (warning,) = preflight.system_warnings(board(more=more))
    assert "32-bit application cannot link" in warning


@pytest.mark.parametrize(
    ("more", "word"),
    [
        ("mounts /dev/sda1 /home/pi/my\\040data ext4 rw,noexec 0 0\n", "noexec"),
        ("mounts /dev/sda1 /home vfat rw 0 0\n", "no links"),
        ("mounts overlay / squashfs ro 0 0\n", "cannot be written"),
        ("missing sha256sum\n", "lacks sha256sum"),
        ("system Darwin\n", "needs Linux"),
    ],
)
def test_an_unfit_system(more, word):
    (problem,) = preflight.system_problems(board(more=more))
    assert word in problem


def test_memory():
    def model(weight_bytes):
        weights = [SimpleNamespace(offset=0, length=weight_bytes)]
        sizes = {"arena_bytes": 8_000_000, "scratch_bytes_per_thread": 1_000_000}
        return SimpleNamespace(weights=weights, inputs=(), outputs=(), **sizes)

    assert preflight.memory_problems(board(), model(80_000_000)) == []
    (problem,) = preflight.memory_problems(board(), model(100_000_000))
    assert "needs 116.0 MB of memory, and 102.4 MB is available" in problem


def test_nonsense_is_unknown_and_harmless():
    facts = parse_facts(f"machine \x1b[2J\ndisk x {'9' * 9000} 1% /\nmounts a\ncpuinfo CPU part: z")
    assert facts.architecture == r"\x1b[2J"
    assert facts.free_disk_bytes is facts.cpu_part is facts.available_memory_bytes is None
