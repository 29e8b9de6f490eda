"""Dropout as a hash of a seed and a place, so that the backward can repeat it."""

from typing import Any

from gnn_impls.backends.fused_cpu.jit.functions import full, lane_numbers, minimum
from gnn_impls.backends.fused_cpu.jit.rows import Slice, tiles
from gnn_impls.backends.fused_cpu.jit.values import Value, where

ROW = 256  # a flat tensor is hashed in rows of so many values
STEP = 0x1E3779B9  # between the columns of a row
MULTIPLIERS = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0x21F0AAAD, 0x735A2D97


def drop(vector: Value, dropout: Any, row: Any, columns: Any) -> Value:
    """The `vector` at `[row, columns]` after `dropout`: None or (seed, threshold, rescale).

    Each lane becomes zero with chance `threshold` / 2^31, and is rescaled otherwise.
    """
    if dropout is None:
        return vector
    seed, threshold, rescale = dropout
    state = (seed + row) * MULTIPLIERS[0]
    state = (state ^ state >> 32) * MULTIPLIERS[1]
    noise = lane_numbers(vector) * STEP + ((state >> 32) + columns.start * STEP)
    noise = (noise ^ noise >> 16) * MULTIPLIERS[2]
    noise = (noise ^ noise >> 15 ^ state) * MULTIPLIERS[3]
    return vector * where(noise >> 1 > threshold - 1, full(vector, rescale), 0)


def drop_values(
    chunk: int, begin: int, end: int, dropout: Any, count: int, x: Any, out: Any
) -> None:
    for row in range(begin, end):
        left = count - row * ROW
        for size, first, last in ((32, 0, left & -32), (1, left & -32, left)):
            for column in range(first, minimum(last, ROW), size):
                places = Slice(row * ROW + column, size)
                out[places] = drop(x[places], dropout, row, Slice(column, size))


def drop_rows(chunk: int, begin: int, end: int, dropout: Any, x: Any, out: Any) -> None:
    for row in range(begin, end):
        for tile in tiles(out):
            out[row, tile] = drop(x[row, tile], dropout, row, tile)
