"""How much memory a call takes, and how much there is to take."""

import ctypes
import gc
import sys
import threading
import tracemalloc
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from torch.autograd.profiler import profile

from gnn_impls import container

_PROCESS = Path("/proc/self")


class Allocated(NamedTuple):
    """Bytes beyond those that were in use before a call."""

    peak: int
    kept: int  # once its result is dropped


def allocated_by(call: Callable[[], object], device: torch.device | str = "cpu") -> Allocated:
    """The tensors that `call` allocates, by torch's own count.

    Unlike the size of the process, that is exact for a small call, and does not depend on what
    else the process holds or has freed.
    """
    device = torch.device(device)
    if device.type != "cpu":
        level = (
            torch.mps.current_allocated_memory
            if device.type == "mps"
            else torch.cuda.memory_allocated
        )
        before = level()
        return Allocated(peak_bytes(call, device), max(level() - before, 0))
    gc.collect(1)
    with profile(profile_memory=True) as profiler:
        call()
        gc.collect(1)
    events = sorted(profiler.kineto_results.events(), key=lambda event: event.start_ns())
    levels = [0, *accumulate(event.nbytes() for event in events if event.name() == "[memory]")]
    return Allocated(max(levels), max(levels[-1], 0))


def foreign_peak(call: Callable[[], object]) -> int:
    """The peak of a call on the CPU that may also allocate through NumPy, or in its own C code."""
    arrays = 0

    def traced() -> None:
        nonlocal arrays
        tracemalloc.start()
        try:
            call()
            arrays = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    counted, grown = allocated_by(traced).peak + arrays, peak_bytes(call)
    # Gaps in the heap can make a process grow by a few times its tensors, but not by more.
    return grown if grown > 3 * counted + 2**22 else counted


def peak_bytes(call: Callable[[], object], device: torch.device | str = "cpu") -> int:
    """How far the process, or its share of a card, grows while `call` runs. It suits long calls."""
    device = torch.device(device)
    gc.collect(1)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        resting = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - resting
    if device.type == "mps":
        return _polled_peak(call, torch.mps.current_allocated_memory)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        # Freed pages that glibc holds on to would hide the call's own use of them.
        libc.malloc_trim(0)
    if not _reset_high_water_mark():
        process = psutil.Process()
        return _polled_peak(call, lambda: process.memory_info().rss)
    resting = _status_bytes("VmRSS")
    call()
    return max(_status_bytes("VmHWM") - resting, 0)


def available_bytes(device: torch.device | str = "cpu") -> int:
    """What a new allocation can get on `device`, inside a container's limit too."""
    device = torch.device(device)
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return min([psutil.virtual_memory().available, *container.memory_headroom()])


def _reset_high_water_mark() -> bool:
    """Whether it could be reset. Only Linux can, and not under a sandbox such as gVisor."""
    try:
        (_PROCESS / "clear_refs").write_text("5")
        return "VmHWM:" in (_PROCESS / "status").read_text()
    except OSError:
        return False


def _status_bytes(field: str) -> int:
    return int((_PROCESS / "status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def _polled_peak(call: Callable[[], object], level: Callable[[], int]) -> int:
    levels, finished = [level()], threading.Event()

    def poll() -> None:
        while not finished.wait(0.0005):
            levels.append(level())

    poller = threading.Thread(target=poll)
    poller.start()
    try:
        result = call()  # noqa: F841  (still alive at the last reading)
        levels.append(level())
    finally:
        finished.set()
        poller.join()
    return max(levels) - levels[0]
