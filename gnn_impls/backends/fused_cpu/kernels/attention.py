"""The steps that all kinds of attention share.

They work on one node's edges, the positions `first:last`. What they compute per edge goes to a
thread's scratch rows, numbered from zero. Each step is a short loop of its own: in a single loop,
the sums would wait for the exponential and crowd it out of the registers.

Features go in tiles, each of several whole heads or a part of one wide head.
"""

import math
from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import all_lanes, exp, head_sums, maximum
from gnn_impls.backends.fused_cpu.jit.lowering import inlined
from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.rows import Slice, runs, tiles
from gnn_impls.backends.fused_cpu.jit.values import Value, where
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD

# A softmax needs no shift while its total stays within this factor of one. So attention makes no
# pass for the maximum, and only a target with a total beyond it goes over its edges again.
SAFE_TOTAL = 1e10
# So many cache lines of a row are asked for while the weights are computed and the memory is idle.
EARLY_LINES = 2

# fmt: off


def head_tiles(h: Any, sums: int = 1) -> list[Any]:
    """For `for`: runs of as many heads of `h` as fit the registers, `sums` times over."""
    heads, channels = h.sizes
    lanes = CPU.register_bytes // max(h.dtype.itemsize, 4)
    usual = CPU.tile_bytes // CPU.register_bytes // sums
    together = 1 if lanes % channels else lanes // channels  # in one register
    registers = math.ceil(channels / lanes)
    count = max(round(heads / together * registers / usual), 1)
    size = min(math.ceil(heads / together / count), max(usual * 3 // 2 // registers, 1))
    return runs(heads, min(size * together, 16))


def head_groups(scores: Any) -> list[Any]:
    """For `for`: runs of as many heads as one register has scores for."""
    return runs(scores.width, max(CPU.register_bytes, 32) // scores.dtype.itemsize)


def leaky_relu(x: Value, slope: Any) -> Value:
    return where(x > 0, x, x * slope)


def inverse_of(total: Value) -> Value:
    """Zero for a target with no edge."""
    return where(total == 0, 0, 1 / total)


def is_safe(total: Value) -> Value:
    return all_lanes((total > 1 / SAFE_TOTAL) & (total < SAFE_TOTAL))


@inlined
def highest(score_of: Any, first: int, last: int) -> Any:
    """Of a node that has edges. It is -inf if all are masked, and NaN if any is."""
    top = score_of(first)
    for e in range(first + 1, last):
        top = maximum(top, score_of(e))
    return top


@inlined
def softmax(scores: Any, weights: Any, first: int, last: int, heads: Slice, dropped: Any) -> Any:
    """Stores `dropped(exp(score - shift), e)` as each weight. Gives the shift and the total."""
    shift, is_settled = scores.full(0, heads), first == last
    while True:
        total = scores.full(0, heads)
        for e in range(first, last):
            weight = exp(scores[e - first, heads] - shift)
            total += weight
            weights[e - first, heads] = dropped(weight, e)
        if is_settled | is_safe(total):
            break
        shift, is_settled = highest(lambda e: scores[e - first, heads], first, last), True
    return shift, total


@inlined
def gather(
    weights: Any, rows: Any, neighbours: Any, first: int, last: int,
    heads: Slice, c: Slice, ahead: int,
) -> Any:  # fmt: skip
    """For each of `weights`, one tile of the sum of weights[e] * rows[j]. `ahead` prefetches."""
    sums = [rows.full(0, heads, c)] * len(weights)
    for e in range(first, last):
        if ahead:
            rows.prefetch(neighbours[e + LOOKAHEAD], heads, c)
        row = rows[neighbours[e], heads, c]
        sums = [s + w[e - first, heads, None] * row for s, w in zip(sums, weights, strict=True)]
    return sums


@inlined
def over_channels(h: Any, heads: Slice, term: Any) -> Any:
    """In each head, the sum of `term(c)` over the runs of channels."""
    summed = h.full(-0.0, Slice(0, heads.size))  # adding to -0 takes no instruction
    for c in tiles(h):
        summed += head_sums(term(c))
    return summed


def dot(a: Any, i: int, b: Any, j: int, heads: Slice) -> Any:
    """a[i] · b[j] in each head."""
    return over_channels(a, heads, lambda c: a[i, heads, c] * b[j, heads, c])


def prefetch_heads(rows: Any, i: int, heads: Slice, lines: int | None = None) -> None:
    rows.prefetch(i, heads, Slice(0, rows.width), lines=lines)
