"""Compile a kernel for the types of one call, and keep the machine code on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from gnn_impls.backends.fused_cpu.vectors import Rows

# One per argument: "int", "float", True, False, (dtype,) for a pointer, or (dtype, lanes) for Rows.
Kind = Any

# Numba's cache watches only a function's own file, so each name carries a digest of all of ours.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()

_SIGNATURE = types.void(types.int64, types.int64, types.CPointer(types.int64))
_kernel: Any
_arguments: Any


def compile_kernel(kernel: Callable[..., None], kinds: tuple[Kind, ...]) -> Any:
    """A C function `(begin, end, frame)` that runs `kernel` on chunks until none is left.

    `frame` holds 8-byte slots: the next chunk, the number of chunks, then the arguments.
    """
    scope = {
        **globals(),
        "_kernel": numba.njit(kernel, forceinline=True, error_model="numpy"),
        "_arguments": _argument_reader(kinds),
    }
    entry = FunctionType(_entry.__code__, scope)
    # A cache file of its own for each variant, so that two processes never mix theirs up.
    variant = hashlib.sha256(f"{_SOURCES}{kinds}{kernel.__code__.co_code!r}".encode()).hexdigest()
    entry.__name__ = entry.__qualname__ = f"{kernel.__name__}_{variant[:20]}"
    function: Any = CFunc(entry, (_SIGNATURE.args, _SIGNATURE.return_type), {}, {})
    with suppress(RuntimeError):  # no folder can be written to
        function._cache = _Cache(entry)
    function.compile()
    return function


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its implementations of Python and NumPy, which takes most
        # of a second. Finished kernels use none of them.
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the cache, not the call
            super().save_overload(signature, compiled)


def _entry(begin: int, end: int, frame: Any) -> None:
    arguments = _arguments(frame)  # noqa: F821
    chunk = _take_next(frame)
    while chunk < frame[1]:
        _kernel(chunk, *arguments)  # noqa: F821
        chunk = _take_next(frame)


def _fetch_and_add(typing: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")

    return types.int64(frame), emit


_take_next: Any = intrinsic(_fetch_and_add)


def _argument_reader(kinds: tuple[Kind, ...]) -> Any:
    arguments = types.Tuple([_numba_type(kind) for kind in kinds])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slots = iter(range(2, 2 + 3 * len(kinds)))

        def read(value_type: Any) -> Any:
            if isinstance(value_type, ir.LiteralStructType):
                return cgutils.pack_struct(builder, [read(part) for part in value_type.elements])
            slot = cgutils.gep(builder, values[0], next(slots))
            return builder.load(builder.bitcast(slot, value_type.as_pointer()))

        parts = [
            context.get_constant(types.boolean, kind)
            if isinstance(kind, bool)
            else read(context.get_value_type(numba_type))
            for kind, numba_type in zip(kinds, arguments, strict=True)
        ]
        return context.make_tuple(builder, arguments, parts)

    return intrinsic(lambda typing, frame: (arguments(frame), emit))


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, bool):
        return types.boolean
    if isinstance(kind, str):
        return types.int64 if kind == "int" else types.float64
    element = getattr(types, str(kind[0]).removeprefix("torch."))
    return types.CPointer(element) if len(kind) == 1 else Rows(element, kind[1])
