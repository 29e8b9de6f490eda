"""GATv2's attention. In each head, with L for LeakyReLU and g for the output's gradient:

    z[e] = h[j] + targets[i]      alpha = softmax(vector · L(z))      out[i] = Σ alpha[e] h[j]
    grad_score[e] = alpha[e] (g[i] · h[j] - g[i] · out[i])
    grad_z[e] = grad_score[e] vector L'(z[e])

`grad_z` flows to both ends of an edge, so the backward walks the edges by target and by source.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.dropout import after_dropout
from gnn_impls.backends.fused_gpu.kernels.indexing import (
    columns,
    gather,
    next_edges,
    own_columns,
    own_pieces,
)
from gnn_impls.backends.fused_gpu.kernels.softmax import (
    HIGHEST,
    SOFTMAX_SLOTS,
    TOTAL,
    finish,
    leaky_relu,
    take_scores,
)

# fmt: off


@triton.jit(do_not_specialize=["num_pieces"])
def attend_pairs(
    h: tensor, targets: tensor, vector: tensor, seed: tensor,
    bias: tensor, out: tensor, attended: tensor, softmax: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """One pass with an online softmax. The row that gives an edge's score is its message too."""
    node, row, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    block, direction = tl.program_id(2), tl.load(vector + column, in_row, 0.0)
    own = gather(targets, node, exists, block, HEADS, PITCH, BLOCK_H, BLOCK_C)

    highest = tl.full((1, BLOCK_R, BLOCK_H, 1), float("-inf"), direction.dtype)
    total = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, 1), direction.dtype)
    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), direction.dtype)
    for done in range(0, longest, BLOCK_E):
        live, _, source, edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        message = gather(h, source, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        terms = direction * leaky_relu(message + own, SLOPE)
        score, _unused = _over_the_head(
            terms, terms, h, source, live, targets, node, exists, vector, None,
            SLOPE, HEADS, CHANNELS, PITCH, BLOCK_H, BLOCK_C,
        )
        highest, fade, weight = take_scores(highest, score, live)
        total = total * fade + weight
        summed = summed * fade + after_dropout(weight, seed, edge * HEADS + head, DROPOUT) * message

    finish(
        row, node, exists, head, column, in_row, highest,
        tl.sum(total, 0, keep_dims=True), None, tl.sum(summed, 0, keep_dims=True), None,
        bias, out, attended, None, softmax, HEADS, CHANNELS,
    )


@triton.jit(do_not_specialize=["num_pieces"])
def pair_gradients(
    h: tensor, targets: tensor, vector: tensor, seed: tensor,
    grad: tensor, grad_dot_out: tensor, softmax: tensor, grad_rows: tensor, grad_vector: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """Recompute attention along each node's edges, and sum what flows back into `grad_rows`.

    By target, that is the gradient of `targets`, and each program fills a row of `grad_vector`.
    By source, it is the gradient of `h`, and `grad_vector` is None.
    """
    node, row, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    block, direction = tl.program_id(2), tl.load(vector + column, in_row, 0.0)
    if grad_vector is not None:
        target, has_target = node, exists
        has_edges = span[1] > 0
        target_row = gather(targets, node, has_edges, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        incoming = gather(grad, node, exists, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
    else:
        source, has_source = node, exists
        message = gather(h, node, exists, block, HEADS, PITCH, BLOCK_H, BLOCK_C)

    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), direction.dtype)
    for_vector = summed
    for done in range(0, longest, BLOCK_E):
        live, _, other, edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        if grad_vector is not None:
            source, has_source = other, live
        else:
            target, has_target = other, live
        slots = softmax + target * (SOFTMAX_SLOTS * HEADS) + head
        known = has_target & (head < HEADS)
        shift = tl.load(slots + HIGHEST * HEADS, known, 0.0)
        inverse_total = 1 / tl.load(slots + TOTAL * HEADS, known, 1.0)
        baseline = tl.load(grad_dot_out + target * HEADS + head, known, 0.0)
        if grad_vector is not None:
            message = gather(h, other, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        else:
            target_row = gather(targets, other, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
            incoming = gather(grad, other, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)

        z = message + target_row
        score, grad_alpha = _over_the_head(
            direction * leaky_relu(z, SLOPE), incoming * message,
            h, source, has_source, targets, target, has_target, vector, grad,
            SLOPE, HEADS, CHANNELS, PITCH, BLOCK_H, BLOCK_C,
        )
        alpha = tl.exp(tl.where(live, score - shift, float("-inf"))) * inverse_total
        passed_on = after_dropout(alpha, seed, edge * HEADS + head, DROPOUT)
        # An alpha of zero would not stop a NaN from the node's own rows.
        grad_score = tl.where(live, passed_on * grad_alpha - alpha * baseline, 0.0)
        summed += grad_score * tl.where(z > 0, direction, direction * SLOPE)
        if grad_vector is not None:
            for_vector += grad_score * leaky_relu(z, SLOPE)
        else:
            summed += passed_on * incoming

    at = row * (HEADS * CHANNELS) + column
    tl.store(grad_rows + at, tl.sum(summed, 0, keep_dims=True), exists & in_row)
    if grad_vector is not None:
        own_part = tl.sum(tl.sum(for_vector, 0, keep_dims=True), 1, keep_dims=True)
        program = tl.program_id(0).to(tl.int64)
        tl.store(grad_vector + program * (HEADS * CHANNELS) + column, own_part, in_row)


@triton.jit
def _over_the_head(
    score_terms: tensor, grad_terms: tensor,
    h: tensor, source: tensor, has_source: tensor,
    targets: tensor, target: tensor, has_target: tensor, vector: tensor, grad: tensor,
    SLOPE: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> tuple:
    """The score, and with `grad` also g[i] · h[j], from their terms in this program's channels.

    A head that is wider than a block is shared between programs, and each reads all of it.
    """
    BLOCKS: constexpr = (CHANNELS + BLOCK_C - 1) // BLOCK_C
    for ahead in range(1, BLOCKS):
        block = (tl.program_id(2) + ahead) % BLOCKS
        column, in_row = columns(block, HEADS, CHANNELS, BLOCK_H, BLOCK_C)
        message = gather(h, source, has_source, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        z = message + gather(targets, target, has_target, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        score_terms += tl.load(vector + column, in_row, 0.0) * leaky_relu(z, SLOPE)
        if grad is not None:
            incoming = gather(grad, target, has_target, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
            grad_terms += incoming * message
    return tl.sum(score_terms, 3, keep_dims=True), tl.sum(grad_terms, 3, keep_dims=True)
