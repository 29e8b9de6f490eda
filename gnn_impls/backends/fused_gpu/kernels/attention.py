"""What GAT's forward and backward kernels must agree on."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

# `softmax[row]` is [SOFTMAX_SLOTS, H]. The share is the attention that went to positive scores.
HIGHEST, TOTAL, POSITIVE_SHARE, SOFTMAX_SLOTS = map(constexpr, range(4))

# fmt: off


@triton.jit
def after_dropout(
    weight: tensor, seed: tensor, source: tensor, target: tensor, edge_head: tensor,
    DROPOUT: constexpr,
) -> tensor:
    """`weight`, dropped or rescaled. The draw depends on the edge and head, not on the schedule."""
    pair = ((target << 32) + source).to(tl.uint64) * 0xD1342543DE82EF95
    bits = seed.to(tl.uint64) + pair + edge_head.to(tl.uint64) * 0x9E3779B97F4A7C15
    # The multipliers and shifts of SplitMix64: two multiplications, where Philox has ten rounds.
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    if DROPOUT < 1:
        weight = weight * (1 / (1 - DROPOUT))
    draw = (bits >> 40).to(tl.int32).to(tl.float32)
    return tl.where(draw >= DROPOUT * 2**24, weight, 0.0)
