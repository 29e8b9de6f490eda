"""Machine code on disk. A file that is missing, cut or garbled is a miss."""

import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from platformdirs import user_cache_path

from gnn_impls.backends.fused_cpu.jit.processor import TARGET
from gnn_impls.compat.numba import load, machine_code

_SOURCES = [
    path.read_bytes()
    for folder in ("jit", "kernels")
    for path in sorted((Path(__file__).parents[1] / folder).glob("*.py"))
]


def cached(name: str, variant: str, build: Callable[[str], Any]) -> Any:
    """The C function that `build` compiles under the symbol that it is given."""
    # The key names the CPU's features, because several machines may share one home folder.
    key = f"{variant}{numba.__version__}{llvmlite.__version__}{TARGET}".encode()
    symbol = f"{name}_{hashlib.sha256(b''.join([*_SOURCES, key])).hexdigest()[:24]}"
    folder = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("gnn-impls") / "kernels"
    path = Path(folder, f"{symbol}.kernel")
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == _sealed(stored[32:]) and (function := load(stored[32:])):
            return function
    function = build(symbol)
    if code := machine_code(function):
        with suppress(OSError):  # a full or read-only disk costs the cache, not the call
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(_sealed(code))
            draft.replace(path)
    return function


def _sealed(code: bytes) -> bytes:
    return hashlib.sha256(code).digest() + code
