import os

import pytest

from gnn_impls import container
from gnn_impls.suite.plan.presets import Sweep
from gnn_impls.suite.plan.selection import Selection, select
from gnn_impls.suite.runner import machine
from tests.suite.cli.commands import linux_only

STAT = "anon 400\nactive_file 200\ninactive_file 100\n"


@pytest.fixture
def inside(tmp_path, monkeypatch):
    """Put this process into the group pod/job, whose parent holds these files."""

    def enter(controllers, files):
        group = tmp_path / controllers.partition(",")[0] / "pod"
        (group / "job").mkdir(parents=True)
        for name, text in files.items():
            (group / name).write_text(f"{text}\n")
        (tmp_path / "membership").write_text(f"3:pids:/\n4:{controllers}:/pod/job\n")
        monkeypatch.setattr(container, "ROOT", tmp_path)
        monkeypatch.setattr(container, "MEMBERSHIP", tmp_path / "membership")

    return enter


@pytest.mark.parametrize(
    ("controllers", "files", "room"),
    [
        ("", {"memory.max": 1000, "memory.high": "max", "memory.current": 700}, [600]),
        ("", {"memory.max": 1000, "memory.high": 800, "memory.current": 700}, [400]),
        ("", {"memory.max": "max", "memory.high": 800, "memory.current": 700}, [400]),
        ("", {"memory.max": "max", "memory.high": "max", "memory.current": 700}, []),
        ("memory", {"memory.limit_in_bytes": 1000, "memory.usage_in_bytes": 700}, [600]),
    ],
)
def test_the_lowest_limit_counts_and_cached_files_are_free(inside, controllers, files, room):
    stat = STAT.replace("\n", "\ntotal_") + "rss 1\nactive_file 1" if controllers else STAT
    inside(controllers, files | {"memory.stat": stat})
    assert list(container.memory_headroom()) == room


@linux_only
@pytest.mark.parametrize(
    ("controllers", "files", "cores"),
    [
        ("", {"cpu.max": "max 100000"}, 6),
        ("", {"cpu.max": "350000 100000"}, 3),
        ("", {"cpu.max": "50000 100000"}, 1),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}, 6),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": 400000, "cpu.cfs_period_us": 100000}, 4),
    ],
)
def test_threads_default_to_the_usable_cores(inside, monkeypatch, controllers, files, cores):
    inside(controllers, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(6)))
    monkeypatch.setattr("torch.get_num_threads", lambda: 64)
    assert {cell.threads for cell in select([Sweep("custom", ("a",))], Selection())} == {cores}
    assert machine.describe("quick", False, None)["usable_cores"] == cores
