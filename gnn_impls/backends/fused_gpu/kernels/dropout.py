"""Dropout of attention weights. A draw depends on the seed, the edge and the head alone."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.indexing import along

# fmt: off


@triton.jit
def is_kept(seed: tensor, edge_head: tensor, DROPOUT: constexpr) -> tensor:
    # SplitMix64: three multiplications, where Philox has ten rounds.
    bits = tl.load(seed).to(tl.uint64) + edge_head.to(tl.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return (bits >> 40).to(tl.int32).to(tl.float32) >= DROPOUT * 2**24


@triton.jit
def after_dropout(weight: tensor, seed: tensor, edge_head: tensor, DROPOUT: constexpr) -> tensor:
    """`weight`, dropped or rescaled, or as it is without a seed."""
    if seed is not None:
        if DROPOUT < 1:
            weight = weight * (1 / (1 - DROPOUT))
        weight = tl.where(is_kept(seed, edge_head, DROPOUT), weight, 0.0)
    return weight


@triton.jit(do_not_specialize=["edges"])
def list_kept(
    kept: tensor, seed: tensor, edges: tensor,
    DROPOUT: constexpr, HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    edge, head = along(1, tl.program_id(0), BLOCK_R), along(2, tl.program_id(1), BLOCK_H)
    at = edge * HEADS + head
    tl.store(kept + at, is_kept(seed, at, DROPOUT), (edge < edges) & (head < HEADS))
