"""Keep a benchmark process from outliving its run, taking all memory or being favoured."""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import torch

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


def current_core() -> int:
    return psutil.Process().cpu_num() if sys.platform == "linux" else 0


def move_to(core: int) -> None:
    """Put this thread on `core`, and the process's other threads elsewhere. None is kept there.

    A process tends to stay on its core, and a shared machine's cores differ in speed for seconds.
    """
    if sys.platform != "linux" or not (others := (allowed := os.sched_getaffinity(0)) - {core}):
        return
    threads = set(map(int, os.listdir("/proc/self/task"))) - {threading.get_native_id()}
    moves = [*((thread, others) for thread in threads), (0, {core})]
    for thread, cores in [*moves, *((thread, allowed) for thread, _ in moves)]:
        with suppress(OSError):  # the thread has ended
            os.sched_setaffinity(thread, cores)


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


def return_freed_memory(device: torch.device) -> None:
    """Give back, this once, what the allocators hold for reuse."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
    if device.type == "cuda":
        torch.cuda.empty_cache()
