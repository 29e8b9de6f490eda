"""Run kernels on torch's own threads.

There is no second thread pool, so kernels follow `torch.set_num_threads`, never compete with
torch for cores, and are as safe as any torch op under Python threads and after a fork.
"""

import ctypes
import mmap
import struct
import sys
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.fused_cpu.compiler import compile_kernel

_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}
_torch = ctypes.CDLL(
    str(Path(torch.__file__).parent / "lib" / _LIBRARY.get(sys.platform, "libtorch_cpu.so"))
)
_parallel_for = _torch.torch_parallel_for  # part of torch's stable C interface
_parallel_for.argtypes = [ctypes.c_int64] * 3 + [ctypes.c_void_p] * 2

_HUGE_PAGE = 2**21
_compiled: dict[Any, Any] = {}


def launch(kernel: Callable[..., None], chunks: int, *arguments: Any) -> None:
    """Call `kernel(chunk, *arguments)` for each chunk. An idle thread takes the next one.

    A float tensor of two or three dimensions arrives as `Rows`, any other tensor as a pointer,
    and a bool as a compile-time constant.
    """
    kinds: list[Any] = []
    slots = [0, chunks]
    for argument in arguments:
        kind = type(argument)
        if kind is bool:
            kinds.append(argument)
        elif kind is int:
            kinds.append("int")
            slots.append(argument)
        elif kind is float:
            kinds.append("float")
            slots += struct.unpack("q", struct.pack("d", argument))
        elif len(strides := argument.stride()) > 1 and argument.dtype.is_floating_point:
            kinds.append((argument.dtype, argument.shape[-1]))
            slots += (argument.data_ptr() or _null(argument), strides[0], strides[1])
        else:
            kinds.append((argument.dtype,))
            slots.append(argument.data_ptr() or _null(argument))
    key = (kernel, *kinds)
    if key not in _compiled:
        _compiled.setdefault(key, compile_kernel(kernel, tuple(kinds)))
    frame = array("q", slots)
    if _parallel_for(0, chunks, 1, _compiled[key].address, frame.buffer_info()[0]):
        raise RuntimeError(f"torch could not run the kernel {kernel.__name__}")


def _null(tensor: Tensor) -> int:
    """The address of an empty tensor. A wrapper subclass or a meta tensor has that address too."""
    if tensor.numel():
        kind = f"{type(tensor).__name__} on {tensor.device}"
        raise ValueError(f"back end 'fused_cpu' cannot read the memory of a {kind}")
    return 0


def empty(like: Tensor, *shape: int) -> Tensor:
    """An uninitialised tensor. A large one asks for huge pages, as NumPy's arrays do."""
    tensor = like.new_empty(shape)
    if tensor.nbytes >= 2 * _HUGE_PAGE and sys.platform == "linux":
        start = -(-tensor.data_ptr() // _HUGE_PAGE) * _HUGE_PAGE
        size = (tensor.data_ptr() + tensor.nbytes - start) // _HUGE_PAGE * _HUGE_PAGE
        _torch.madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return tensor
