"""The memory and the cores that a container or an affinity mask leaves to this process."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """A part of a core does not count, since a thread on it would hold up all the others."""
    allowed = len(allowed_cores()) if sys.platform == "linux" else os.cpu_count() or 1
    return max(int(min([allowed, *_cpu_quotas()])), 1)


def allowed_cores() -> set[int]:
    """On Linux. Under `OMP_PROC_BIND`, OpenMP has tied this thread to one, and lists the rest."""
    cores, openmp = os.sched_getaffinity(0), ctypes.CDLL(None)
    for place in range(openmp.omp_get_num_places() if hasattr(openmp, "omp_get_num_places") else 0):
        listed = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, listed)
        cores.update(listed)
    return cores


def memory_headroom() -> Iterator[int]:
    """The room under each limit. Cached files count as room, since the kernel can drop them."""
    for folder in _groups("memory"):
        # Past `memory.high` nothing fails, but the process is slowed so much that no time is true.
        limits = _numbers(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
        if limits:
            (used,) = _numbers(folder, "memory.current", "memory.usage_in_bytes")
            stat = dict(re.findall(r"(\w+) (\d+)", (folder / "memory.stat").read_text()))
            lists = "active_file", "inactive_file"
            cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in lists)
            yield max(min(limits) - used + cached, 0)


def _cpu_quotas() -> Iterator[float]:
    for folder in _groups("cpu"):
        numbers = _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:  # the period stands alone where there is no quota
            yield numbers[0] / numbers[1]


def _groups(controller: str) -> Iterator[Path]:
    """The folder of each control group that this process is in, in either version of cgroups."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = ROOT / controller if controllers else ROOT, Path(path.lstrip("/"))
            yield from (top / part for part in (group, *group.parents))


def _numbers(folder: Path, *names: str) -> list[int]:
    """From those of these files that exist. "max" and -1 mean no limit, and are left out."""
    texts = [path.read_text() for name in names if (path := folder / name).exists()]
    return [int(word) for word in " ".join(texts).split() if word.isdigit()]
