"""GAT's kernels. Each runs one chunk of a `Schedule`, whose four tensors come first.

For an edge j -> i, in each head, with g the gradient of the output:

    score = s[j] + t[i]             where s = h · att_src and t = h · att_dst
    alpha = softmax over i's edges of LeakyReLU(score)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i]) * LeakyReLU'(score)

Nothing is stored per edge: the backward recomputes alpha from each target's maximum and sum.
Summing `d score` by target would take a second pass over the edges. But LeakyReLU' has only two
values, so it is enough for the forward to also keep the part of `out` with positive scores.
"""

from math import inf
from typing import Any

from gnn_impls.backends.fused_cpu.schedule import FIRST, ID_BASE, LAST, LOOKAHEAD, NODE, SPAN
from gnn_impls.backends.fused_cpu.vectors import (
    drop,
    exp,
    full,
    head_sums,
    if_positive,
    maximum,
    prefetch,
)

# The slots of `softmax[i]`, from the forward, and of `targets[i]`, packed for the backward.
TARGET_SCORE, HIGHEST, TOTAL, POSITIVE_SHARE = range(4)
INVERSE_TOTAL, GRAD_DOT_OUT = TOTAL, POSITIVE_SHARE

# fmt: off


def node_scores(
    chunk: int, chunks: int, nodes: int,
    h: Any, att_src: Any, att_dst: Any, source_score: Any, softmax: Any,
) -> None:
    to_source, to_target = att_src[0], att_dst[0]
    for node in range(chunk * nodes // chunks, (chunk + 1) * nodes // chunks):
        source_score[node] = head_sums(h[node] * to_source, softmax)
        softmax[node, TARGET_SCORE] = head_sums(h[node] * to_target, softmax)


def attend(
    chunk: int, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
    h: Any, bias: Any, out: Any, attended: Any, positive: Any, source_score: Any, softmax: Any,
    slope: float, seed: int, threshold: int, rescale: float, dropout: bool, save: bool, far: bool,
) -> None:
    for row in range(bounds[chunk], bounds[chunk + 1]):
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        target_score = softmax[spans[row * SPAN + NODE], TARGET_SCORE]
        highest = full(softmax, -inf)
        for e in range(first, last):
            score = source_score[neighbours[e]] + target_score
            highest = maximum(highest, if_positive(score, score, score * slope))

        total = positive_total = full(softmax, 0)
        summed = positive_summed = full(h, 0)
        id_base = spans[row * SPAN + ID_BASE]
        for e in range(first, last):
            if far:
                prefetch(h, neighbours[e + LOOKAHEAD])
                prefetch(source_score, neighbours[e + LOOKAHEAD])
            score = source_score[neighbours[e]] + target_score
            weight = exp(if_positive(score, score, score * slope) - highest)
            total += weight
            positive_total += if_positive(score, weight, 0)
            if dropout:
                weight = drop(weight, seed, id_base + edge_ids[e], threshold)
            message = h[neighbours[e]]
            summed += weight * message
            positive_summed += if_positive(score, weight, 0) * message

        inverse = if_positive(total, 1 / total, total)
        out[row] = summed * (inverse * rescale) + bias[0]
        softmax[row, HIGHEST], softmax[row, TOTAL] = highest, total
        if save:
            attended[row] = summed * (inverse * rescale)
            positive[row] = positive_summed * (inverse * rescale)
            softmax[row, POSITIVE_SHARE] = positive_total * inverse


def merge_hubs(
    _: int, spans: Any, nodes: int, rows: int,
    out: Any, attended: Any, positive: Any, softmax: Any, save: bool,
) -> None:
    """Fold the further rows of each hub into its first, by their shares of the whole softmax."""
    for row in range(nodes, rows):
        node = spans[row * SPAN + NODE]
        highest = maximum(softmax[node, HIGHEST], softmax[row, HIGHEST])
        old = softmax[node, TOTAL] * exp(softmax[node, HIGHEST] - highest)
        new = softmax[row, TOTAL] * exp(softmax[row, HIGHEST] - highest)
        softmax[node, HIGHEST], softmax[node, TOTAL] = highest, old + new
        old, new = old / (old + new), new / (old + new)
        out[node] = old * out[node] + new * out[row]
        if save:
            attended[node] = old * attended[node] + new * attended[row]
            positive[node] = old * positive[node] + new * positive[row]
            share = old * softmax[node, POSITIVE_SHARE] + new * softmax[row, POSITIVE_SHARE]
            softmax[node, POSITIVE_SHARE] = share


def target_gradients(
    chunk: int, chunks: int, nodes: int,
    grad: Any, attended: Any, positive: Any, softmax: Any, targets: Any, grad_target_score: Any,
    slope: float,
) -> None:
    for node in range(chunk * nodes // chunks, (chunk + 1) * nodes // chunks):
        grad_dot_out = head_sums(grad[node] * attended[node], softmax)
        rising = head_sums(grad[node] * positive[node], softmax)
        rising = rising - grad_dot_out * softmax[node, POSITIVE_SHARE]
        grad_target_score[node] = rising * (1 - slope)
        targets[node, TARGET_SCORE] = softmax[node, TARGET_SCORE]
        targets[node, HIGHEST] = softmax[node, HIGHEST]
        targets[node, INVERSE_TOTAL] = 1 / softmax[node, TOTAL]
        targets[node, GRAD_DOT_OUT] = grad_dot_out


def source_gradients(
    chunk: int, bounds: Any, spans: Any, neighbours: Any, edge_ids: Any,
    h: Any, grad: Any, grad_h: Any, att_src: Any, att_dst: Any, grad_att: Any,
    source_score: Any, targets: Any, grad_target_score: Any,
    slope: float, seed: int, threshold: int, rescale: float, dropout: bool, far: bool,
) -> None:
    """Runs over the transposed schedule, so each source owns its sums and needs no atomics."""
    grad_att_src = grad_att_dst = full(h, 0)
    for row in range(bounds[chunk], bounds[chunk + 1]):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        own_score = source_score[node]
        summed = sloped = full(h, 0)
        baseline = full(targets, 0)
        for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
            if far:
                prefetch(grad, neighbours[e + LOOKAHEAD])
                prefetch(targets, (neighbours[e + LOOKAHEAD], TARGET_SCORE))
                prefetch(targets, (neighbours[e + LOOKAHEAD], INVERSE_TOTAL))
            target = neighbours[e]
            score = own_score + targets[target, TARGET_SCORE]
            alpha = exp(if_positive(score, score, score * slope) - targets[target, HIGHEST])
            alpha *= targets[target, INVERSE_TOTAL]
            derivative = if_positive(score, 1, slope)
            baseline += alpha * derivative * targets[target, GRAD_DOT_OUT]
            if dropout:
                alpha = drop(alpha, seed, id_base + edge_ids[e], threshold) * rescale
            summed += alpha * grad[target]
            sloped += alpha * derivative * grad[target]

        as_source = head_sums(sloped * h[node], targets) - baseline
        as_target = grad_target_score[node] if row == node else full(targets, 0)
        grad_h[row] = summed + as_source * att_src[0] + as_target * att_dst[0]
        grad_att_src += as_source * h[node]
        grad_att_dst += as_target * h[node]
    grad_att[chunk, 0], grad_att[chunk, 1] = grad_att_src, grad_att_dst
