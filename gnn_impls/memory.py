"""How much memory a call takes, and how much there is to take."""

import ctypes
import gc
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import psutil
import torch

from gnn_impls import container

_PROCESS = Path("/proc/self")


def peak_bytes(call: Callable[[], object], device: torch.device | str = "cpu") -> int:
    """The peak above the resting level while `call` runs."""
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


def _text(path: Path) -> str:
    return path.read_text().strip()


def _reset_high_water_mark() -> bool:
    """Whether it could be reset. Only Linux can, and not under a sandbox such as gVisor."""
    try:
        (_PROCESS / "clear_refs").write_text("5")
        return "VmHWM:" in _text(_PROCESS / "status")
    except OSError:
        return False


def _status_bytes(field: str) -> int:
    return int(_text(_PROCESS / "status").split(f"{field}:")[1].split()[0]) * 1024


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
