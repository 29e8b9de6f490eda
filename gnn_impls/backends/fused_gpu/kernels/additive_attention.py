"""GAT's attention. The CPU's kernels of the same name set out the mathematics."""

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
from gnn_impls.backends.fused_gpu.kernels.indexing import along, own_columns, own_hub, own_pieces

# `targets[i]` is [TARGET_SLOTS, H]: all that an edge needs to know of its target, side by side.
SCORE, SHIFT, INVERSE_TOTAL, GRAD_DOT_OUT, TARGET_SLOTS = map(constexpr, range(5))

# fmt: off


@triton.jit(do_not_specialize=["nodes"])
def node_scores(
    h: tensor, att_src: tensor, att_dst: tensor, source_score: tensor, target_score: tensor,
    nodes: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    node, head = along(1, tl.program_id(0), BLOCK_R), along(2, tl.program_id(1), BLOCK_H)
    as_source = tl.zeros((1, BLOCK_R, BLOCK_H, BLOCK_C), att_src.dtype.element_ty)
    as_target = as_source
    for block in range((CHANNELS + BLOCK_C - 1) // BLOCK_C):
        channel = along(3, block, BLOCK_C)
        column, in_row = head * CHANNELS + channel, (head < HEADS) & (channel < CHANNELS)
        own = tl.load(h + node * (HEADS * CHANNELS) + column, (node < nodes) & in_row, 0.0)
        as_source += own.to(as_source.dtype) * tl.load(att_src + column, in_row, 0.0)
        as_target += own.to(as_source.dtype) * tl.load(att_dst + column, in_row, 0.0)
    at, wanted = node * HEADS + head, (node < nodes) & (head < HEADS)
    tl.store(source_score + at, tl.sum(as_source, 3, keep_dims=True), wanted)
    tl.store(target_score + at, tl.sum(as_target, 3, keep_dims=True), wanted)


@triton.jit(do_not_specialize=["num_pieces"])
def attend(
    h: tensor, source_score: tensor, target_score: tensor, seed: tensor,
    bias: tensor, out: tensor, attended: tensor, positive: tensor, softmax: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    SLOPE: constexpr, DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """One pass with an online softmax. `attended` and `positive` are None unless training."""
    node, first, count, row, exists, longest = own_pieces(pieces, num_pieces, BLOCK_R)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    step = tl.arange(0, BLOCK_E)[:, None, None, None]
    own_score = tl.load(target_score + node * HEADS + head, exists & (head < HEADS), 0.0)
    if seed is not None:
        key = tl.load(seed)

    highest = tl.full(own_score.shape, float("-inf"), own_score.dtype)
    total = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, 1), own_score.dtype)
    positive_total = total
    summed = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), own_score.dtype)
    positive_summed = summed
    for done in range(0, longest, BLOCK_E):
        live, position = done + step < count, first + done + step
        source = tl.load(neighbours + position, live, 0).to(tl.int64)
        raw = own_score + tl.load(source_score + source * HEADS + head, live & (head < HEADS), 0.0)
        # Loaded last, so that the compiler rearranges the scores and not the wider features.
        message = tl.load(h + source * (HEADS * CHANNELS) + column, live & in_row, 0.0)
        score = tl.where(live, tl.where(raw > 0, raw, raw * SLOPE), float("-inf"))

        raised = tl.maximum(highest, tl.max(score, 0, keep_dims=True))
        shift = tl.where(raised == float("-inf"), 0.0, raised)  # a row with no edge
        fade, weight = tl.exp(highest - shift), tl.exp(score - shift)
        highest = raised
        total = total * fade + weight
        if positive is not None:
            positive_total = positive_total * fade + tl.where(raw > 0, weight, 0.0)
        if seed is not None:
            edge = tl.load(edge_ids + position, live, 0)
            weight = after_dropout(weight, key, source, node, edge * HEADS + head, DROPOUT)
        message = message.to(summed.dtype)
        summed = summed * fade + weight * message
        if positive is not None:
            positive_summed = positive_summed * fade + tl.where(raw > 0, weight, 0.0) * message

    _finish(
        row, node, exists, head, column, in_row, highest,
        tl.sum(total, 0, keep_dims=True), tl.sum(positive_total, 0, keep_dims=True),
        tl.sum(summed, 0, keep_dims=True), tl.sum(positive_summed, 0, keep_dims=True),
        bias, out, attended, positive, softmax, HEADS, CHANNELS,
    )


@triton.jit
def merge_hubs(
    out: tensor, bias: tensor, attended: tensor, positive: tensor, softmax: tensor, hubs: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """Average the spare rows of a hub, each by its share of the whole softmax."""
    node, first, end = own_hub(hubs)
    head, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    step = along(1, 0, BLOCK_R * BLOCK_E)

    highest = tl.full((1, 1, BLOCK_H, 1), float("-inf"), out.dtype.element_ty)
    total = tl.zeros_like(highest)
    positive_total = total
    summed = tl.zeros((1, 1, BLOCK_H, BLOCK_C), highest.dtype)
    positive_summed = summed
    for start in range(first, end, BLOCK_R * BLOCK_E):
        row = start + step
        slots, live = softmax + row * (SOFTMAX_SLOTS * HEADS) + head, (row < end) & (head < HEADS)
        score = tl.where(row < end, tl.load(slots + HIGHEST * HEADS, live, 0.0), float("-inf"))
        raised = tl.maximum(highest, tl.max(score, 1, keep_dims=True))
        fade = tl.exp(highest - raised)
        weight = tl.exp(score - raised) * tl.load(slots + TOTAL * HEADS, live, 0.0)
        highest = raised
        total = total * fade + tl.sum(weight, 1, keep_dims=True)
        at, present = row * (HEADS * CHANNELS) + column, (row < end) & in_row
        summed = summed * fade + tl.sum(weight * tl.load(out + at, present, 0.0), 1, keep_dims=True)
        if positive is not None:
            share = weight * tl.load(slots + POSITIVE_SHARE * HEADS, live, 0.0)
            positive_total = positive_total * fade + tl.sum(share, 1, keep_dims=True)
            part = weight * tl.load(positive + at, present, 0.0)
            positive_summed = positive_summed * fade + tl.sum(part, 1, keep_dims=True)

    _finish(
        node, node, head < HEADS, head, column, in_row, highest, total, positive_total,
        summed, positive_summed, bias, out, attended, positive, softmax, HEADS, CHANNELS,
    )


@triton.jit
def _finish(
    row: tensor, node: tensor, exists: tensor, head: tensor, column: tensor, in_row: tensor,
    highest: tensor, total: tensor, positive_total: tensor, summed: tensor, positive_summed: tensor,
    bias: tensor, out: tensor, attended: tensor, positive: tensor, softmax: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
) -> None:
    """Divide the sums by the softmax's total, and store them. A spare row gets no bias."""
    total = tl.where(total == 0, 1.0, total)
    result = summed / total
    at = row * (HEADS * CHANNELS) + column
    slots = softmax + row * (SOFTMAX_SLOTS * HEADS) + head
    keeps_softmax = exists & (head < HEADS) & (along(3, tl.program_id(2), 1) == 0)
    if positive is not None:
        tl.store(attended + at, result, exists & in_row)
        tl.store(positive + at, positive_summed / total, exists & in_row)
        tl.store(slots + POSITIVE_SHARE * HEADS, positive_total / total, keeps_softmax)
    else:
        keeps_softmax = keeps_softmax & (row != node)
    tl.store(slots + HIGHEST * HEADS, highest, keeps_softmax)
    tl.store(slots + TOTAL * HEADS, total, keeps_softmax)
    if bias is not None:
        result += tl.where(row == node, tl.load(bias + column, in_row, 0.0), 0.0)
    tl.store(out + at, result, exists & in_row)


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
