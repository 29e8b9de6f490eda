"""Remember that the kernels passed the equality check on a real card, so `auto` may use them."""

import functools
import hashlib
import os
from pathlib import Path

import torch

from gnn_impls.backends.fused_gpu.runtime import has_triton, interpreted


def record_pass(device: torch.device | str) -> None:
    """Note a passed check. One under the interpreter or off CUDA proves nothing, and is ignored."""
    if stamp := _stamp(device):
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()


def forget(device: torch.device | str) -> None:
    if stamp := _stamp(device):
        stamp.unlink(missing_ok=True)


def has_passed(device: torch.device | str) -> bool:
    """Whether these kernels passed on this model of card, with this Triton and this torch."""
    stamp = _stamp(device)
    return stamp is not None and os.path.exists(stamp)  # False in a folder that is closed to us


def _stamp(device: torch.device | str) -> Path | None:
    if torch.device(device).type != "cuda" or not has_triton() or interpreted():
        return None
    import triton

    setup = torch.cuda.get_device_name(device), triton.__version__, torch.__version__, _sources()
    digest = hashlib.sha256("\n".join(setup).encode()).hexdigest()
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "gnn-impls", "fused_gpu_passed", digest)


@functools.cache
def _sources() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
