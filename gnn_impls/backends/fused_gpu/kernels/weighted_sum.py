"""Weighted sums over edges. Their features count as one head."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.indexing import (
    along,
    gather,
    next_edges,
    own_columns,
    own_hub,
    own_pieces,
)

# fmt: off


@triton.jit(do_not_specialize=["num_pieces"])
def weighted_sum(
    x: tensor, bias: tensor, weight: tensor, out: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """out[i] = bias + sum of weight[e] * x[j]. A hub gets its bias when it is merged."""
    node, row, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    _, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    partial = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), out.dtype.element_ty)
    for done in range(0, longest, BLOCK_E):
        live, position, source, _edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        scale = tl.load(weight + position, live, 0.0)
        partial += scale * gather(x, source, live, tl.program_id(2), HEADS, PITCH, BLOCK_H, BLOCK_C)
    total = tl.sum(partial, 0, keep_dims=True)
    if bias is not None:
        total += tl.where(row == node, tl.load(bias + column, in_row, 0.0), 0.0)
    tl.store(out + row * (HEADS * CHANNELS) + column, total, exists & in_row)


@triton.jit
def add_spare_rows(
    out: tensor, bias: tensor, hubs: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """out[hub] = bias + the sum of its spare rows."""
    node, first, end = own_hub(hubs)
    _, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    step = along(1, 0, BLOCK_R) * BLOCK_E + along(0, 0, BLOCK_E)
    partial = tl.zeros((1, BLOCK_R, BLOCK_H, BLOCK_C), out.dtype.element_ty)
    for start in range(first, end, BLOCK_E * BLOCK_R):
        row = start + step
        part = tl.load(out + row * (HEADS * CHANNELS) + column, (row < end) & in_row, 0.0)
        partial += tl.sum(part, 0, keep_dims=True)
    total = tl.sum(partial, 1, keep_dims=True)
    if bias is not None:
        total += tl.load(bias + column, in_row, 0.0)
    tl.store(out + node * (HEADS * CHANNELS) + column, total, in_row)


@triton.jit(do_not_specialize=["num_pieces"])
def edge_dots(
    x: tensor, grad: tensor, dots: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor, edge_ids: tensor,
    HEADS: constexpr, CHANNELS: constexpr, PITCH: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """dots[e] = grad[i] · x[j], the gradient of an edge's weight."""
    node, _, exists, longest, span = own_pieces(pieces, num_pieces, BLOCK_R)
    for done in range(0, longest, BLOCK_E):
        live, _position, source, edge = next_edges(span, done, neighbours, edge_ids, BLOCK_E)
        products = tl.zeros((BLOCK_E, BLOCK_R, 1, BLOCK_C), dots.dtype.element_ty)
        for block in range((CHANNELS + BLOCK_C - 1) // BLOCK_C):
            own = gather(grad, node, exists, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
            products += own * gather(x, source, live, block, HEADS, PITCH, BLOCK_H, BLOCK_C)
        tl.store(dots + edge, tl.sum(products, 3, keep_dims=True), live)
