"""Pair attention. For an edge j -> i, in each head, with g the gradient of the output:

    pair = h[j] + t[i]
    alpha = softmax over i's edges of vector · LeakyReLU(pair)
    out[i] = sum of alpha * h[j]
    d score = alpha * (g[i] · h[j] - g[i] · out[i])
    d pair = d score * vector * LeakyReLU'(pair)

Nothing is stored per edge: the backward recomputes alpha, once by target and once by source.
A score needs all of a head's channels, so a wide head's parts take turns within each edge.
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

# The slots of `softmax[i]` in the backward.
SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(4)

# fmt: off


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    channels: int, slope: float, dropout: Any, misses_cache: int,
    h: Any, t: Any, vector: Any, bias: Any, out: Any, shifts: Any, totals: Any, attended: Any,
) -> None:
    """`attended`, the output without its bias, may be None."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, h.width, lanes(totals)):
            shift, is_settled = full(totals, 0), first == last
            while True:
                highest, total = full(totals, -inf), full(totals, 0)
                for c in range(0, channels, lanes(h)):
                    out[row, head, c] = full(h, 0)
                for e in range(first, last):
                    j, products = neighbours[e], full(h, 0)
                    for c in range(0, channels, lanes(h)):
                        if misses_cache:
                            prefetch(h, (neighbours[e + LOOKAHEAD], head, c))
                        pair = h[j, head, c] + t[node, head, c]
                        products += vector[0, head, c] * leaky_relu(pair, slope)
                    score = head_sums(products, totals)
                    highest = maximum(score, highest)
                    weight = exp(score - shift)
                    total += weight
                    if dropout is not None:
                        weight = drop(weight, dropout, id_base + edge_ids[e], head)
                    for c in range(0, channels, lanes(h)):
                        out[row, head, c] += weight * h[j, head, c]
                if is_settled or is_within(highest, SAFE_SCORE):
                    break
                shift, is_settled = highest, True

            shifts[row, head], totals[row, head] = shift, total
            for c in range(0, channels, lanes(h)):
                average = out[row, head, c] * if_positive(total, 1 / total, total)
                out[row, head, c] = average + bias[0, head, c]
                if attended is not None:
                    attended[row, head, c] = average


def target_terms(
    chunk: int, begin: int, end: int, channels: int,
    grad: Any, shifts: Any, totals: Any, attended: Any, softmax: Any, grad_bias: Any,
) -> None:
    for node in range(begin, end):
        for head in range(0, grad.width, lanes(totals)):
            products = full(grad, 0)
            for c in range(0, channels, lanes(grad)):
                products += grad[node, head, c] * attended[node, head, c]
                grad_bias[chunk, head, c] += grad[node, head, c]
            softmax[node, SHIFT, head] = shifts[node, head]
            softmax[node, INVERSE_TOTAL, head] = 1 / totals[node, head]
            softmax[node, GRAD_DOT_OUT, head] = head_sums(products, totals)


def gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    channels: int, slope: float, dropout: Any, misses_cache: int, by_source: bool,
    h: Any, t: Any, vector: Any, grad: Any, softmax: Any, grad_own: Any, grad_vector: Any,
) -> None:
    """The gradient of h over the edges by source, or those of t and the vector by target."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        for head in range(0, h.width, lanes(softmax)):
            for c in range(0, channels, lanes(h)):
                grad_own[row, head, c] = full(h, 0)
            for e in range(spans[row * SPAN + FIRST], spans[row * SPAN + LAST]):
                j = node if by_source else neighbours[e]
                i = neighbours[e] if by_source else node
                products = with_grad = full(h, 0)
                for c in range(0, channels, lanes(h)):
                    if misses_cache:
                        prefetch(t if by_source else h, (neighbours[e + LOOKAHEAD], head, c))
                        if by_source:
                            prefetch(grad, (neighbours[e + LOOKAHEAD], head, c))
                            prefetch(softmax, (neighbours[e + LOOKAHEAD], SHIFT, head))
                            prefetch(softmax, (neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, head))
                    pair = h[j, head, c] + t[i, head, c]
                    products += vector[0, head, c] * leaky_relu(pair, slope)
                    with_grad += grad[i, head, c] * h[j, head, c]
                alpha = exp(head_sums(products, softmax) - softmax[i, SHIFT, head])
                kept = alpha = alpha * softmax[i, INVERSE_TOTAL, head]
                if dropout is not None:
                    kept = drop(alpha, dropout, id_base + edge_ids[e], head)
                grad_score = kept * head_sums(with_grad, softmax)
                grad_score -= alpha * softmax[i, GRAD_DOT_OUT, head]
                for c in range(0, channels, lanes(h)):
                    pair = h[j, head, c] + t[i, head, c]
                    sloped = grad_score * if_positive(pair, 1, slope)
                    grad_pair = sloped * vector[0, head, c]
                    if by_source:
                        grad_own[row, head, c] += grad_pair + kept * grad[i, head, c]
                    else:
                        grad_own[row, head, c] += grad_pair
                        grad_vector[chunk, head, c] += sloped * pair
