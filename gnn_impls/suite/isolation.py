"""Keep a benchmark process from outliving its run or taking the machine's memory."""

import ctypes
import os
import signal
import sys
from pathlib import Path

import psutil
import torch

DRIVER_VARIABLE = "GNN_IMPLS_DRIVER"
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    if sys.platform != "linux":
        return
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    driver = os.environ.get(DRIVER_VARIABLE)
    if driver and int(driver) not in [parent.pid for parent in psutil.Process().parents()]:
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


def settle_allocator() -> None:
    """Put glibc's allocator in the state that it has in any program that has run for a while.

    Until it has freed one large block, it hands memory back to the system after every call, so
    a cell's time would depend on what its process happened to allocate before.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
