"""The weighted sum. For an edge e = j -> i, with g the gradient of the output:

    out[i] = bias + scale[i] * sum of factor[e or j] * x[j]
    d factor[e] = g[i] · x[j]

The gradient of x is the same sum of g, over the reversed edges. A row goes through in tiles, whose
sums fit the registers.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import lane_sum
from gnn_impls.backends.fused_cpu.jit.rows import Slice, tiles
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, LAST, span_of

# fmt: off


def weighted_sum(
    chunk: int, begin: int, end: int, matrix: Any, x: Any, bias: Any, out: Any, misses_cache: int
) -> None:
    """`factor`, `scale` and `bias` may be None."""
    spans, neighbours, factor, is_per_edge, scale = matrix
    for row in range(begin, end):
        node, first, last, _ = span_of(spans, row)
        for tile in tiles(x):
            total = x.full(0, tile)
            for e in range(first, last):
                if misses_cache:
                    x.prefetch(neighbours[e + LOOKAHEAD], tile)
                j = neighbours[e]
                total += factor[e if is_per_edge else j] * x[j, tile] if factor else x[j, tile]
            if scale:
                total *= scale[node]
            if bias and row == node:
                total += bias[row, tile]
            out[row, tile] = total


def edge_dots(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    x: Any, grad: Any, dots: Any,
) -> None:
    """Adds `d factor` to `dots`."""
    for row in range(begin, end):
        node, first, last, id_base = span_of(spans, row)
        for tile in tiles(x):
            own = grad[node, tile]
            for e in range(first, last):
                x.prefetch(neighbours[e + LOOKAHEAD], tile)
                dots[id_base + edge_ids[e]] += lane_sum(own * x[neighbours[e], tile])


def read_rows(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, x: Any, sums: Any, ahead: bool
) -> None:
    """Only reads each neighbour's row, and adds it to the chunk's `sums`."""
    whole = Slice(0, x.width)
    total = x.full(0, whole)
    for row in range(begin, end):
        for e in range(spans[row, FIRST], spans[row, LAST]):
            if ahead:
                x.prefetch(neighbours[e + LOOKAHEAD], whole)
            total += x[neighbours[e], whole]
    sums[chunk, whole] += total
