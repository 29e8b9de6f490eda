"""Dot-product attention. For an edge e = j -> i, in each head, with g the gradient of the output:

    key = keys[j] + edge[e]        value = values[j] + edge[e]
    alpha = softmax over i's edges of scale * queries[i] · key
    out[i] = sum of alpha * value
    d score = alpha * (g[i] · value - g[i] · out[i])
    d queries[i] = scale * sum of d score * key
    d key = scale * d score * queries[i]        d value = alpha * g[i]

The forward stores nothing per edge. The backward recomputes alpha by source, and then either again
by target, or not at all if the first pass has noted each d score. `edge` may be None.
"""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.lowering import inlined
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.attention import (
    gather,
    head_groups,
    head_tiles,
    over_channels,
    prefetch_heads,
)
from gnn_impls.backends.fused_cpu.kernels.schedule import span_of
from gnn_impls.backends.fused_cpu.kernels.two_ends import score_gradients, weigh

# fmt: off


def product(at_target: Any, i: int, at_source: Any, j: int, edge: Any, e: Any, heads: Any) -> Any:
    """at_target[i] · (at_source[j] + edge[e]) in each head."""
    def term(c: Any) -> Any:
        row = at_source[j, heads, c]
        return at_target[i, heads, c] * (row + edge[e, heads, c] if edge else row)

    return over_channels(at_target, heads, term)


@inlined
def gather_sent(
    weights: Any, rows: Any, neighbours: Any, edge: Any, edge_ids: Any,
    first: int, last: int, heads: Any, c: Any,
) -> Any:
    """One tile of the sum of weights[e] * (rows[j] + edge[e])."""
    summed, = gather([weights], rows, neighbours, first, last, heads, c, False)
    if edge:
        summed += gather([weights], edge, edge_ids, first, last, heads, c, False)[0]
    return summed


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    scale: float, dropout: Any, misses_cache: int, weights: Any, scores: Any, inverse: Any,
    queries: Any, keys: Any, values: Any, edge: Any,
    out: Any, shifts: Any, totals: Any, attended: Any,
) -> None:
    """`attended`, a second copy of the output, may be None."""
    for row in range(begin, end):
        node, first, last, _ = span_of(spans, row)
        for heads in head_tiles(keys):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(keys, neighbours[e + LOOKAHEAD], heads)
                    prefetch_heads(values, neighbours[e + LOOKAHEAD], heads)
                own = edge and edge_ids[e]
                score = product(queries, node, keys, neighbours[e], edge, own, heads)
                scores[e - first, heads] = score * scale

        weigh(scores, weights, inverse, shifts, totals, row, spans, edge_ids, dropout)

        for heads in head_tiles(values):
            for c in tiles(values):
                summed = gather_sent(
                    weights, values, neighbours, edge, edge_ids, first, last, heads, c
                )
                summed *= inverse[0, heads, None]
                out[row, heads, c] = summed
                if attended:
                    attended[row, heads, c] = summed


def gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    scale: float, dropout: Any, misses_cache: int, scores: Any, dots: Any, spare: Any,
    grad_own: Any, grad_sent: Any, noted: Any,
    by_source: bool, queries: Any, keys: Any, values: Any, edge: Any, grad: Any, terms: Any,
) -> None:
    """Of the keys and the values by source. By target, of the queries and, unless None, `edge`."""
    for row in range(begin, end):
        node, first, last, _ = span_of(spans, row)
        for heads in head_tiles(keys):
            for e in range(first, last):
                if misses_cache:
                    for rows in (queries, grad) if by_source else (keys, values):
                        prefetch_heads(rows, neighbours[e + LOOKAHEAD], heads)
                i, j = (neighbours[e], node) if by_source else (node, neighbours[e])
                own = edge and edge_ids[e]
                score = product(queries, i, keys, j, edge, own, heads) * scale
                dots[e - first, heads] = product(grad, i, values, j, edge, own, heads)
                scores[e - first, heads] = score

        score_gradients(
            scores, dots, None, terms, row, spans, neighbours, edge_ids, dropout, by_source
        )
        alphas, grad_scores = scores, dots
        for heads in head_groups(noted) if noted else ():
            for e in range(first, last):
                noted[edge_ids[e], heads] = grad_scores[e - first, heads]

        for heads in head_tiles(keys):
            for c in tiles(keys):
                if by_source:
                    total, = gather([grad_scores], queries, neighbours, first, last, heads, c, 0)
                    grad_own[row, heads, c] = total * scale
                    total, = gather([alphas], grad, neighbours, first, last, heads, c, 0)
                    grad_sent[row, heads, c] = total
                else:
                    grad_own[row, heads, c] = scale * gather_sent(
                        grad_scores, keys, neighbours, edge, edge_ids, first, last, heads, c
                    )
                if grad_sent and not by_source:
                    query, upstream = queries[node, heads, c] * scale, grad[node, heads, c]
                    for e in range(first, last):
                        as_key = grad_scores[e - first, heads, None] * query
                        as_value = alphas[e - first, heads, None] * upstream
                        grad_sent[edge_ids[e], heads, c] = as_key + as_value


def query_gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    scale: float, dropout: Any, misses_cache: int, grad_scores: Any, spare: Any, spare_row: Any,
    grad_queries: Any, keys: Any, noted: Any,
) -> None:
    """From the gradients of the scores, as the pass by source has `noted` them."""
    for row in range(begin, end):
        _, first, last, _ = span_of(spans, row)
        for heads in head_groups(noted):
            for e in range(first, last):
                grad_scores[e - first, heads] = noted[edge_ids[e], heads]
        for heads in head_tiles(keys):
            for c in tiles(keys):
                sums = gather([grad_scores], keys, neighbours, first, last, heads, c, misses_cache)
                grad_queries[row, heads, c] = sums[0] * scale
