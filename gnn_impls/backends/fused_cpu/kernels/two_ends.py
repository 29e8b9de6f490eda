"""The softmax of the attentions whose score needs the rows of both ends, and its backward.

Each step serves one row of the schedule, whose scores are in a thread's scratch rows.
"""

# A kernel's lambdas are used at once, in the iteration that makes them.
# ruff: noqa: B023

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import exp
from gnn_impls.backends.fused_cpu.jit.lowering import inlined
from gnn_impls.backends.fused_cpu.jit.rows import tiles
from gnn_impls.backends.fused_cpu.kernels import LOOKAHEAD
from gnn_impls.backends.fused_cpu.kernels.attention import (
    dot,
    head_groups,
    head_tiles,
    inverse_of,
    softmax,
)
from gnn_impls.backends.fused_cpu.kernels.dropout import drop
from gnn_impls.backends.fused_cpu.kernels.schedule import span_of

# The slots of `terms[i]` in the backward.
SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, SLOTS = range(4)

# fmt: off


@inlined
def weigh(
    scores: Any, weights: Any, inverse: Any, shifts: Any, totals: Any,
    row: int, spans: Any, edge_ids: Any, dropout: Any,
) -> None:
    """Stores the weights after dropout. Times `inverse[0]`, they are the attention."""
    _, first, last, id_base = span_of(spans, row)
    for heads in head_groups(weights):
        shift, total = softmax(
            scores, weights, first, last, heads,
            lambda weight, e: drop(weight, dropout, edge_ids and id_base + edge_ids[e], heads),
        )
        inverse[0, heads] = inverse_of(total)
        shifts[row, heads], totals[row, heads] = shift, total


def target_terms(
    chunk: int, begin: int, end: int,
    grad: Any, shifts: Any, totals: Any, attended: Any, terms: Any, grad_bias: Any,
) -> None:
    """`grad_bias` may be None."""
    for node in range(begin, end):
        for heads in head_tiles(grad):
            terms[node, SHIFT, heads] = shifts[node, heads]
            terms[node, INVERSE_TOTAL, heads] = 1 / totals[node, heads]
            terms[node, GRAD_DOT_OUT, heads] = dot(grad, node, attended, node, heads)
            for c in tiles(grad) if grad_bias else ():
                grad_bias[chunk, heads, c] += grad[node, heads, c]


@inlined
def score_gradients(
    scores: Any, dots: Any, summed: Any, terms: Any,
    row: int, spans: Any, neighbours: Any, edge_ids: Any, dropout: Any, by_source: bool,
) -> None:
    """`scores` become the attention after dropout, and `dots` the gradients of the scores.

    `dots` are those of the output's gradient and the row that was sent. `summed[0]`, unless it is
    None, gets the sum of those gradients.
    """
    node, first, last, id_base = span_of(spans, row)
    for heads in head_groups(scores):
        total = scores.full(0, heads)
        for e in range(first, last):
            i = neighbours[e] if by_source else node
            if by_source:
                terms.prefetch(neighbours[e + LOOKAHEAD], SHIFT, heads)
                terms.prefetch(neighbours[e + LOOKAHEAD], GRAD_DOT_OUT, heads)
            alpha = exp(scores[e - first, heads] - terms[i, SHIFT, heads])
            alpha *= terms[i, INVERSE_TOTAL, heads]
            kept = drop(alpha, dropout, edge_ids and id_base + edge_ids[e], heads)
            grad_score = kept * dots[e - first, heads] - alpha * terms[i, GRAD_DOT_OUT, heads]
            scores[e - first, heads], dots[e - first, heads] = kept, grad_score
            total += grad_score
        if summed:
            summed[0, heads] = total
