"""Pair attention. For an edge j -> i, in each head, with g the gradient of the output:

    pair = h[j] + t[i]
    alpha = softmax over i's edges of vector · LeakyReLU(pair)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i])
    d pair = d score * vector * LeakyReLU'(pair)

Nothing is stored per edge: the backward recomputes alpha, once by target and once by source.
With `sloped` the sum of d score * LeakyReLU'(pair) over a node's edges, the vector's gradient is
the sum of h * sloped over the sources, plus that of t * sloped over the targets.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import full
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.jit.values import where
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.attention import (
    dot,
    gather,
    head_tiles,
    leaky_relu,
    over_channels,
    prefetch_heads,
)
from gnn_impls.backends.fused_cpu.kernels.schedule import span_of
from gnn_impls.backends.fused_cpu.kernels.two_ends import score_gradients, weigh

# fmt: off


def score_of(h: Any, j: int, t: Any, i: int, vector: Any, slope: float, heads: Any) -> Any:
    return over_channels(
        h, heads, lambda c: vector[heads, c] * leaky_relu(h[j, heads, c] + t[i, heads, c], slope)
    )


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, scores: Any, inverse: Any,
    h: Any, t: Any, vector: Any, bias: Any, out: Any, shifts: Any, totals: Any, attended: Any,
) -> None:
    """`attended`, the output without its bias, may be None."""
    for row in range(begin, end):
        node, first, last, _ = span_of(spans, row)
        for heads in head_tiles(h):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(h, neighbours[e + LOOKAHEAD], heads)
                scores[e - first, heads] = score_of(h, neighbours[e], t, node, vector, slope, heads)

        weigh(scores, weights, inverse, shifts, totals, row, spans, edge_ids, dropout)

        for heads in head_tiles(h):
            for c in tiles(h):
                summed, = gather([weights], h, neighbours, first, last, heads, c, False)
                summed *= inverse[0, heads, None]
                out[row, heads, c] = summed + bias[heads, c] if bias else summed
                if attended:
                    attended[row, heads, c] = summed


def gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, scores: Any, dots: Any, summed_grad: Any,
    by_source: bool, own: Any, other: Any, vector: Any, grad: Any, terms: Any,
    grad_own: Any, grad_vector: Any,
) -> None:
    """`own` is h and `other` is t over the edges by source, and the reverse by target."""
    for row in range(begin, end):
        node, first, last, _ = span_of(spans, row)
        for heads in head_tiles(own):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(other, neighbours[e + LOOKAHEAD], heads)
                    if by_source:
                        prefetch_heads(grad, neighbours[e + LOOKAHEAD], heads)
                neighbour = neighbours[e]
                score = score_of(own, node, other, neighbour, vector, slope, heads)
                if by_source:
                    dots[e - first, heads] = dot(own, node, grad, neighbour, heads)
                else:
                    dots[e - first, heads] = dot(other, neighbour, grad, node, heads)
                scores[e - first, heads] = score

        score_gradients(
            scores, dots, summed_grad, terms, row, spans, neighbours, edge_ids, dropout, by_source
        )
        kept_alphas, grad_scores = scores, dots

        for heads in head_tiles(own):
            for c in tiles(own):
                on_positive = own.full(0, heads, c)
                for e in range(first, last):
                    pair = own[node, heads, c] + other[neighbours[e], heads, c]
                    spread = full(pair, grad_scores[e - first, heads, None])
                    on_positive += where(pair > 0, spread, 0)
                summed = own.full(0, heads, c)
                if first < last:  # with no edge, not even a NaN in the node's row may go on
                    sloped = full(summed, summed_grad[0, heads, None]) * slope
                    sloped += on_positive * (1 - slope)
                    grad_vector[chunk, heads, c] += sloped * own[node, heads, c]
                    summed = sloped * vector[heads, c]
                grad_own[row, heads, c] = summed
                if by_source:
                    summed, = gather([kept_alphas], grad, neighbours, first, last, heads, c, False)
                    grad_own[row, heads, c] += summed
