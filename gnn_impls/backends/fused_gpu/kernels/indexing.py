"""Where a program stands in the schedule and in the features."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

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
def own_columns(
    HEADS: constexpr, CHANNELS: constexpr, BLOCK_H: constexpr, BLOCK_C: constexpr
) -> tuple:
    """This program's heads, its offsets in a row of features, and which of those exist."""
    head, channel = along(2, tl.program_id(1), BLOCK_H), along(3, tl.program_id(2), BLOCK_C)
    return head, head * CHANNELS + channel, (head < HEADS) & (channel < CHANNELS)


@triton.jit
def own_pieces(pieces: tensor, num_pieces: tensor, BLOCK_R: constexpr) -> tuple:
    """The fields of this program's pieces, which of them exist, and the length of the longest."""
    piece = along(1, tl.program_id(0), BLOCK_R)
    exists = piece < num_pieces
    node = tl.load(pieces + piece * 4, exists, 0)
    first = tl.load(pieces + piece * 4 + 1, exists, 0)
    count = tl.load(pieces + piece * 4 + 2, exists, 0).to(tl.int32)
    row = tl.load(pieces + piece * 4 + 3, exists, 0)
    longest = tl.load(pieces + tl.program_id(0).to(tl.int64) * BLOCK_R * 4 + 2).to(tl.int32)
    return node, first, count, row, exists, longest


@triton.jit
def own_hub(hubs: tensor) -> tuple:
    """This program's hub, its first spare row, and the row after its last."""
    hub = hubs + tl.program_id(0).to(tl.int64) * 3
    first = tl.load(hub + 1)
    return tl.load(hub + along(1, 0, 1)), first, first + tl.load(hub + 2)
