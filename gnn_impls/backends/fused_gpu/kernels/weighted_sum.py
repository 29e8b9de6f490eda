"""Weighted sums over edges, which is all that GCN needs. Its features count as one head."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from gnn_impls.backends.fused_gpu.kernels.indexing import along, own_columns, own_hub, own_pieces

# fmt: off


@triton.jit(do_not_specialize=["num_pieces"])
def weighted_sum(
    x: tensor, bias: tensor, weight: tensor, out: tensor,
    pieces: tensor, num_pieces: tensor, neighbours: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """out[i] = bias + sum of weight[e] * x[j]. A hub gets its bias when it is merged."""
    node, first, count, row, exists, longest = own_pieces(pieces, num_pieces, BLOCK_R)
    _, column, in_row = own_columns(HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    step = tl.arange(0, BLOCK_E)[:, None, None, None]
    partial = tl.zeros((BLOCK_E, BLOCK_R, BLOCK_H, BLOCK_C), out.dtype.element_ty)
    for done in range(0, longest, BLOCK_E):
        live, position = done + step < count, first + done + step
        source = tl.load(neighbours + position, live, 0).to(tl.int64)
        message = tl.load(x + source * (HEADS * CHANNELS) + column, live & in_row, 0.0)
        partial += message.to(partial.dtype) * tl.load(weight + position, live, 0.0)
    total = tl.sum(partial, 0, keep_dims=True)
    if bias is not None:
        total += tl.where(row == node, tl.load(bias + column, in_row, 0.0), 0.0)
    tl.store(out + row * (HEADS * CHANNELS) + column, total, exists & in_row)


@triton.jit
def add_spare_rows(
    out: tensor, bias: tensor, hubs: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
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
    pieces: tensor, num_pieces: tensor, neighbours: tensor,
    HEADS: constexpr, CHANNELS: constexpr,
    BLOCK_E: constexpr, BLOCK_R: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> None:
    """dots[e] = grad[i] · x[j], the gradient of an edge's weight."""
    node, first, count, _, exists, longest = own_pieces(pieces, num_pieces, BLOCK_R)
    step = tl.arange(0, BLOCK_E)[:, None, None, None]
    lane = along(3, 0, BLOCK_C)
    for done in range(0, longest, BLOCK_E):
        live, position = done + step < count, first + done + step
        source = tl.load(neighbours + position, live, 0).to(tl.int64)
        products = tl.zeros((BLOCK_E, BLOCK_R, 1, BLOCK_C), dots.dtype.element_ty)
        for start in range(0, CHANNELS, BLOCK_C):
            channel = start + lane
            own = tl.load(grad + node * CHANNELS + channel, exists & (channel < CHANNELS), 0.0)
            message = tl.load(x + source * CHANNELS + channel, live & (channel < CHANNELS), 0.0)
            products += message.to(own.dtype) * own
        tl.store(dots + position, tl.sum(products, 3, keep_dims=True), live)
