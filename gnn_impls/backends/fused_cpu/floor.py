"""The floor under a kernel that follows the edges in order: only read each neighbour's row."""

from typing import Any

from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.rows import Run
from gnn_impls.backends.fused_cpu.jit.runtime import launch
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, LAST
from gnn_impls.backends.fused_cpu.schedule import schedule_of
from gnn_impls.graph import Edges


def read_rows(edges: Edges, rows: Tensor, by_source: bool, prefetch: bool) -> Tensor:
    """[N, F] -> [chunks, F], which add up to the sum of all the rows that were read."""
    schedule, width = schedule_of(edges, by_source), rows.shape[1]
    work = schedule.work(width)
    sums = rows.new_zeros(work.chunks, width)
    launch(work, (_read_rows, schedule.spans, schedule.neighbours, rows, sums, prefetch))
    return sums


def _read_rows(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, x: Any, sums: Any, ahead: bool
) -> None:
    whole = Run(0, x.width)
    total = x.full(0, whole)
    for row in range(begin, end):
        for e in range(spans[row, FIRST], spans[row, LAST]):
            if ahead:
                x.prefetch(neighbours[e + LOOKAHEAD], whole)
            total += x[neighbours[e], whole]
    sums[chunk, whole] += total
