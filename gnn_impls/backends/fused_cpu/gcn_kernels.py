"""GCN's kernels. Each runs one chunk of a `Schedule`, whose four tensors come first."""

from typing import Any

from gnn_impls.backends.fused_cpu.schedule import FIRST, LAST, LOOKAHEAD, NODE, SPAN
from gnn_impls.backends.fused_cpu.vectors import full, lane_sum, prefetch

# fmt: off


def weighted_sum(
    chunk: int, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
    x: Any, bias: Any, out: Any, weight: Any, far: bool,
) -> None:
    """out[i] = bias + sum of weight[e] * x[j]. `far` says that x does not fit in the cache."""
    for row in range(bounds[chunk], bounds[chunk + 1]):
        total = full(x, 0)
        for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
            if far:
                prefetch(x, neighbours[e + LOOKAHEAD])
            total += x[neighbours[e]] * weight[e]
        out[row] = total + bias[0] if row == spans[row * SPAN + NODE] else total


def edge_dots(
    chunk: int, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
    x: Any, grad: Any, dots: Any,
) -> None:
    """dots[e] += grad[i] · x[j], the gradient of an edge's weight."""
    for row in range(bounds[chunk], bounds[chunk + 1]):
        own = grad[spans[row * SPAN + NODE]]
        for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
            prefetch(x, neighbours[e + LOOKAHEAD])
            dots[e] += lane_sum(own * x[neighbours[e]])


def read_rows(
    chunk: int, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
    x: Any, out: Any, far: bool,
) -> None:
    """The floor under every kernel here: read each neighbour's row once, into a sum per chunk."""
    total = full(x, 0)
    for row in range(bounds[chunk], bounds[chunk + 1]):
        for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
            if far:
                prefetch(x, neighbours[e + LOOKAHEAD])
            total += x[neighbours[e]]
    out[chunk] = total
