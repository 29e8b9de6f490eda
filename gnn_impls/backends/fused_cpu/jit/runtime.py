"""Run kernels on torch's own threads.

There is no second thread pool, so kernels follow `torch.set_num_threads`, never compete with
torch for cores, and are as safe as any torch op under Python threads and after a fork.
"""

import ctypes
import functools
import mmap
import struct
import sys
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.compiler import compile_kernel, compile_worker
from gnn_impls.backends.fused_cpu.jit.processor import CPU

BLOCK_ROWS = 96
MAX_CHUNKS = 256
CHUNK_WORK = 2**17  # a thread is worth waking for this many values read from memory
STREAM_BYTES = 2**23  # a larger result would not stay in a shared cache beside its inputs
_HUGE_PAGE = 2**21
_APART = 32  # values between threads, and between rows that would share a few sets of the cache

_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}
_torch = ctypes.CDLL(
    str(Path(torch.__file__).parent / "lib" / _LIBRARY.get(sys.platform, "libtorch_cpu.so"))
)
_parallel_for = _torch.torch_parallel_for  # part of torch's stable C interface
_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2

_compiled: dict[Any, Any] = {}
_float_bits = struct.Struct("d").pack

# A kernel, then its arguments after `chunk, begin, end`. A tensor arrives as a pointer, a number
# or a tuple of numbers as itself, and None or a bool as a compile-time constant.
Stage = tuple[Any, ...]

# An argument that `tiles`, `repeated`, `strided` or `scratch` has described: a list of
# its kind, its slots and the tensor that it keeps alive.
Argument = list[Any]


class Work(NamedTuple):
    """Rows, cut into chunks. The cut never depends on the threads, so neither does any sum."""

    rows: int
    chunks: int = 1
    threads: int = 1
    bounds: Tensor | None = None  # where each of MAX_CHUNKS equal shares of work starts
    block: int = BLOCK_ROWS  # stages take turns on so many rows, which stay in the cache


def divide(rows: int, values: int, most: int = MAX_CHUNKS, bounds: Tensor | None = None) -> Work:
    """Work that reads so many `values`, in a power of two of chunks, which deals out evenly."""
    if values < 2 * CHUNK_WORK:
        return Work(rows)
    chunks = 1 << max(min(values // CHUNK_WORK, most, MAX_CHUNKS).bit_length() - 1, 0)
    return Work(rows, chunks, min(chunks, torch.get_num_threads()), bounds)


def tiles(tensor: Tensor | None, lanes: int, channels: int = 1) -> Argument | None:
    """`Rows` that load `lanes` adjacent values."""
    if tensor is None:
        return None
    strides = tensor.stride()
    slots = _address(tensor), strides[0], strides[1], tensor.shape[1], 0, 0
    return [("rows", tensor.dtype, lanes, channels), slots, tensor]


def results(tensor: Tensor | None, lanes: int) -> Argument | None:
    """`tiles` that are only written. Large ones go past the cache, which keeps what is gathered."""
    rows: Any = tiles(tensor, lanes)
    if tensor is not None and tensor.nbytes > STREAM_BYTES:
        address, stride = rows[1][:2]
        if address % 64 == stride % 16 == lanes % 16 == 0:  # every tile is whole cache lines
            rows[0] = *rows[0], True
    return rows


def repeated(row: Tensor, lanes: int) -> Argument:
    """`Rows` that are all this one, [F] or [H, C]."""
    return strided(row.contiguous(), 0, row.shape[1] if row.dim() > 1 else 1, lanes)


def repeated_or_zeros(row: Tensor | None, like: Tensor, lanes: int) -> Argument:
    """A missing row reads as zeros, so that one compiled kernel serves both cases."""
    if row is not None:
        return repeated(row, lanes)
    return strided(filled(0, summed_in(like), like.shape[-1] + lanes), 0, 0, lanes)


@functools.lru_cache(64)
def filled(value: int, dtype: torch.dtype, size: int = 1) -> Tensor:
    return torch.full((size,), value, dtype=dtype, device="cpu")


def strided(values: Tensor, outer: int, inner: int, lanes: int = 1) -> Argument:
    """`Rows` whose [i, k] starts at `values[i * outer + k * inner]`."""
    return [("rows", values.dtype, lanes, 1), (_address(values), outer, inner, 0, 0, 0), values]


def scratch(like: Tensor, work: Work, width: int, lanes: int, *heights: int) -> list[Argument]:
    """For each height, `Rows` of which each thread has its own, for use within one stage."""
    size = sum(heights) * width + _APART
    room = like.new_empty(work.threads * size)
    kind, address, parts = ("rows", room.dtype, lanes, 1), room.data_ptr(), []
    for height in heights:
        parts.append([kind, (address, width, 1, width, size, 0), room])
        address += height * width * room.itemsize
    return parts


def handed_on(like: Tensor, work: Work, width: int) -> Callable[[int], Argument]:
    """`view(lanes)` gives `Rows` that exist only for each thread's block, between its stages."""
    stride = width + _APART
    room = like.new_empty(work.threads * work.block * stride)
    slots = room.data_ptr(), stride, 1, width, work.block * stride, stride
    return lambda lanes: [("rows", room.dtype, lanes, 1), slots, room]


def launch(work: Work, *stages: Stage) -> None:
    """Run the stages, in order, on every block of rows. An idle thread takes the next chunk."""
    rows, chunks, threads, bounds, block = work
    shares = (0, 0) if bounds is None else (MAX_CHUNKS, bounds.data_ptr())
    frame = [0, chunks, rows, block, *shares, 0]
    for kernel, *arguments in stages:
        start, kinds = len(frame), [kernel]
        frame += 0, 0
        for argument in arguments:
            if type(argument) is list:
                kinds.append(argument[0])
                frame += argument[1]
            else:
                kinds.append(_describe(argument, frame))
        key = tuple(kinds)
        function = _compiled.get(key) or _compiled.setdefault(key, compile_kernel(kernel, key[1:]))
        frame[start], frame[start + 1] = function.address, len(frame) - start - 2
    frame[6] = len(frame)
    worker = _compiled.get("worker") or _compiled.setdefault("worker", compile_worker())
    memory = array("q", frame)
    if _parallel_for(0, threads, 1, worker.address, memory.buffer_info()[0]):
        raise RuntimeError(f"torch could not run the kernel {stages[0][0].__name__}")


def _describe(argument: Any, slots: list[int]) -> Any:
    """The argument's kind. Its values join `slots`."""
    kind = type(argument)
    if kind is int:
        slots.append(argument)
        return "int64"
    if argument is None or kind is bool:
        return "constant", argument
    if kind is float:
        slots.append(int.from_bytes(_float_bits(argument), sys.byteorder, signed=True))
        return "float64"
    if kind is tuple:
        return "tuple", *[_describe(part, slots) for part in argument]
    slots.append(_address(argument))
    return "pointer", argument.dtype


def _address(tensor: Tensor) -> int:
    address = tensor.data_ptr()
    if not address and tensor.numel():  # a wrapper subclass or a meta tensor
        kind = f"{type(tensor).__name__} on {tensor.device}"
        raise ValueError(f"back end 'fused_cpu' cannot read the memory of a {kind}")
    return address


def empty(like: Tensor, *shape: int) -> Tensor:
    """An uninitialised tensor for sums of `like`. A large one asks for huge pages, as in NumPy."""
    tensor = (
        like.new_empty(shape) if like.itemsize > 2 else like.new_empty(shape, dtype=torch.float32)
    )
    if tensor.nbytes >= 2 * _HUGE_PAGE and sys.platform == "linux":
        start = -(-tensor.data_ptr() // _HUGE_PAGE) * _HUGE_PAGE
        size = (tensor.data_ptr() + tensor.nbytes - start) // _HUGE_PAGE * _HUGE_PAGE
        _torch.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return tensor


def summed_in(features: Tensor) -> torch.dtype:
    return torch.float64 if features.dtype is torch.float64 else torch.float32


def readable(features: Tensor) -> Tensor:
    """`features` as kernels can load them."""
    if features.dtype is torch.float16 and not CPU.converts_half:
        features = features.float()
    return features.contiguous()
