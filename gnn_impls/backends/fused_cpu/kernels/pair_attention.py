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

from math import inf
from typing import Any

from gnn_impls.backends.fused_cpu.jit.compiler import inlined
from gnn_impls.backends.fused_cpu.jit.vectors import (
    channels,
    drop,
    exp,
    full,
    head_sums,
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

# The slots of `softmax[i]` in the backward.
SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(4)

# fmt: off


@inlined
def score_of(h: Any, j: int, t: Any, i: int, vector: Any, slope: float, head: int) -> Any:
    products = vector[0, head, 0] * leaky_relu(h[j, head, 0] + t[i, head, 0], slope)
    for c in range(lanes(h), channels(h), lanes(h)):
        products += vector[0, head, c] * leaky_relu(h[j, head, c] + t[i, head, c], slope)
    return head_sums(products, h)


def attend(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, weights: Any, scores: Any, inverse: Any,
    h: Any, t: Any, vector: Any, bias: Any, out: Any, shifts: Any, totals: Any, attended: Any,
) -> None:
    """`attended`, the output without its bias, may be None."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, h.width, heads(h)):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(h, neighbours[e + LOOKAHEAD], head)
                scores[e - first, head] = score_of(h, neighbours[e], t, node, vector, slope, head)

        for head in range(0, h.width, lanes(weights)):
            shift, is_settled = full(weights, 0), first == last
            while True:
                highest, total = full(weights, -inf), full(weights, 0)
                for e in range(first, last):
                    highest = maximum(scores[e - first, head], highest)
                    weight = exp(scores[e - first, head] - shift)
                    total += weight
                    if dropout is not None:
                        weight = drop(weight, dropout, id_base + edge_ids[e], head)
                    weights[e - first, head] = weight
                if is_settled or is_within(highest, SAFE_SCORE):
                    break
                shift, is_settled = highest, True
            inverse[0, head] = if_positive(total, 1 / total, total)
            shifts[row, head], totals[row, head] = shift, total

        for head in range(0, h.width, heads(h)):
            for c in range(0, channels(h), lanes(h)):
                summed = gather(weights, h, neighbours, first, last, head, c, 0)
                summed *= per_head(inverse, (0, head), h)
                out[row, head, c] = summed + bias[0, head, c]
                if attended is not None:
                    attended[row, head, c] = summed


def target_terms(
    chunk: int, begin: int, end: int,
    grad: Any, shifts: Any, totals: Any, attended: Any, softmax: Any, grad_bias: Any,
) -> None:
    for node in range(begin, end):
        for head in range(0, grad.width, heads(grad)):
            softmax[node, SHIFT, head] = shifts[node, head]
            softmax[node, INVERSE_TOTAL, head] = 1 / totals[node, head]
            softmax[node, GRAD_DOT_OUT, head] = dot(grad, node, attended, node, head)
            for c in range(0, channels(grad), lanes(grad)):
                grad_bias[chunk, head, c] += grad[node, head, c]


def gradients(
    chunk: int, begin: int, end: int, spans: Any, neighbours: Any, edge_ids: Any,
    slope: float, dropout: Any, misses_cache: int, scores: Any, dots: Any, summed_grad: Any,
    by_source: bool, own: Any, other: Any, vector: Any, grad: Any, softmax: Any,
    grad_own: Any, grad_vector: Any,
) -> None:
    """`own` is h and `other` is t over the edges by source, and the reverse by target."""
    for row in range(begin, end):
        node, id_base = spans[row * SPAN + NODE], spans[row * SPAN + ID_BASE]
        first, last = spans[row * SPAN + FIRST], spans[row * SPAN + LAST]
        for head in range(0, own.width, heads(own)):
            for e in range(first, last):
                if misses_cache:
                    prefetch_heads(other, neighbours[e + LOOKAHEAD], head)
                    if by_source:
                        prefetch_heads(grad, neighbours[e + LOOKAHEAD], head)
                neighbour = neighbours[e]
                scores[e - first, head] = score_of(own, node, other, neighbour, vector, slope, head)
                if by_source:
                    dots[e - first, head] = dot(own, node, grad, neighbour, head)
                else:
                    dots[e - first, head] = dot(other, neighbour, grad, node, head)

        kept_alphas, grad_scores = scores, dots  # each takes the other's place
        for head in range(0, own.width, lanes(scores)):
            total = full(scores, 0)
            for e in range(first, last):
                i = node
                if by_source:
                    i = neighbours[e]
                    prefetch(softmax, (neighbours[e + LOOKAHEAD], SHIFT, head))
                    prefetch(softmax, (neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, head))
                alpha = exp(scores[e - first, head] - softmax[i, SHIFT, head])
                kept = alpha = alpha * softmax[i, INVERSE_TOTAL, head]
                if dropout is not None:
                    kept = drop(alpha, dropout, id_base + edge_ids[e], head)
                grad_score = kept * dots[e - first, head] - alpha * softmax[i, GRAD_DOT_OUT, head]
                kept_alphas[e - first, head], grad_scores[e - first, head] = kept, grad_score
                total += grad_score
            summed_grad[0, head] = total * slope

        for head in range(0, own.width, heads(own)):
            for c in range(0, channels(own), lanes(own)):
                on_positive = full(own, 0)
                for e in range(first, last):
                    pair = own[node, head, c] + other[neighbours[e], head, c]
                    spread = per_head(grad_scores, (e - first, head), own)
                    on_positive += if_positive(pair, spread, 0)
                sloped = per_head(summed_grad, (0, head), own) + on_positive * (1 - slope)
                grad_vector[chunk, head, c] += sloped * own[node, head, c]
                grad_own[row, head, c] = sloped * vector[0, head, c]
                if by_source:
                    summed = gather(kept_alphas, grad, neighbours, first, last, head, c, 0)
                    grad_own[row, head, c] += summed
