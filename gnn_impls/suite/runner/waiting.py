"""How much of the CPU a piece of work really had."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

_THREADS = Path("/proc/self/task")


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
        return max(1 - (longest + _stolen() - self._stolen) / elapsed, 0)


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
