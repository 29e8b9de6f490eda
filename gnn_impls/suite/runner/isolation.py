"""What a benchmark's process asks of the system: an end with its run, memory, and fair cores."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

_THREADS = Path("/proc/self/task")
_PR_SET_PDEATHSIG = 1
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4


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
    threads = set(map(int, os.listdir(_THREADS))) - {threading.get_native_id()}
    moves = [*((thread, others) for thread in threads), (0, {core})]
    for thread, cores in [*moves, *((thread, allowed) for thread, _ in moves)]:
        with suppress(OSError):  # the thread has ended
            os.sched_setaffinity(thread, cores)


def keep_freed_memory() -> None:
    """Have glibc reuse what a call frees, as tcmalloc, jemalloc and CUDA's allocator do.

    By default it returns large blocks to the system, and the next call pays a fault per page.
    That cost falls mostly on per-edge tensors, and swings severalfold on a virtual machine.
    """
    if sys.platform == "linux":
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_MXFAST, 0)):
            ctypes.CDLL(None).mallopt(option, value)


def return_freed_memory() -> None:
    """Give back, this once, what the allocators hold for reuse."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
    torch.cuda.empty_cache()


class CpuShare:
    """The share of the time from now on in which no thread of this process waited for a core.

    Threads meet at the end of each operation, so the one that waited longest held up all.
    """

    def __init__(self) -> None:
        self._waits, self._stolen, self._start = _waits(), _stolen(), time.perf_counter()

    def read(self) -> float | None:
        """None where the system does not tell, which is everywhere but on Linux."""
        elapsed, waits = time.perf_counter() - self._start, _waits()
        if not waits:
            return None
        longest = max(seconds - self._waits.get(thread, 0) for thread, seconds in waits.items())
        return round(max(1 - (longest + _stolen() - self._stolen) / elapsed, 0), 3)


def _waits() -> dict[str, float]:
    """The seconds that each thread has been ready to run, behind other work or a CPU quota."""
    waits = {}
    for thread in _THREADS.iterdir() if _THREADS.exists() else ():
        with suppress(OSError):  # the thread has ended, or the kernel keeps no such count
            waits[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return waits


def _stolen() -> float:
    """The seconds for which a hypervisor has given each of this machine's cores to another."""
    return getattr(psutil.cpu_times(), "steal", 0) / (psutil.cpu_count() or 1)
