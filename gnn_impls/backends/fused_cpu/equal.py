"""Compare a bare `edge_index` with the last one on all threads: one is as slow as a whole layer."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.fused_cpu.runtime import launch

CHUNKS = 16


def equal(a: Tensor, b: Tensor) -> bool:
    """For contiguous int64 tensors of one shape."""
    differences = a.new_empty(CHUNKS)
    launch(_differing_bits, CHUNKS, a.numel(), a, b, differences)
    return not differences.any()


def _differing_bits(chunk: int, count: int, a: Any, b: Any, differences: Any) -> None:
    bits = 0
    for place in range(chunk * count // CHUNKS, (chunk + 1) * count // CHUNKS):
        bits |= a[place] ^ b[place]
    differences[chunk] = bits
