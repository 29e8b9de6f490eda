"""Additive attention. For an edge e = j -> i, in each head, with g the gradient of the output:

    score = s[j] + t[i] + edge_score[e]      where s = h · att_src and t = h · att_dst
    alpha = softmax over i's edges of LeakyReLU(score)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i]) * LeakyReLU'(score)

Nothing is stored per edge: the backward recomputes alpha from each target's shift and total.
Summing `d score` by target would take a second pass over the edges. But LeakyReLU' has only two
values, so it is enough for the forward to also keep the part of `out` with positive scores.
Summing it by source needs no product for each edge either: h[j] multiplies a second sum of g.
"""

# A kernel's lambdas are used at once, in the iteration that makes them.
# ruff: noqa: B023

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import exp, full, head_sums
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.jit.values import where
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.attention import (
    EARLY_LINES,
    dot,
    gather,
    head_groups,
    head_tiles,
    highest,
    inverse_of,
    is_safe,
    leaky_relu,
    prefetch_heads,
)
from gnn_impls.backends.fused_cpu.kernels.dropout import drop
from gnn_impls.backends.fused_cpu.kernels.schedule import span_of

# The slots of `targets[i]`, which lie side by side so that an edge misses the cache only once.
TARGET_SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(5)

# fmt: off


def node_scores(
    chunk: int, begin: int, end: int,
    h: Any, att_src: Any, att_dst: Any, source_score: Any, target_score: Any,
) -> None:
    for node in range(begin, end):
        for heads in head_tiles(h):
            source_score[node, heads] = dot(h, node, att_src, 0, heads)
            if att_dst:
                target_score[node, heads] = dot(h, node, att_dst, 0, heads)


def score_of(own: Any, other: Any, edge_score: Any, edge_id: Any, heads: Any) -> Any:
    return own + other + edge_score[edge_id, heads] if edge_score else own + other


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, positive_weights: Any,
    inverse: Any, h: Any, source_score: Any, target_score: Any, edge_score: Any, bias: Any,
    out: Any, shifts: Any, totals: Any, attended: Any, positive: Any, positive_share: Any,
) -> None:
    """`shifts` and `totals` may be None, and so may the last three."""
    for row in range(begin, end):
        node, first, last, id_base = span_of(spans, row)
        for heads in head_groups(weights):
            own = target_score[node, heads]
            shift, is_settled = full(own, 0), first == last
            while True:
                total = positive_total = full(own, 0)
                for e in range(first, last):
                    if misses_cache:
                        source_score.prefetch(neighbours[e + LOOKAHEAD], heads)
                        prefetch_heads(h, neighbours[e + LOOKAHEAD], heads, EARLY_LINES)
                    j, edge_id = neighbours[e], edge_ids and id_base + edge_ids[e]
                    score = score_of(own, source_score[j, heads], edge_score, edge_id, heads)
                    weight = exp(leaky_relu(score, slope) - shift)
                    total += weight
                    kept = weights[e - first, heads] = drop(weight, dropout, edge_id, heads)
                    if positive:
                        positive_total += where(score > 0, weight, 0)
                        positive_weights[e - first, heads] = where(score > 0, kept, 0)
                if is_settled | is_safe(total):
                    break
                is_settled, shift = True, highest(lambda e: leaky_relu(score_of(
                    own, source_score[neighbours[e], heads],
                    edge_score, edge_ids and id_base + edge_ids[e], heads,
                ), slope), first, last)
            inverse[0, heads] = inverse_of(total)
            if totals:
                shifts[row, heads], totals[row, heads] = shift, total
            if positive:
                positive_share[row, heads] = positive_total * inverse_of(total)

        both = [weights, positive_weights] if positive else [weights]
        for heads in head_tiles(h, len(both)):
            for c in tiles(h, len(both)):
                sums = gather(both, h, neighbours, first, last, heads, c, misses_cache)
                summed = sums[0] * inverse[0, heads, None]
                out[row, heads, c] = summed + bias[heads, c] if bias else summed
                if positive:
                    attended[row, heads, c] = summed
                    positive[row, heads, c] = sums[1] * inverse[0, heads, None]


def target_gradients(
    chunk: int, begin: int, end: int, slope: float,
    grad: Any, target_score: Any, shifts: Any, totals: Any,
    attended: Any, positive: Any, positive_share: Any,
    targets: Any, grad_target_score: Any, grad_bias: Any,
) -> None:
    for node in range(begin, end):
        for heads in head_tiles(grad):
            total, grad_dot_out = totals[node, heads], dot(grad, node, attended, node, heads)
            on_positive = dot(grad, node, positive, node, heads)
            on_positive -= grad_dot_out * positive_share[node, heads]
            # With no edge, not even a NaN in the gradient may go on.
            grad_target_score[node, heads] = where(total == 0, 0, on_positive * (1 - slope))
            targets[node, TARGET_SCORE, heads] = target_score[node, heads]
            targets[node, SHIFT, heads] = shifts[node, heads]
            targets[node, INVERSE_TOTAL, heads] = 1 / total
            targets[node, GRAD_DOT_OUT, heads] = grad_dot_out
            for c in tiles(grad):
                grad_bias[chunk, heads, c] += grad[node, heads, c]


def source_gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, sloped: Any,
    grad_source_score: Any, h: Any, source_score: Any, edge_score: Any, att_src: Any, att_dst: Any,
    grad: Any, targets: Any, grad_target_score: Any,
    grad_h: Any, grad_att: Any, grad_edge_score: Any,
) -> None:
    """Runs over the edges by source, so each source owns its sums and needs no atomics."""
    for row in range(begin, end):
        node, first, last, id_base = span_of(spans, row)
        dots = sloped  # which takes their place
        for heads in head_tiles(h) if grad_edge_score else ():
            for e in range(first, last):
                dots[e - first, heads] = dot(h, node, grad, neighbours[e], heads)

        for heads in head_groups(weights):
            own, through_totals = source_score[node, heads], weights.full(0, heads)
            for e in range(first, last):
                if misses_cache:
                    targets.prefetch(neighbours[e + LOOKAHEAD], TARGET_SCORE, heads)
                    targets.prefetch(neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, heads)
                    prefetch_heads(grad, neighbours[e + LOOKAHEAD], heads, EARLY_LINES)
                i, edge_id = neighbours[e], edge_ids and id_base + edge_ids[e]
                score = score_of(own, targets[i, TARGET_SCORE, heads], edge_score, edge_id, heads)
                derivative = where(score > 0, full(score, 1), slope)
                alpha = exp(score * derivative - targets[i, SHIFT, heads])
                alpha *= targets[i, INVERSE_TOTAL, heads]
                kept = drop(alpha, dropout, edge_id, heads)
                through_total = alpha * derivative * targets[i, GRAD_DOT_OUT, heads]
                through_totals += through_total
                if grad_edge_score:
                    through_row = kept * derivative * dots[e - first, heads]
                    grad_edge_score[edge_id, heads] = through_row - through_total
                weights[e - first, heads], sloped[e - first, heads] = kept, kept * derivative
            grad_source_score[0, heads] = -through_totals

        both = weights, sloped
        for heads in head_tiles(h, 2):
            for c in tiles(h, 2):
                sums = gather(both, grad, neighbours, first, last, heads, c, misses_cache)
                grad_h[row, heads, c] = sums[0]
                if first < last:  # with no edge, not even a NaN in h may go on
                    grad_source_score[0, heads] += head_sums(sums[1] * h[node, heads, c])

        for heads in head_tiles(h, 2):
            for c in tiles(h, 2):
                as_source = grad_source_score[0, heads, None]
                summed = grad_h[row, heads, c] + as_source * att_src[heads, c]
                grad_att[chunk, 0, heads, c] += as_source * h[node, heads, c]
                if att_dst and row == node:
                    as_target = grad_target_score[node, heads, None]
                    summed += as_target * att_dst[heads, c]
                    grad_att[chunk, 1, heads, c] += as_target * h[node, heads, c]
                grad_h[row, heads, c] = summed
