"""What is asked of this computer: its CPUs, and its folder for caches."""

import builtins
import io
import os
import sys

import pytest

from lookalike.compute.threads import usable_cpus
from lookalike.core.locations import cache_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="about Linux")


@pytest.mark.parametrize(("quota", "cpus"), [("max", 48), ("250000", 3), ("10000", 1)])
def test_a_containers_quota_limits_the_cpus(monkeypatch, quota, cpus):
    usable_cpus()
    limit, exists, usual = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    with monkeypatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda pid: range(48))
        patch.setattr(os.path, "exists", lambda path: path == limit or exists(path))
        patch.setattr(
            builtins,
            "open",
            lambda path: io.StringIO(f"{quota} 100000") if path == limit else usual(path),
        )
        assert usable_cpus() == cpus


@pytest.mark.parametrize(("chosen", "parent"), [("", ".cache"), ("{}/other", "other")])
def test_the_cache_folder_follows_xdg(tmp_path, monkeypatch, chosen, parent):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", chosen.format(tmp_path))
    assert cache_folder() == tmp_path / parent / "lookalike"
