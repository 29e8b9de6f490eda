"""Matrix products that keep six rows of sums in registers, to use each loaded vector six times."""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import minimum
from gnn_impls.backends.fused_cpu.jit.rows import Slice, runs, tiles

ROWS = 6

# fmt: off


def product(chunk: int, begin: int, end: int, a: Any, b: Any, bias: Any, out: Any) -> None:
    """out[i] = bias[i] + sum of a[i, k] * b[k], with `b` cut into panels: [panel, k, lane]."""
    for first in range(begin, end, ROWS):
        rows = [minimum(first + n, end - 1) for n in range(ROWS)]  # the last may be repeated
        for columns in runs(out.width, b.width):
            sums = [bias[i, columns] if bias else out.full(0, columns) for i in rows]
            for k in range(a.width):
                row = b[columns.start // b.width, k, Slice(0, columns.size)]
                sums = [total + row * a[i, k] for total, i in zip(sums, rows, strict=True)]
            for i, total in zip(rows, sums, strict=True):
                out[i, columns] = total


def outer(chunk: int, begin: int, end: int, a: Any, b: Any, panel: Any, sums: Any) -> None:
    """sums[chunk, k] += sum of a[i, k] * b[i]."""
    block = end - begin
    for columns in runs(b.width, panel.width):
        lanes = Slice(0, columns.size)
        for i in range(begin, end):
            panel[i - begin, lanes] = b[i, columns]
        for k, count in runs(a.width, ROWS):
            for i in range(block * k // a.width, block * (k + count) // a.width):
                a.prefetch(end + i, columns.start * a.width // b.width)
                b.prefetch(end + i, columns)
            totals = [b.full(0, columns)] * count
            for i in range(begin, end):
                row = panel[i - begin, lanes]
                totals = [total + row * a[i, k + n] for n, total in enumerate(totals)]
            for n, total in enumerate(totals):
                sums[chunk, k + n, columns] += total


def add_rows(chunk: int, begin: int, end: int, rows: Any, sums: Any) -> None:
    """sums[chunk] += sum of rows[i]."""
    for tile in tiles(rows):
        total = sums[chunk, tile]
        for i in range(begin, end):
            total += rows[i, tile]
        sums[chunk, tile] = total
