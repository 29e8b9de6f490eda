"""Additive attention. For an edge e = j -> i, in each head, with g the gradient of the output:

    score = s[j] + t[i] + edge_score[e]      where s = h · att_src and t = h · att_dst
    alpha = softmax over i's edges of LeakyReLU(score)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i]) * LeakyReLU'(score)

Nothing is stored per edge: the backward recomputes alpha from each target's shift and total.
Summing `d score` by target would take a second pass over the edges. But LeakyReLU' has only two
values, so it is enough for the forward to also keep the part of `out` with positive scores.

A tile is several whole heads, or a part of one wide head. Scores have a lane for each of its heads.
"""

from math import inf
from typing import Any

from gnn_impls.backends.fused_cpu.jit.vectors import (
    drop,
    exp,
    full,
    head_sums,
    if_positive,
    is_within,
    lanes,
    leaky_relu,
    maximum,
    prefetch,
)
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD, SAFE_SCORE
from gnn_impls.backends.fused_cpu.kernels.schedule import FIRST, ID_BASE, LAST, NODE, SPAN

# The slots of `targets[i]`, which lie side by side so that an edge misses the cache only once.
TARGET_SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(5)

# fmt: off


def node_scores(
    chunk: int, begin: int, end: int, channels: int, h: Any, att: Any, score: Any
) -> None:
    for node in range(begin, end):
        for head in range(0, h.width, lanes(score)):
            products = full(h, 0)
            for c in range(0, channels, lanes(h)):
                products += h[node, head, c] * att[0, head, c]
            score[node, head] = head_sums(products, score)


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    channels: int, slope: float, dropout: Any, misses_cache: int,
    h: Any, source_score: Any, target_score: Any, edge_score: Any, bias: Any,
    out: Any, shifts: Any, totals: Any, attended: Any, positive: Any, positive_share: Any,
) -> None:
    """`shifts` and `totals` may be None, and so may the last three."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, h.width, lanes(source_score)):
            own_score = target_score[node, head]
            shift, is_settled, c = full(own_score, 0), first == last, 0
            while c < channels:
                highest = full(own_score, -inf)
                total = positive_total = full(own_score, 0)
                summed = positive_summed = full(h, 0)
                for e in range(first, last):
                    if misses_cache:
                        prefetch(h, (neighbours[e + LOOKAHEAD], head, c))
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
                    message = h[neighbours[e], head, c]
                    summed += weight * message
                    if positive is not None:
                        positive_summed += if_positive(score, weight, 0) * message
                if not (is_settled or is_within(highest, SAFE_SCORE)):
                    shift, is_settled = highest, True
                    continue

                inverse = if_positive(total, 1 / total, total)
                out[row, head, c] = summed * inverse + bias[0, head, c]
                if totals is not None:
                    shifts[row, head], totals[row, head] = shift, total
                if positive is not None:
                    attended[row, head, c] = summed * inverse
                    positive[row, head, c] = positive_summed * inverse
                    positive_share[row, head] = positive_total * inverse
                c += lanes(h)


def target_gradients(
    chunk: int, begin: int, end: int, channels: int, slope: float,
    grad: Any, target_score: Any, shifts: Any, totals: Any,
    attended: Any, positive: Any, positive_share: Any,
    targets: Any, grad_target_score: Any, grad_bias: Any,
) -> None:
    for node in range(begin, end):
        for head in range(0, grad.width, lanes(totals)):
            with_out = with_positive = full(grad, 0)
            for c in range(0, channels, lanes(grad)):
                with_out += grad[node, head, c] * attended[node, head, c]
                with_positive += grad[node, head, c] * positive[node, head, c]
                grad_bias[chunk, head, c] += grad[node, head, c]
            grad_dot_out = head_sums(with_out, totals)
            on_positive = head_sums(with_positive, totals)
            on_positive -= grad_dot_out * positive_share[node, head]
            grad_target_score[node, head] = on_positive * (1 - slope)
            targets[node, TARGET_SCORE, head] = target_score[node, head]
            targets[node, SHIFT, head] = shifts[node, head]
            targets[node, INVERSE_TOTAL, head] = 1 / totals[node, head]
            targets[node, GRAD_DOT_OUT, head] = grad_dot_out


def source_gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    channels: int, slope: float, dropout: Any, misses_cache: int,
    h: Any, source_score: Any, edge_score: Any, att_src: Any, att_dst: Any,
    grad: Any, targets: Any, grad_target_score: Any,
    grad_h: Any, grad_att_src: Any, grad_att_dst: Any, grad_edge_score: Any,
) -> None:
    """Runs over the edges by source, so each source owns its sums and needs no atomics."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        for head in range(0, h.width, lanes(source_score)):
            own_score = source_score[node, head]
            as_source = full(own_score, 0)
            for c in range(0, channels, lanes(h)):
                summed = sloped = full(h, 0)
                baseline = full(own_score, 0)
                for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
                    if misses_cache:
                        prefetch(grad, (neighbours[e + LOOKAHEAD], head, c))
                        prefetch(targets, (neighbours[e + LOOKAHEAD], TARGET_SCORE, head))
                        prefetch(targets, (neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, head))
                    i = neighbours[e]
                    score = own_score + targets[i, TARGET_SCORE, head]
                    if edge_score is not None:
                        score += edge_score[id_base + edge_ids[e], head]
                    alpha = exp(leaky_relu(score, slope) - targets[i, SHIFT, head])
                    alpha *= targets[i, INVERSE_TOTAL, head]
                    derivative = if_positive(score, 1, slope)
                    against_out = alpha * derivative * targets[i, GRAD_DOT_OUT, head]
                    baseline += against_out
                    if dropout is not None:
                        alpha = drop(alpha, dropout, id_base + edge_ids[e], head)
                    summed += alpha * grad[i, head, c]
                    sloped += alpha * derivative * grad[i, head, c]
                    if grad_edge_score is not None:
                        dots = head_sums(grad[i, head, c] * h[node, head, c], own_score)
                        share = alpha * derivative * dots - against_out * (c == 0)
                        grad_edge_score[id_base + edge_ids[e], head] += share
                as_source += head_sums(sloped * h[node, head, c], own_score)
                grad_h[row, head, c] = summed

            as_source -= baseline
            for c in range(0, channels, lanes(h)):
                grad_h[row, head, c] += as_source * att_src[0, head, c]
                grad_att_src[chunk, head, c] += as_source * h[node, head, c]
                if att_dst is not None and row == node:
                    grad_h[row, head, c] += grad_target_score[node, head] * att_dst[0, head, c]
                    grad_att_dst[chunk, head, c] += grad_target_score[node, head] * h[node, head, c]
