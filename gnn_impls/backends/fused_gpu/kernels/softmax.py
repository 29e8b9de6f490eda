"""The online softmax that both kinds of attention use.

`attended` is given only in training, and `positive` only in additive attention's training.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.indexing import along, own_columns, own_hub

# `softmax[row]` is [SOFTMAX_SLOTS, H]. The share is the attention that went to positive scores.
HIGHEST, TOTAL, POSITIVE_SHARE, SOFTMAX_SLOTS = map(constexpr, range(4))

# fmt: off


@triton.jit
def leaky_relu(value: tensor, SLOPE: constexpr) -> tensor:
    return tl.where(value > 0, value, value * SLOPE)


@triton.jit
def take_scores(highest: tensor, score: tensor, live: tensor, AXIS: constexpr = 0) -> tuple:
    """The highest score so far, the factor by which earlier sums fade, and the new weights."""
    score = tl.where(live, score, float("-inf"))
    raised = tl.maximum(highest, tl.max(score, AXIS, keep_dims=True))
    shift = tl.where(raised == float("-inf"), 0.0, raised)  # no edge yet, or only masked ones
    return raised, tl.exp(highest - shift), tl.exp(score - shift)


@triton.jit
def merge_hubs(
    out: tensor, attended: tensor, positive: tensor, softmax: tensor, bias: tensor, hubs: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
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
        score = tl.load(slots + HIGHEST * HEADS, live, 0.0)
        highest, fade, weight = take_scores(highest, score, row < end, 1)
        weight *= tl.load(slots + TOTAL * HEADS, live, 0.0)
        total = total * fade + tl.sum(weight, 1, keep_dims=True)
        at, present = row * (HEADS * CHANNELS) + column, (row < end) & in_row
        summed = summed * fade + tl.sum(weight * tl.load(out + at, present, 0.0), 1, keep_dims=True)
        if positive is not None:
            share = weight * tl.load(slots + POSITIVE_SHARE * HEADS, live, 0.0)
            positive_total = positive_total * fade + tl.sum(share, 1, keep_dims=True)
            part = weight * tl.load(positive + at, present, 0.0)
            positive_summed = positive_summed * fade + tl.sum(part, 1, keep_dims=True)

    finish(
        node, node, head < HEADS, head, column, in_row, highest, total, positive_total,
        summed, positive_summed, bias, out, attended, positive, softmax, HEADS, CHANNELS,
    )


@triton.jit
def finish(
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
    if attended is not None:
        tl.store(attended + at, result, exists & in_row)
    else:
        keeps_softmax = keeps_softmax & (row != node)
    if positive is not None:
        tl.store(positive + at, positive_summed / total, exists & in_row)
        tl.store(slots + POSITIVE_SHARE * HEADS, positive_total / total, keeps_softmax)
    tl.store(slots + HIGHEST * HEADS, highest, keeps_softmax)
    tl.store(slots + TOTAL * HEADS, total, keeps_softmax)
    if bias is not None:
        result += tl.where(row == node, tl.load(bias + column, in_row, 0.0), 0.0)
    tl.store(out + at, result, exists & in_row)
