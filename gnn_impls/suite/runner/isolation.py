"""Keep a benchmark process from outliving its run or taking the machine's memory."""

import ctypes
import os
import signal
import sys
from pathlib import Path

import psutil

# Asking CUDA's runtime for devices spoils a later fork.
FORK_SAFE_VARIABLES = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
_PR_SET_PDEATHSIG = 1
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = 1, -1, -3, -4


def die_with(parent: int) -> None:
    if sys.platform != "linux":
        return
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if parent not in [process.pid for process in psutil.Process().parents()]:
        os._exit(1)  # it died before the request above


def cap_memory(budget: int) -> None:
    """Make an allocation past `budget` fail here, before the system picks a process to kill."""
    if sys.platform != "linux":
        return
    import resource

    Path("/proc/self/oom_score_adj").write_text("1000")
    limit, (_, ceiling) = (
        psutil.Process().memory_info().data + budget,
        resource.getrlimit(resource.RLIMIT_DATA),
    )
    if ceiling == resource.RLIM_INFINITY or limit < ceiling:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, ceiling))


def release_freed_memory() -> None:
    """Have glibc return every freed tensor at once, so that a peak counts live ones only."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**17)


def keep_freed_memory() -> None:
    """Have glibc reuse what a call frees, as tcmalloc, jemalloc and CUDA's allocator do.

    By default it returns large blocks to the system, and the next call pays a fault per page.
    That cost falls mostly on per-edge tensors, and swings severalfold on a virtual machine.
    """
    if sys.platform == "linux":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_MXFAST, 0)):
            ctypes.CDLL(None).mallopt(option, value)
