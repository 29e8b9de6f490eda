"""The weighted sum. For an edge e = j -> i, with g the gradient of the output:

    out[i] = bias + scale[i] * sum of factor[e, j] * x[j]
    d factor[e] = g[i] · x[j]

The gradient of x is the same sum of g, over the reversed edges. A row goes through in tiles, whose
sums fit the registers. The last tile overlaps the one before, so any width runs the same code.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.vectors import full, lane_sum, lanes, prefetch
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, ID_BASE, LAST, NODE, SPAN

# fmt: off


def weighted_sum(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any,
    factor: Any, scale: Any, x: Any, bias: Any, out: Any, misses_cache: int,
) -> None:
    for row in range(begin, end):
        node = spans[row * SPAN + NODE]
        for start in range(0, x.width, lanes(x)):
            column = min(start, x.width - lanes(x))
            total = full(x, 0)
            for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
                if misses_cache:
                    prefetch(x, (neighbours[e + LOOKAHEAD], column))
                total += factor[e, neighbours[e]] * x[neighbours[e], column]
            total *= scale[node, 0]
            out[row, column] = total + bias[row, column] if row == node else total


def edge_dots(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    x: Any, grad: Any, dots: Any,
) -> None:
    """Adds one tile's share of `d factor`."""
    for row in range(begin, end):
        own, id_base = grad[spans[row * SPAN + NODE], 0], spans[row * SPAN + ID_BASE]
        for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
            prefetch(x, (neighbours[e + LOOKAHEAD], 0))
            dots[id_base + edge_ids[e]] += lane_sum(own * x[neighbours[e], 0])
