"""A container's limits, read from made-up cgroup trees."""

import os
from types import SimpleNamespace

import pytest

import jaxbandit as jb
from jaxbandit import machine

GB = 10**9


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Builds a tree of files on a machine with 64 cores and 100 GB free."""

    def build(cgroup, mounts, files):
        lines = [
            f"1 2 0:3 {root} {tmp_path / at} rw shared:4 - {kind}" for root, at, kind in mounts
        ]
        for name, text in (files | {"cgroup": cgroup, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    def forget():
        machine._cgroups.cache_clear()
        machine._quotas.cache_clear()

    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = SimpleNamespace(available=100 * GB)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
    forget()
    yield build
    forget()


def test_without_cgroups_the_machine_decides(container):
    assert (machine.core_count(), machine.free_memory()) == (64, 100 * GB)


def test_version_2_takes_the_tightest_limit_above_the_process(container):
    files = {
        "v2/job/step/cpu.max": "max 100000",
        "v2/job/step/memory.max": "max",
        "v2/job/step/memory.current": GB,
        "v2/job/cpu.max": "250000 100000",
        "v2/job/memory.max": 8 * GB,
        "v2/job/memory.current": 7 * GB,
        "v2/job/memory.stat": f"anon {4 * GB}\nactive_file {GB}\ninactive_file {2 * GB}",
        "v2/cpu.max": "800000 100000",
    }
    container("0::/job/step", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert (machine.core_count(), machine.free_memory()) == (3, 4 * GB)


@pytest.mark.parametrize(("quota", "cores"), [(-1, 64), (50_000, 1)])
def test_version_1_in_a_container_that_sees_only_its_own_folder(container, quota, cores):
    mounts = [
        ("/docker/abc", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/docker/abc", "memory", "cgroup cgroup rw,memory"),
    ]
    files = {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": GB,
        "memory/memory.usage_in_bytes": GB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GB // 10}",
    }
    container("4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/", mounts, files)
    assert (machine.core_count(), machine.free_memory()) == (cores, GB // 10)
    with pytest.raises(ValueError, match=r"0\.1 GB are free"):
        jb.simulate(jb.agents.UCB(), jb.instances.five_arms(), 100, 200_000)
