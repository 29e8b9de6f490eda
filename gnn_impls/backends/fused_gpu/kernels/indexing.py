"""Where a program stands in the schedule and in the features."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

# The columns of `Schedule.pieces`.
NODE, FIRST, COUNT, ROW, FIRST_ID, PIECE_FIELDS = map(constexpr, range(6))

# fmt: off


@triton.jit
def along(AXIS: constexpr, block: tensor, SIZE: constexpr) -> tensor:
    """The indices of the `block`th run of SIZE, laid along one of the four axes."""
    index = tl.cast(block, tl.int64) * SIZE + tl.arange(0, SIZE)
    if AXIS == 0:
        index = index[:, None, None, None]
    elif AXIS == 1:
        index = index[None, :, None, None]
    elif AXIS == 2:
        index = index[None, None, :, None]
    else:
        index = index[None, None, None, :]
    return index


@triton.jit
def columns(
    block: tensor, HEADS: constexpr, CHANNELS: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr
) -> tuple:
    """The offsets in a row of one block of this program's heads' channels, and which exist."""
    head, channel = along(2, tl.program_id(1), BLOCK_H), along(3, block, BLOCK_C)
    return head * CHANNELS + channel, (head < HEADS) & (channel < CHANNELS)


@triton.jit
def own_columns(
    HEADS: constexpr, CHANNELS: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr
) -> tuple:
    """This program's heads, its offsets in a row of features, and which of those exist."""
    column, in_row = columns(tl.program_id(2), HEADS, CHANNELS, BLOCK_H, BLOCK_C)
    return along(2, tl.program_id(1), BLOCK_H), column, in_row


@triton.jit
def gather(
    rows: tensor, node: tensor, wanted: tensor, block: tensor,
    HEADS: constexpr, PITCH: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr,
) -> tensor:
    """One block of channels of the `wanted` nodes' rows, in float32 at least. The rest is zero."""
    column, in_row = columns(block, HEADS, PITCH, BLOCK_H, BLOCK_C)
    values = tl.load(rows + node * (HEADS * PITCH) + column, wanted & in_row, 0.0)
    if values.dtype != tl.float64:
        values = values.to(tl.float32)
    return values


@triton.jit
def own_pieces(pieces: tensor, num_pieces: tensor, BLOCK_R: constexpr) -> tuple:
    """Of this program's pieces: the node, the result's row, which exist, and the longest's length.

    The last value is for `next_edges`.
    """
    piece = along(1, tl.program_id(0), BLOCK_R)
    fields, exists = pieces + piece * PIECE_FIELDS, piece < num_pieces
    longest = tl.load(pieces + tl.program_id(0).to(tl.int64) * (BLOCK_R * PIECE_FIELDS) + COUNT)
    first, first_id = tl.load(fields + FIRST, exists, 0), tl.load(fields + FIRST_ID, exists, 0)
    span = first, tl.load(fields + COUNT, exists, 0).to(tl.int32), first_id
    node, row = tl.load(fields + NODE, exists, 0), tl.load(fields + ROW, exists, 0)
    return node, row, exists, longest.to(tl.int32), span


@triton.jit
def next_edges(
    span: tl.tuple, done: tensor, neighbours: tensor, edge_ids: tensor, BLOCK_E: constexpr
) -> tuple:
    """Of the edges after the first `done`: which exist, their positions, other ends and ids."""
    first, count, first_id = span
    step = done + tl.arange(0, BLOCK_E)[:, None, None, None]
    live, position = step < count, first + step
    other = tl.load(neighbours + position, live, 0).to(tl.int64)
    # The compiler drops this load from the kernels that have no use for it.
    return live, position, other, first_id + tl.load(edge_ids + position, live, 0)


@triton.jit
def own_hub(hubs: tensor) -> tuple:
    """This program's hub, its first spare row, and the row after its last."""
    hub = hubs + tl.program_id(0).to(tl.int64) * 3
    first = tl.load(hub + 1)
    return tl.load(hub + along(1, 0, 1)), first, first + tl.load(hub + 2)
