"""GAT's backward pass, with one pass over the edges. See `fused_cpu.gat_kernels` for why."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.attention import (
    HIGHEST,
    POSITIVE_SHARE,
    SOFTMAX_SLOTS,
    TOTAL,
    after_dropout,
)
from gnn_impls.backends.fused_gpu.kernels.indexing import along, own_columns, own_pieces

# `targets[i]` is [TARGET_SLOTS, H]: all that an edge needs to know of its target, side by side.
SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, TARGET_SLOTS = map(constexpr, range(5))

# fmt: off


@triton.jit(do_not_specialize=["nodes"])
def target_gradients(
    grad: tensor, attended: tensor, positive: tensor, softmax: tensor, target_score: tensor,
    targets: tensor, grad_target_score: tensor, nodes: tensor,
    SLOPE: constexpr, HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    node, head = along(1, tl.program_id(0), BLOCK_R), along(2, tl.program_id(1), BLOCK_H)
    wanted = (node < nodes) & (head < HEADS)
    grad_dot_out = tl.zeros((1, BLOCK_R, BLOCK_H, 1), grad.dtype.element_ty)
    grad_dot_positive = grad_dot_out
    for block in range((CHANNELS + BLOCK_C - 1) // BLOCK_C):
        channel = along(3, block, BLOCK_C)
        at, present = (node * HEADS + head) * CHANNELS + channel, wanted & (channel < CHANNELS)
        own = tl.load(grad + at, present, 0.0)
        grad_dot_out += tl.sum(own * tl.load(attended + at, present, 0.0), 3, keep_dims=True)
        grad_dot_positive += tl.sum(own * tl.load(positive + at, present, 0.0), 3, keep_dims=True)

    slots = softmax + node * (SOFTMAX_SLOTS * HEADS) + head
    rising = grad_dot_positive - grad_dot_out * tl.load(slots + POSITIVE_SHARE * HEADS, wanted, 0.0)
    tl.store(grad_target_score + node * HEADS + head, rising * (1 - SLOPE), wanted)
    packed = targets + node * (TARGET_SLOTS * HEADS) + head
    tl.store(packed + SCORE * HEADS, tl.load(target_score + node * HEADS + head, wanted), wanted)
    tl.store(packed + SHIFT * HEADS, tl.load(slots + HIGHEST * HEADS, wanted), wanted)
    total = tl.load(slots + TOTAL * HEADS, wanted, 1.0)
    tl.store(packed + INVERSE_TOTAL * HEADS, 1 / total, wanted)
    tl.store(packed + GRAD_DOT_OUT * HEADS, grad_dot_out, wanted)


@triton.jit(do_not_specialize=["num_pieces"])
def source_gradients(
    grad: tensor, h: tensor, source_score: tensor, targets: tensor, seed: tensor,
    grad_h: tensor, grad_source_score: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """Recompute attention along each source's outgoing edges, and sum what flows back.

    `grad_source_score` is [rows, blocks of channels, H], and still to be summed over the blocks.
    """
    node, first, count, row, exists, longest = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    step = tl.arange(0, BLOCK_E)[:, None, None, None]
    own_score = tl.load(source_score + node * HEADS + head, exists & (head < HEADS), 0.0)
    if seed is not None:
        key = tl.load(seed)

    baseline = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, 1), own_score.dtype)
    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), own_score.dtype)
    sloped = summed
    for done in range(0, longest, BLOCK_E):
        live, position = done + step < count, first + done + step
        target = tl.load(neighbours + position, live, 0).to(tl.int64)
        packed, known = targets + target * (TARGET_SLOTS * HEADS) + head, live & (head < HEADS)
        raw = own_score + tl.load(packed + SCORE * HEADS, known, 0.0)
        shift = tl.load(packed + SHIFT * HEADS, known, 0.0)
        inverse_total = tl.load(packed + INVERSE_TOTAL * HEADS, known, 0.0)
        grad_dot_out = tl.load(packed + GRAD_DOT_OUT * HEADS, known, 0.0)
        # Loaded last, so that the compiler rearranges the scores and not the wider features.
        incoming = tl.load(grad + target * (HEADS * CHANNELS) + column, live & in_row, 0.0)

        score = tl.where(live, tl.where(raw > 0, raw, raw * SLOPE), float("-inf"))
        alpha = tl.exp(score - shift) * inverse_total
        through_kink = tl.where(raw > 0, alpha, alpha * SLOPE)
        baseline += through_kink * grad_dot_out
        if seed is not None:
            edge = tl.load(edge_ids + position, live, 0)
            alpha = after_dropout(alpha, key, node, target, edge * HEADS + head, DROPOUT)
            through_kink = tl.where(raw > 0, alpha, alpha * SLOPE)
        summed += alpha * incoming
        sloped += through_kink * incoming

    own = tl.load(h + node * (HEADS * CHANNELS) + column, exists & in_row, 0.0).to(sloped.dtype)
    baseline = tl.where(tl.program_id(2) == 0, baseline, 0.0)
    as_source = tl.sum(tl.sum(sloped * own, 3, keep_dims=True) - baseline, 0, keep_dims=True)
    slot = (row * tl.num_programs(2) + tl.program_id(2)) * HEADS + head
    tl.store(grad_source_score + slot, as_source, exists & (head < HEADS))
    at = row * (HEADS * CHANNELS) + column
    tl.store(grad_h + at, tl.sum(summed, 0, keep_dims=True), exists & in_row)


@triton.jit(do_not_specialize=["nodes"])
def through_scores(
    h: tensor, att_src: tensor, att_dst: tensor,
    grad_source_score: tensor, grad_target_score: tensor,
    grad_h: tensor, grad_att: tensor, nodes: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """The backward of `node_scores`: add to `grad_h`, and fill this program's `grad_att`."""
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    to_source = tl.load(att_src + column, in_row, 0.0)
    to_target = tl.load(att_dst + column, in_row, 0.0)
    grad_att_src = tl.zeros((1, BLOCK_R, BLOCK_H, BLOCK_C), to_source.dtype)
    grad_att_dst = grad_att_src
    program = tl.program_id(0).to(tl.int64)
    for block in range(program, tl.cdiv(nodes.to(tl.int64), BLOCK_R), tl.num_programs(0)):
        node = along(1, block, BLOCK_R)
        wanted = (node < nodes) & (head < HEADS)
        as_target = tl.load(grad_target_score + node * HEADS + head, wanted, 0.0)
        as_source = tl.zeros_like(as_target)
        for part in range(tl.num_programs(2)):
            slot = (node * tl.num_programs(2) + part) * HEADS + head
            as_source += tl.load(grad_source_score + slot, wanted, 0.0)
        at, present = node * (HEADS * CHANNELS) + column, (node < nodes) & in_row
        own = tl.load(h + at, present, 0.0).to(to_source.dtype)
        grad_att_src += as_source * own
        grad_att_dst += as_target * own
        summed = tl.load(grad_h + at, present, 0.0)
        tl.store(grad_h + at, summed + as_source * to_source + as_target * to_target, present)
    pair = grad_att + program * (2 * HEADS * CHANNELS) + column
    tl.store(pair, tl.sum(grad_att_src, 1, keep_dims=True), in_row)
    tl.store(pair + HEADS * CHANNELS, tl.sum(grad_att_dst, 1, keep_dims=True), in_row)
