"""Additive attention. For an edge e = j -> i, in each head, with g the gradient of the output:

    score = s[j] + t[i] + edge_score[e]      where s = h · att_src and t = h · att_dst
    alpha = softmax over i's edges of LeakyReLU(score)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i]) * LeakyReLU'(score)

Nothing is stored per edge: the backward recomputes alpha from each target's shift and total.
Summing `d score` by target would take a second pass over the edges. But LeakyReLU' has only two
values, so it is enough for the forward to also keep the part of `out` with positive scores.
"""

from math import inf
from typing import Any

from gnn_impls.backends.fused_cpu.jit.vectors import (
    channels,
    drop,
    exp,
    full,
    heads,
    if_positive,
    is_within,
    lanes,
    leaky_relu,
    maximum,
    per_head,
    prefetch,
)
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.attention import SAFE_SCORE, dot, gather, prefetch_heads
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, ID_BASE, LAST, NODE, SPAN

# The slots of `targets[i]`, which lie side by side so that an edge misses the cache only once.
TARGET_SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(5)

# fmt: off


def node_scores(
    chunk: int, begin: int, end: int,
    h: Any, att_src: Any, att_dst: Any, source_score: Any, target_score: Any,
) -> None:
    for node in range(begin, end):
        for head in range(0, h.width, heads(h)):
            source_score[node, head] = dot(h, node, att_src, 0, head)
            if att_dst is not None:
                target_score[node, head] = dot(h, node, att_dst, 0, head)


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, positive_weights: Any,
    inverse: Any, h: Any, source_score: Any, target_score: Any, edge_score: Any, bias: Any,
    out: Any, shifts: Any, totals: Any, attended: Any, positive: Any, positive_share: Any,
) -> None:
    """`shifts` and `totals` may be None, and so may the last three."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, h.width, lanes(weights)):
            own_score, shift, is_settled = target_score[node, head], full(weights, 0), first == last
            while True:
                highest = full(weights, -inf)
                total = positive_total = full(weights, 0)
                for e in range(first, last):
                    if misses_cache:
                        prefetch(source_score, (neighbours[e + LOOKAHEAD], head))
                    score = source_score[neighbours[e], head] + own_score
                    if edge_score is not None:
                        score += edge_score[id_base + edge_ids[e], head]
                    activated = leaky_relu(score, slope)
                    highest = maximum(activated, highest)
                    weight = exp(activated - shift)
                    total += weight
                    positive_total += if_positive(score, weight, 0)
                    if dropout is not None:
                        weight = drop(weight, dropout, id_base + edge_ids[e], head)
                    weights[e - first, head] = weight
                    if positive is not None:
                        positive_weights[e - first, head] = if_positive(score, weight, 0)
                if is_settled or is_within(highest, SAFE_SCORE):
                    break
                shift, is_settled = highest, True
            inverse[0, head] = if_positive(total, 1 / total, total)
            if totals is not None:
                shifts[row, head], totals[row, head] = shift, total
            if positive is not None:
                positive_share[row, head] = positive_total * inverse[0, head]

        for head in range(0, h.width, heads(h)):
            for c in range(0, channels(h), lanes(h)):
                summed = gather(weights, h, neighbours, first, last, head, c, misses_cache)
                summed *= per_head(inverse, (0, head), h)
                out[row, head, c] = summed + bias[0, head, c]
                if positive is not None:
                    attended[row, head, c] = summed
                    summed = gather(positive_weights, h, neighbours, first, last, head, c, 0)
                    positive[row, head, c] = summed * per_head(inverse, (0, head), h)


def target_gradients(
    chunk: int, begin: int, end: int, slope: float,
    grad: Any, target_score: Any, shifts: Any, totals: Any,
    attended: Any, positive: Any, positive_share: Any,
    targets: Any, grad_target_score: Any, grad_bias: Any,
) -> None:
    for node in range(begin, end):
        for head in range(0, grad.width, heads(grad)):
            grad_dot_out = dot(grad, node, attended, node, head)
            on_positive = dot(grad, node, positive, node, head)
            on_positive -= grad_dot_out * positive_share[node, head]
            grad_target_score[node, head] = on_positive * (1 - slope)
            targets[node, TARGET_SCORE, head] = target_score[node, head]
            targets[node, SHIFT, head] = shifts[node, head]
            targets[node, INVERSE_TOTAL, head] = 1 / totals[node, head]
            targets[node, GRAD_DOT_OUT, head] = grad_dot_out
            for c in range(0, channels(grad), lanes(grad)):
                grad_bias[chunk, head, c] += grad[node, head, c]


def source_gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, dots: Any, grad_source_score: Any,
    h: Any, source_score: Any, edge_score: Any, att_src: Any, att_dst: Any,
    grad: Any, targets: Any, grad_target_score: Any,
    grad_h: Any, grad_att_src: Any, grad_att_dst: Any, grad_edge_score: Any,
) -> None:
    """Runs over the edges by source, so each source owns its sums and needs no atomics."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, h.width, heads(h)):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(grad, neighbours[e + LOOKAHEAD], head)
                dots[e - first, head] = dot(h, node, grad, neighbours[e], head)

        for head in range(0, h.width, lanes(weights)):
            own_score, summed_grad = source_score[node, head], full(weights, 0)
            for e in range(first, last):
                if misses_cache:
                    prefetch(targets, (neighbours[e + LOOKAHEAD], TARGET_SCORE, head))
                    prefetch(targets, (neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, head))
                i = neighbours[e]
                score = own_score + targets[i, TARGET_SCORE, head]
                if edge_score is not None:
                    score += edge_score[id_base + edge_ids[e], head]
                alpha = exp(leaky_relu(score, slope) - targets[i, SHIFT, head])
                kept = alpha = alpha * targets[i, INVERSE_TOTAL, head]
                if dropout is not None:
                    kept = drop(alpha, dropout, id_base + edge_ids[e], head)
                weights[e - first, head] = kept
                grad_score = kept * dots[e - first, head] - alpha * targets[i, GRAD_DOT_OUT, head]
                grad_score *= if_positive(score, 1, slope)
                summed_grad += grad_score
                if grad_edge_score is not None:
                    grad_edge_score[id_base + edge_ids[e], head] = grad_score
            grad_source_score[0, head] = summed_grad

        for head in range(0, h.width, heads(h)):
            for c in range(0, channels(h), lanes(h)):
                summed = gather(weights, grad, neighbours, first, last, head, c, 0)
                as_source = per_head(grad_source_score, (0, head), h)
                summed += as_source * att_src[0, head, c]
                grad_att_src[chunk, head, c] += as_source * h[node, head, c]
                if att_dst is not None and row == node:
                    as_target = per_head(grad_target_score, (node, head), h)
                    summed += as_target * att_dst[0, head, c]
                    grad_att_dst[chunk, head, c] += as_target * h[node, head, c]
                grad_h[row, head, c] = summed
