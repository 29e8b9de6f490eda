"""Compare a bare `edge_index` with the last one on all threads: one is as slow as a whole layer."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.functions import minimum
from gnn_impls.backends.fused_cpu.jit.runtime import divide, launch

RUN = 256  # values to a row of work


def equal(a: Tensor, b: Tensor) -> bool:
    """For contiguous int64 tensors of one shape."""
    count = a.numel()
    work = divide(-(-count // RUN), 4 * count)
    differences = a.new_zeros(work.chunks)
    launch(work, (_differing_bits, count, a.view(-1), b.view(-1), differences))
    return not differences.any()


def _differing_bits(
    chunk: int, begin: int, end: int, count: int, a: Any, b: Any, differences: Any
) -> None:
    bits = 0
    for place in range(begin * RUN, minimum(end * RUN, count)):
        bits |= a[place] ^ b[place]
    differences[chunk] |= bits
