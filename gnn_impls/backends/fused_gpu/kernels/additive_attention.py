"""GAT's attention. The CPU's kernels of the same name set out the mathematics.

`att_dst` is None where the targets' scores come ready, and `edge_score` where edges have none.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.dropout import after_dropout
from gnn_impls.backends.fused_gpu.kernels.indexing import (
    along,
    columns,
    gather,
    next_edges,
    own_columns,
    own_pieces,
)
from gnn_impls.backends.fused_gpu.kernels.softmax import (
    HIGHEST,
    POSITIVE_SHARE,
    SOFTMAX_SLOTS,
    TOTAL,
    finish,
    leaky_relu,
    take_scores,
)

# `targets[i]` is [TARGET_SLOTS, H]: all that an edge needs to know of its target, side by side.
SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, TARGET_SLOTS = map(constexpr, range(5))

# fmt: off


@triton.jit(do_not_specialize=["nodes"])
def node_scores(
    h: tensor, att_src: tensor, att_dst: tensor, source_score: tensor, target_score: tensor,
    nodes: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    node, head = along(1, tl.program_id(0), BLOCK_R), along(2, tl.program_id(1), BLOCK_H)
    as_source = tl.zeros((1, BLOCK_R, BLOCK_H, BLOCK_C), att_src.dtype.element_ty)
    as_target = as_source
    for block in range((CHANNELS + BLOCK_C - 1) // BLOCK_C):
        column, in_row = columns(block, HEADS, CHANNELS, BLOCK_H, BLOCK_C)
        own = gather(h, node, node < nodes, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        as_source += own * tl.load(att_src + column, in_row, 0.0)
        if att_dst is not None:
            as_target += own * tl.load(att_dst + column, in_row, 0.0)
    at, wanted = node * HEADS + head, (node < nodes) & (head < HEADS)
    tl.store(source_score + at, tl.sum(as_source, 3, keep_dims=True), wanted)
    if att_dst is not None:
        tl.store(target_score + at, tl.sum(as_target, 3, keep_dims=True), wanted)


@triton.jit(do_not_specialize=["num_pieces"])
def attend(
    h: tensor, source_score: tensor, target_score: tensor, edge_score: tensor, seed: tensor,
    bias: tensor, out: tensor, attended: tensor, positive: tensor, softmax: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """One pass with an online softmax. `attended` and `positive` are None unless training."""
    node, row, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    own_score = tl.load(target_score + node * HEADS + head, exists & (head < HEADS), 0.0)

    highest = tl.full(own_score.shape, float("-inf"), own_score.dtype)
    total = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, 1), own_score.dtype)
    positive_total = total
    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), own_score.dtype)
    positive_summed = summed
    for done in range(0, longest, BLOCK_E):
        live, _, source, edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        known = live & (head < HEADS)
        raw = own_score + tl.load(source_score + source * HEADS + head, known, 0.0)
        if edge_score is not None:
            raw += tl.load(edge_score + edge * HEADS + head, known, 0.0).to(raw.dtype)
        message = gather(h, source, live, tl.program_id(2), HEADS, PITCH, BLOCK_H, BLOCK_C)

        highest, fade, weight = take_scores(highest, leaky_relu(raw, SLOPE), live)
        total = total * fade + weight
        if positive is not None:
            positive_total = positive_total * fade + tl.where(raw > 0, weight, 0.0)
        weight = after_dropout(weight, seed, edge * HEADS + head, DROPOUT)
        summed = summed * fade + weight * message
        if positive is not None:
            positive_summed = positive_summed * fade + tl.where(raw > 0, weight, 0.0) * message

    finish(
        row, node, exists, head, column, in_row, highest,
        tl.sum(total, 0, keep_dims=True), tl.sum(positive_total, 0, keep_dims=True),
        tl.sum(summed, 0, keep_dims=True), tl.sum(positive_summed, 0, keep_dims=True),
        bias, out, attended, positive, softmax, HEADS, CHANNELS,
    )


@triton.jit(do_not_specialize=["nodes"])
def target_gradients(
    grad: tensor, attended: tensor, positive: tensor, softmax: tensor, target_score: tensor,
    targets: tensor, grad_target_score: tensor, nodes: tensor,
    SLOPE: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    node, head = along(1, tl.program_id(0), BLOCK_R), along(2, tl.program_id(1), BLOCK_H)
    wanted = (node < nodes) & (head < HEADS)
    grad_dot_out = tl.zeros((1, BLOCK_R, BLOCK_H, 1), grad.dtype.element_ty)
    grad_dot_positive = grad_dot_out
    for block in range((CHANNELS + BLOCK_C - 1) // BLOCK_C):
        own = gather(grad, node, node < nodes, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        out = gather(attended, node, node < nodes, block, HEADS, CHANNELS, BLOCK_H, BLOCK_C)
        part = gather(positive, node, node < nodes, block, HEADS, CHANNELS, BLOCK_H, BLOCK_C)
        grad_dot_out += tl.sum(own * out, 3, keep_dims=True)
        grad_dot_positive += tl.sum(own * part, 3, keep_dims=True)

    slots = softmax + node * (SOFTMAX_SLOTS * HEADS) + head
    share = tl.load(slots + POSITIVE_SHARE * HEADS, wanted, 0.0)
    highest = tl.load(slots + HIGHEST * HEADS, wanted)
    # Without an edge nothing flows back, even from a gradient that is not finite.
    over_positive = grad_dot_positive - grad_dot_out * share
    over_positive = tl.where(highest == float("-inf"), 0.0, over_positive)
    tl.store(grad_target_score + node * HEADS + head, over_positive * (1 - SLOPE), wanted)
    packed = targets + node * (TARGET_SLOTS * HEADS) + head
    tl.store(packed + SCORE * HEADS, tl.load(target_score + node * HEADS + head, wanted), wanted)
    tl.store(packed + SHIFT * HEADS, highest, wanted)
    total = tl.load(slots + TOTAL * HEADS, wanted, 1.0)
    tl.store(packed + INVERSE_TOTAL * HEADS, 1 / total, wanted)
    tl.store(packed + GRAD_DOT_OUT * HEADS, grad_dot_out, wanted)


@triton.jit(do_not_specialize=["num_pieces"])
def source_gradients(
    grad: tensor, h: tensor, source_score: tensor, targets: tensor, edge_score: tensor,
    seed: tensor, grad_h: tensor, grad_source_score: tensor, grad_edge_score: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """Recompute attention along each source's outgoing edges, and sum what flows back.

    The scores' gradients are [rows or edges, blocks of channels, H], still to be summed by block.
    """
    node, row, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    own_score = tl.load(source_score + node * HEADS + head, exists & (head < HEADS), 0.0)
    block, blocks = tl.program_id(2), tl.num_programs(2)
    has_edges = span[1] > 0  # or its row, which may not be finite, has no part in any gradient
    own = gather(h, node, has_edges, block, HEADS, CHANNELS, BLOCK_H, BLOCK_C)

    baseline = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, 1), own_score.dtype)
    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), own_score.dtype)
    sloped = summed
    for done in range(0, longest, BLOCK_E):
        live, _, target, edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        packed, known = targets + target * (TARGET_SLOTS * HEADS) + head, live & (head < HEADS)
        raw = own_score + tl.load(packed + SCORE * HEADS, known, 0.0)
        if edge_score is not None:
            raw += tl.load(edge_score + edge * HEADS + head, known, 0.0).to(raw.dtype)
        shift = tl.load(packed + SHIFT * HEADS, known, 0.0)
        inverse_total = tl.load(packed + INVERSE_TOTAL * HEADS, known, 0.0)
        grad_dot_out = tl.load(packed + GRAD_DOT_OUT * HEADS, known, 0.0)
        incoming = gather(grad, target, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)

        alpha = tl.exp(tl.where(live, leaky_relu(raw, SLOPE) - shift, float("-inf")))
        alpha *= inverse_total
        expected = tl.where(raw > 0, alpha, alpha * SLOPE) * grad_dot_out
        expected = tl.where(block == 0, expected, 0.0)  # the blocks' parts will be added up
        alpha = after_dropout(alpha, seed, edge * HEADS + head, DROPOUT)
        through_kink = tl.where(raw > 0, alpha, alpha * SLOPE)
        baseline += expected
        summed += alpha * incoming
        sloped += through_kink * incoming
        if grad_edge_score is not None:
            of_edge = through_kink * tl.sum(incoming * own, 3, keep_dims=True) - expected
            tl.store(grad_edge_score + (edge * blocks + block) * HEADS + head, of_edge, known)

    as_source = tl.sum(tl.sum(sloped * own, 3, keep_dims=True) - baseline, 0, keep_dims=True)
    slot = (row * blocks + block) * HEADS + head
    tl.store(grad_source_score + slot, as_source, exists & (head < HEADS))
    at = row * (HEADS * CHANNELS) + column
    tl.store(grad_h + at, tl.sum(summed, 0, keep_dims=True), exists & in_row)


@triton.jit(do_not_specialize=["nodes"])
def through_scores(
    h: tensor, att_src: tensor, att_dst: tensor,
    grad_source_score: tensor, grad_target_score: tensor,
    grad_h: tensor, grad_att: tensor, nodes: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """The backward of `node_scores`: add to `grad_h`, and fill this program's `grad_att`."""
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    to_source = tl.load(att_src + column, in_row, 0.0)
    grad_att_src = tl.zeros((1, BLOCK_R, BLOCK_H, BLOCK_C), to_source.dtype)
    grad_att_dst = grad_att_src
    program = tl.program_id(0).to(tl.int64)
    for block in range(program, tl.cdiv(nodes.to(tl.int64), BLOCK_R), tl.num_programs(0)):
        node = along(1, block, BLOCK_R)
        wanted = (node < nodes) & (head < HEADS)
        as_source = tl.zeros((1, BLOCK_R, BLOCK_H, 1), to_source.dtype)
        for part in range(tl.num_programs(2)):
            slot = (node * tl.num_programs(2) + part) * HEADS + head
            as_source += tl.load(grad_source_score + slot, wanted, 0.0)
        at, present = node * (HEADS * CHANNELS) + column, (node < nodes) & in_row
        own = tl.load(h + at, present, 0.0).to(to_source.dtype)
        grad_att_src += as_source * own
        summed = tl.load(grad_h + at, present, 0.0) + as_source * to_source
        if att_dst is not None:
            as_target = tl.load(grad_target_score + node * HEADS + head, wanted, 0.0)
            grad_att_dst += as_target * own
            summed += as_target * tl.load(att_dst + column, in_row, 0.0)
        tl.store(grad_h + at, summed, present)
    pair = grad_att + program * (2 * HEADS * CHANNELS) + column
    tl.store(pair, tl.sum(grad_att_src, 1, keep_dims=True), in_row)
    tl.store(pair + HEADS * CHANNELS, tl.sum(grad_att_dst, 1, keep_dims=True), in_row)
