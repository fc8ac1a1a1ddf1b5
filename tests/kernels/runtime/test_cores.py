"""The cores that a context takes, on made-up machines."""

from pathlib import Path

import pytest

from tests.support.compiled import check_call
from tests.support.embedded import link_c_program, prepare_files

A53, A55, A72, A76 = (0x410F0000 | part << 4 for part in (0xD03, 0xD05, 0xD08, 0xD0B))
V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    wrapped = ("fopen", "sched_getaffinity", "sched_setaffinity", "pthread_create")
    source = Path(__file__).parent / "programs/cores.c"
    link = [f"-Wl,--wrap={name}" for name in wrapped]
    return link_c_program(source, folder, prepare_files(folder), link=link)


@pytest.fixture
def run(program, tmp_path):
    def run(files, mask="ff", threads=0):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return check_call([program, tmp_path, mask, threads], cwd=program.parent).splitlines()

    return run


def chip(capacities=(), designs=()):
    folder = "sys/devices/system/cpu/cpu"
    return {f"{folder}{n}/cpu_capacity": value for n, value in enumerate(capacities)} | {
        f"{folder}{n}/regs/identification/midr_el1": f"{value:#018x}"
        for n, value in enumerate(designs)
    }


def cgroup_v2(path, **limits):
    return {"proc/self/cgroup": f"0::{path}", "proc/self/mountinfo": V2} | {
        f"sys/fs/cgroup/{'' if name == 'top' else name.replace('_', '/')}/cpu.max": limit
        for name, limit in limits.items()
    }


def cgroup_v1(path, top="/", **quotas):
    mounts = (
        f"{V2.replace('/cgroup', '/cgroup/unified')}"
        f"31 23 0:27 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 23 0:28 {top} /sys/fs/cgroup/cpu,cpuacct rw master:9 - cgroup none rw,cpu,cpuacct"
    )
    files = {"proc/self/cgroup": f"3:cpuset:/other\n2:cpu,cpuacct:{path}\n0::/"}
    for name, quota in quotas.items():
        folder = f"sys/fs/cgroup/cpu,cpuacct/{'' if name == 'mount' else name.replace('_', '/')}"
        files |= {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 50000}
    return files | {"proc/self/mountinfo": mounts}


def unconfined(threads, mask="ff"):
    return [f"helper {mask}"] * (threads - 1) + [f"threads {threads}"]


def confined(threads, big, mask="ff"):
    """The caller has its own mask back after making the context, and after an inference."""
    there, back = f"set {big}", f"set {mask}"
    return [there, *[f"helper {big}"] * (threads - 1), back, f"threads {threads}", there, back]


RK3588 = chip([414] * 4 + [1024, 1024, 1002, 1002], [A55] * 4 + [A76] * 4)
CHIPS = {
    "nothing to read": ({}, "ff", unconfined(8)),
    "one little kind": (chip([1024] * 4, [A55] * 4), "f", unconfined(4, "f")),
    "clocks that differ": (chip([1024] * 4 + [870] * 4), "ff", unconfined(8)),
    "big and little": (RK3588, "ff", confined(4, "f0")),
    "some of each": (RK3588, "3e", confined(2, "30", "3e")),
    "only the little ones": (RK3588, "7", unconfined(3, "7")),
    "only the big ones": (RK3588, "f0", unconfined(4, "f0")),
    "big ones first": (chip([1024] * 2 + [592] * 4), "3f", confined(2, "3", "3f")),
    "three kinds": (chip([160] * 4 + [498] * 2 + [1024] * 2), "ff", confined(4, "f0")),
    "no capacities": (chip([], [A53] * 4 + [A72] * 2), "3f", confined(2, "30", "3f")),
    "equal capacities": (chip([1024] * 8, [A55] * 4 + [A76] * 4), "ff", confined(4, "f0")),
    "nonsense": (chip(["", "fast", -5, 0]), "f", unconfined(4, "f")),
}
QUOTAS = {
    "v2, none": (cgroup_v2("/", top="max 100000"), 8),
    "v2, a container": (cgroup_v2("/", top="250000 100000"), 2),
    "v2, under one core": (cgroup_v2("/", top="20000 100000"), 1),
    "v2, over all cores": (cgroup_v2("/", top="1600000 100000"), 8),
    "v2, a parent's": (cgroup_v2("/a/b/c", a="30000 10000", a_b="max 1", a_b_c="5000 1000"), 3),
    "v2, its own": (cgroup_v2("/a/b", a="500000 100000", a_b="200000 100000"), 2),
    "v2, a sibling's": (cgroup_v2("/a/bc", a_b="100000 100000"), 8),
    "v2, nonsense": (cgroup_v2("/a/b", top="", a="100000 0", a_b="100000"), 8),
    "v1, none": (cgroup_v1("/", mount=-1), 8),
    "v1, a parent's": (cgroup_v1("/a/b", mount=-1, a=150000, a_b=-1, other=50000), 3),
    "v1, a container": (cgroup_v1("/docker/1", "/docker/1", mount=100000), 2),
    "v1, inside one": (cgroup_v1("/docker/1/a", "/docker/1", mount=200000, a=150000), 3),
    "v1, another's mount": (cgroup_v1("/docker/12", "/docker/1", mount=100000), 8),
    "v1, an odd name": (cgroup_v1(r"/a\x2d b:c", r"/a\134x2d\040b:c", mount=100000), 2),
    "cut short": ({"proc/self/cgroup": "0\n\n1:cpu", "proc/self/mountinfo": " - cgroup2\n1"}, 8),
}


@pytest.mark.parametrize(("files", "mask", "expected"), CHIPS.values(), ids=CHIPS)
def test_the_default_is_the_big_cores(run, files, mask, expected):
    assert run(files, mask) == expected


@pytest.mark.parametrize(("files", "threads"), QUOTAS.values(), ids=QUOTAS)
def test_the_default_keeps_within_the_quota(run, files, threads):
    assert run(files) == unconfined(threads)


def test_a_quota_leaves_fewer_threads_on_all_the_big_cores(run):
    assert run(RK3588 | cgroup_v2("/", top="200000 100000")) == confined(2, "f0")


@pytest.mark.parametrize("threads", [1, 6])
def test_an_explicit_count_is_obeyed(run, threads):
    assert run(RK3588 | cgroup_v2("/", top="200000 100000"), threads=threads) == unconfined(threads)
