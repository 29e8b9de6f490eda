"""Run kernels on torch's own threads.

There is no second thread pool, so kernels follow `torch.set_num_threads`, never compete with
torch for cores, and are as safe as any torch op under Python threads and after a fork.
"""

import ctypes
import functools
import itertools
import mmap
import struct
import sys
from array import array
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit import code
from gnn_impls.backends.fused_cpu.jit.functions import minimum
from gnn_impls.backends.fused_cpu.jit.lowering import lower
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.rows import CACHE_LINE, Rows
from gnn_impls.backends.fused_cpu.jit.values import Value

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

_SINGLE = torch.empty(0, dtype=torch.float32, device="cpu")
_compiled: dict[tuple[Any, ...], int] = {}
_float_bits = struct.Struct("d").pack

# A kernel, then its arguments after `chunk, begin, end`. A tensor arrives as `Rows`, an int or a
# float as a `Value`, and a plain tuple part by part. Anything else, such as None, a bool or a
# function, is a constant: it must be hashable, and the kernel is compiled for each.
Stage = tuple[Any, ...]


class Work:
    """Rows that read so many `values`, cut into a power of two of chunks, which deals out evenly.

    The cut never depends on the threads, so neither does any sum. `bounds` says where each of
    MAX_CHUNKS equal shares of the work starts, if rows differ in their cost.
    """

    def __init__(
        self, rows: int, values: int = 0, most: int = MAX_CHUNKS, bounds: Tensor | None = None
    ) -> None:
        self.rows, self.chunks, self.threads, self.bounds = rows, 1, 1, None
        if values >= 2 * CHUNK_WORK:
            self.chunks = 1 << max(min(values // CHUNK_WORK, most, MAX_CHUNKS).bit_length() - 1, 0)
            self.threads, self.bounds = min(self.chunks, torch.get_num_threads()), bounds


class Special(tuple[tuple[Any, ...], tuple[int, ...], object]):
    """An argument that is described already: its kind, its slots, and what owns their memory."""


_NO_TENSORS = {int, float, bool, tuple, type(None), FunctionType, Special}  # faster than isinstance


def fixed(*arguments: Any) -> Special:
    """A tuple of arguments that many launches share, described once."""
    slots: list[int] = []
    return Special((("tuple", _kinds(arguments, slots)), tuple(slots), arguments))


def results(tensor: Tensor | None) -> Tensor | Special | None:
    """Rows that are only written. Large ones go past the cache, which keeps what is gathered."""
    if tensor is None or tensor.nbytes <= STREAM_BYTES:
        return tensor
    address, run = tensor.data_ptr(), tensor.shape[-1] * tensor.itemsize
    is_aligned = address % CACHE_LINE == tensor.stride(0) * tensor.itemsize % CACHE_LINE == 0
    if not is_aligned or (run % CPU.register_bytes and CPU.register_bytes % run):
        return tensor
    return Special((("past cache", tensor.dtype, tensor.shape[1:], None), (address,), tensor))


def scratch(like: Tensor, work: Work, width: int, *heights: int) -> list[Special]:
    """For each height, rows of which each thread has its own, for use within one stage."""
    size, parts = sum(heights) * width + _APART, []
    room, kind = like.new_empty(work.threads * size), ("scratch", like.dtype, (width,), None)
    address = room.data_ptr()
    for height in heights:
        parts.append(Special((kind, (address, size), room)))
        address += height * width * room.itemsize
    return parts


def handed_on(like: Tensor, work: Work, width: int) -> Special:
    """Rows that exist only for each thread's block, from one stage to the next."""
    stride = width + _APART - width % 16
    room = like.new_empty(work.threads * BLOCK_ROWS * stride)
    kind = "handed on", like.dtype, (width,), (stride, 1)
    return Special((kind, (room.data_ptr(), BLOCK_ROWS * stride), room))


def launch(work: Work, *stages: Stage) -> None:
    """Run the stages in turn on each block of rows, which stays in the cache between them."""
    frame = [0, work.chunks, work.rows, 0 if work.bounds is None else work.bounds.data_ptr()]
    kinds = tuple(map(_kinds, stages, itertools.repeat(frame)))
    address = _compiled.get(kinds)
    if address is None:
        address = _compiled[kinds] = code.build("kernel", functools.partial(write, kinds))
    memory = array("q", frame)
    if _parallel_for(0, work.threads, 1, address, memory.buffer_info()[0]):
        raise RuntimeError(f"torch could not run the kernel {stages[0][0].__name__}")


def _kinds(arguments: Sequence[Any], frame: list[int]) -> tuple[Any, ...]:
    """What the code is compiled for. The rest of each argument joins `frame`."""
    kinds: list[Any] = []
    for each in arguments:
        kind = type(each)
        if kind is Tensor or (kind not in _NO_TENSORS and isinstance(each, Tensor)):
            frame.append(each.data_ptr() or _no_address(each))
            strides = None if each.is_contiguous() else each.stride()
            kinds.append(("rows", each.dtype, each.shape[1:], strides, each.is_neg()))
        elif kind is int:
            frame.append(each)
            kinds.append(("i64",))
        elif kind is Special:
            described, slots, _ = each
            frame += slots
            kinds.append(described)
        elif kind is float:
            frame.append(int.from_bytes(_float_bits(each), sys.byteorder, signed=True))
            kinds.append(("double",))
        else:
            kinds.append(("tuple", _kinds(each, frame)) if kind is tuple else ("constant", each))
    return tuple(kinds)


def _no_address(tensor: Tensor) -> int:
    if tensor.numel():  # a wrapper subclass or a meta tensor
        kind = f"{type(tensor).__name__} on {tensor.device}"
        raise ValueError(f"back end 'fused_cpu' cannot read the memory of a {kind}")
    return 0


def write(stages: tuple[Any, ...]) -> None:
    """Emit what each thread runs, for stages of these kinds."""
    frame, places = Rows("%frame", torch.int64, (), (1,)), itertools.count(1)

    def slot(kind: str) -> Value:
        return Value(kind, [code.emit(f"load {kind}, ptr {frame.moved(next(places))}")])

    def read(begin: Value, form: str, *details: Any) -> Any:
        if form in ("i64", "double"):
            return slot(form)
        if form in ("constant", "tuple"):
            return details[0] if form == "constant" else tuple(read(begin, *k) for k in details[0])
        dtype, sizes, strides, *is_negated = details
        strides = strides or [torch.Size(sizes[axis:]).numel() for axis in range(len(sizes) + 1)]
        rows = Rows(slot("ptr").names[0], dtype, tuple(sizes), strides, form == "past cache")
        rows.is_negated = any(is_negated)
        if form in ("scratch", "handed on"):
            own = Value("i64", ["%thread"]) * slot("i64")
            rows.pointer = rows.moved(own - begin * strides[0] if form == "handed on" else own)
        return rows

    def take_chunk() -> Value:
        code.effect("fence seq_cst")  # makes stores that went past the cache visible
        return Value("i64", [code.emit("atomicrmw add ptr %frame, i64 1 monotonic")])

    def run_stages(chunk: Value, begin: Value, end: Value) -> None:
        for stage in stages:
            kernel, *arguments = read(begin, "tuple", stage)
            lower(kernel, chunk, begin, end, *arguments)

    chunks, rows, bounds = (
        slot("i64"),
        slot("i64"),
        Rows(slot("ptr").names[0], torch.int64, (), (1,)),
    )
    lower(_work, take_chunk, chunks, rows, frame[3], bounds, run_stages)


def _work(
    take_chunk: Any, chunks: int, rows: int, has_bounds: int, bounds: Any, run: Callable[..., None]
) -> None:
    while (chunk := take_chunk()) < chunks:
        begin, end = chunk * rows // chunks, (chunk + 1) * rows // chunks
        if has_bounds:
            begin, end = (bounds[each * MAX_CHUNKS // chunks] for each in (chunk, chunk + 1))
        for start in range(begin, end, BLOCK_ROWS):
            run(chunk, start, minimum(start + BLOCK_ROWS, end))


def empty(like: Tensor, *shape: int) -> Tensor:
    """An uninitialised tensor for sums of `like`. A large one asks for huge pages, as in NumPy."""
    tensor = (like if like.itemsize > 2 else _SINGLE).new_empty(*shape)
    if tensor.nbytes >= 2 * _HUGE_PAGE and sys.platform == "linux":
        start = -(-tensor.data_ptr() // _HUGE_PAGE) * _HUGE_PAGE
        size = (tensor.data_ptr() + tensor.nbytes - start) // _HUGE_PAGE * _HUGE_PAGE
        _torch.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return tensor


def readable(features: Any) -> Any:
    """A tensor as kernels can load it, or None."""
    if features is not None and features.dtype is torch.float16 and not CPU.converts_half:
        features = features.float()
    return None if features is None else features.contiguous()
