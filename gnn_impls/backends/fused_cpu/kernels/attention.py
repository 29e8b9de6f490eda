"""The steps that both kinds of attention share.

They work on one node's edges, the positions `first:last`. What they compute per edge goes to a
thread's scratch rows, numbered from zero. Each step is a short loop of its own: in a single loop,
the sums would wait for the exponential and crowd it out of the registers.

Features go in tiles, each of several whole heads or a part of one wide head.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.compiler import inlined
from gnn_impls.backends.fused_cpu.jit.vectors import (
    channels,
    full,
    head_sums,
    lanes,
    per_head,
    prefetch,
)
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD

# A softmax needs no shift while its highest score is within this distance of zero. So attention
# makes no pass for the maximum, and only a target with scores beyond it goes over its edges again.
SAFE_SCORE = 20.0

# fmt: off


@inlined
def gather(
    weights: Any, rows: Any, neighbours: Any, first: int, last: int, head: int, c: int, ahead: int
) -> Any:
    """One tile of the sum of weights[e] * rows[j]. With `ahead`, it prefetches."""
    summed = full(rows, 0)
    for e in range(first, last):
        if ahead:
            prefetch(rows, (neighbours[e + LOOKAHEAD], head, c))
        summed += per_head(weights, (e - first, head), rows) * rows[neighbours[e], head, c]
    return summed


@inlined
def dot(a: Any, i: int, b: Any, j: int, head: int) -> Any:
    """a[i] · b[j] in each head of a tile."""
    products = a[i, head, 0] * b[j, head, 0]
    for c in range(lanes(a), channels(a), lanes(a)):
        products += a[i, head, c] * b[j, head, c]
    return head_sums(products, a)


@inlined
def prefetch_heads(rows: Any, i: int, head: int) -> None:
    for c in range(0, channels(rows), lanes(rows)):
        prefetch(rows, (i, head, c))
