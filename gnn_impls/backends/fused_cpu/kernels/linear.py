"""Matrix products that keep six rows of sums in registers, to use each loaded vector six times.

Where fewer than six are left, some are computed twice.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.vectors import full, lanes, prefetch

# fmt: off


def product(chunk: int, begin: int, end: int, a: Any, b: Any, bias: Any, out: Any) -> None:
    """out[i] = bias[i] + sum of a[i, k] * b[k], with `b` cut into panels: [panel, k, lane]."""
    for i0 in range(begin, end, 6):
        i1, i2, i3 = min(i0 + 1, end - 1), min(i0 + 2, end - 1), min(i0 + 3, end - 1)
        i4, i5 = min(i0 + 4, end - 1), min(i0 + 5, end - 1)
        for panel in range(out.width // lanes(b)):
            column = panel * lanes(b)
            sum0, sum1, sum2 = bias[i0, column], bias[i1, column], bias[i2, column]
            sum3, sum4, sum5 = bias[i3, column], bias[i4, column], bias[i5, column]
            for k in range(a.width):
                row = b[panel, k]
                sum0 += row * a[i0, 0, k]
                sum1 += row * a[i1, 0, k]
                sum2 += row * a[i2, 0, k]
                sum3 += row * a[i3, 0, k]
                sum4 += row * a[i4, 0, k]
                sum5 += row * a[i5, 0, k]
            out[i0, column], out[i1, column], out[i2, column] = sum0, sum1, sum2
            out[i3, column], out[i4, column], out[i5, column] = sum3, sum4, sum5


def outer(chunk: int, begin: int, end: int, a: Any, b: Any, panel: Any, sums: Any) -> None:
    """sums[chunk, k] += sum of a[i, k] * b[i]. `a` has at least six columns."""
    block = end - begin
    for column in range(0, b.width, lanes(b)):
        for i in range(begin, end):
            panel[i - begin, 0] = b[i, column]
        for start in range(0, a.width, 6):
            k = min(start, a.width - 6)
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = full(b, 0)
            for i in range(block * start // a.width, block * (start + 6) // a.width):
                prefetch(a, (end + i, 0, column * a.width // b.width))
                prefetch(b, (end + i, column))
            for i in range(begin, end):
                row = panel[i - begin, 0]
                sum0 += row * a[i, 0, k]
                sum1 += row * a[i, 0, k + 1]
                sum2 += row * a[i, 0, k + 2]
                sum3 += row * a[i, 0, k + 3]
                sum4 += row * a[i, 0, k + 4]
                sum5 += row * a[i, 0, k + 5]
            done = start - k  # so many of the six were in the step before
            sums[chunk, k, column] += sum0 if done < 1 else full(b, 0)
            sums[chunk, k + 1, column] += sum1 if done < 2 else full(b, 0)
            sums[chunk, k + 2, column] += sum2 if done < 3 else full(b, 0)
            sums[chunk, k + 3, column] += sum3 if done < 4 else full(b, 0)
            sums[chunk, k + 4, column] += sum4 if done < 5 else full(b, 0)
            sums[chunk, k + 5, column] += sum5


def add_rows(chunk: int, begin: int, end: int, width: int, rows: Any, sums: Any) -> None:
    """sums[chunk] += sum of rows[i]."""
    for i in range(begin, end):
        for column in range(width):
            sums[chunk * width + column] += rows[i * width + column]
