"""Verdicts on what boards say of themselves, written in the kernel's formats."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from edgeinfer.deploy import preflight
from edgeinfer.deploy.facts import gather_facts, parse_facts
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.elf import glibc_needs
from edgeinfer.profiles import load_profile
from tests.support.sshd import Sshd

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
    assert (facts.cores, facts.cpu_parts, facts.free_disk_bytes) == (4, {0xD08}, 1234 * 1024)
    assert facts.available_memory_bytes == 100_000 * 1024
    assert cpu_problems(facts, "pi-cm4") == []
    assert preflight.system_problems(facts) == preflight.system_warnings(facts) == []


@pytest.mark.parametrize(
    ("facts", "target", "words"),
    [
        (board(), "orin-nx", ["lacks", "asimddp", '"pi-cm4" would fit']),
        (board(features=A76, part="0xd0b"), "x86-avx2", ["is aarch64", '"pi-5" would fit']),
        (board(features=A76, part="0xd42"), "x86-avx2", ['"orin-nx" would fit']),
        (board(part="0xd03"), "pi-5", ['"pi-3" would fit']),
        (
            board(features=A76, part="0xd05", more="cpuinfo CPU part\t: 0xd0b\n"),
            "x86-avx2",
            ['"rk3588" would fit'],
        ),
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
        sizes = {"arena_bytes": 6_000_000, "scratch_bytes_per_thread": 1_000_000}
        sizes |= {"state_bytes": 2_000_000}
        return SimpleNamespace(weights=weights, inputs=(), outputs=(), **sizes)

    assert preflight.memory_problems(board(), [model(80_000_000)]) == []
    (problem,) = preflight.memory_problems(board(), [model(100_000_000)])
    assert "needs 116.0 MB of memory, and 102.4 MB is available" in problem


def test_nonsense_is_unknown_and_harmless():
    facts = parse_facts(f"machine \x1b[2J\ndisk x {'9' * 9000} 1% /\nmounts a\ncpuinfo CPU part: z")
    assert facts.architecture == r"\x1b[2J"
    assert facts.free_disk_bytes is facts.available_memory_bytes is None
    assert not facts.cpu_parts


@pytest.mark.parametrize(
    ("more", "is_in_ram"),
    [
        ("mounts tmpfs /home tmpfs rw 0 0\n", True),
        ("mounts /dev/zram1 /home ext4 rw 0 0\n", True),
        ("mounts o / overlay rw,upperdir=/rw/up 0 0\nmounts t /rw tmpfs rw 0 0\n", True),
        ("mounts o / overlay rw,upperdir=/upper/data 0 0\ncmdline boot=overlay quiet\n", True),
        ("mounts o / overlay rw,upperdir=/rw/up 0 0\nmounts /dev/sda1 /rw ext4 rw 0 0\n", False),
        ("mounts /dev/sda1 /home ext4 rw 0 0\ncmdline overlayroot=tmpfs\n", False),
    ],
)
def test_a_directory_in_ram(more, is_in_ram):
    warnings = preflight.system_warnings(board(more=more))
    assert ["is in RAM" in each for each in warnings] == [True] * is_in_ram


def test_glibc_is_compared_with_what_the_files_need(tmp_path):
    # The manual page dates gettid to glibc 2.30.
    (tmp_path / "a.c").write_text("int gettid(void);\nint call(void) { return gettid(); }\n")
    subprocess.run(["gcc", "-shared", "-fPIC", "a.c", "-o", "a.so"], cwd=tmp_path, check=True)
    items = [Item.of(name, tmp_path / name, is_executable=False) for name in ("a.c", "a.so")]
    needs = glibc_needs(items)
    assert needs == {"a.so": (2, 30)}
    assert preflight.glibc_problems(board(more="libc glibc 2.30\n"), needs) == []
    old = board(more="libc GNU C Library (Debian GLIBC 2.9-1) stable release version 2.9.\n")
    (problem,) = preflight.glibc_problems(old, needs)
    assert problem.startswith("a.so needs glibc 2.30, and it has 2.9.")
    (tmp_path / "a.so").write_bytes((tmp_path / "a.so").read_bytes()[:200])
    assert glibc_needs(items) == {}


@pytest.mark.parametrize("busybox", [False, True])
def test_glibc_is_found_with_or_without_getconf(tmp_path, busybox):
    with Sshd(tmp_path, busybox=busybox) as server, server.device() as device:
        major, minor = gather_facts(device).glibc
    assert os.confstr("CS_GNU_LIBC_VERSION").startswith(f"glibc {major}.{minor}")
