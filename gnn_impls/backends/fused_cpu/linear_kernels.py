"""Matrix products that keep four rows of sums in registers, to use each loaded row four times."""

from typing import Any

from gnn_impls.backends.fused_cpu.vectors import full

BLOCK_ROWS = 64  # of `a` and `b` together stay in the first-level cache

# fmt: off


def product(chunk: int, chunks: int, rows: int, inner: int, a: Any, b: Any, out: Any) -> None:
    """out[i] = sum of a[i, k] * b[k]. Past the chunk's end, the last row is simply repeated."""
    last = (chunk + 1) * rows // chunks - 1
    for i0 in range(chunk * rows // chunks, last + 1, 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        sum0 = sum1 = sum2 = sum3 = full(b, 0)
        for k in range(inner):
            row = b[k]
            sum0 += row * a[i0 * inner + k]
            sum1 += row * a[i1 * inner + k]
            sum2 += row * a[i2 * inner + k]
            sum3 += row * a[i3 * inner + k]
        out[i0], out[i1], out[i2], out[i3] = sum0, sum1, sum2, sum3


def outer(chunk: int, chunks: int, rows: int, width: int, a: Any, b: Any, sums: Any) -> None:
    """sums[chunk, k] += sum over the chunk's rows of a[i, k] * b[i]. 4 divides `width`."""
    end = (chunk + 1) * rows // chunks
    for first in range(chunk * rows // chunks, end, BLOCK_ROWS):
        for k in range(0, width, 4):
            sum0 = sum1 = sum2 = sum3 = full(b, 0)
            for i in range(first, min(first + BLOCK_ROWS, end)):
                row = b[i]
                sum0 += row * a[i * width + k]
                sum1 += row * a[i * width + k + 1]
                sum2 += row * a[i * width + k + 2]
                sum3 += row * a[i * width + k + 3]
            sums[chunk, k] += sum0
            sums[chunk, k + 1] += sum1
            sums[chunk, k + 2] += sum2
            sums[chunk, k + 3] += sum3
