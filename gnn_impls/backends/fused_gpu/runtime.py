"""Choose a kernel's tile and launch it. Triton is imported only when it is needed."""

import functools
import importlib
import math
import os
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

EDGES_PER_STEP = 4  # independent gathers that each thread has in flight
MAX_COLUMNS = 128  # wider features are shared out between programs
# The interpreter pays per operation and not per element, so it gets fewer and larger tiles.
INTERPRETER_SCALE = 16


class Tile(NamedTuple):
    """The features' shape, then a program's share of [edges, rows, heads, channels]."""

    heads: int
    channels: int
    block_edges: int
    block_rows: int
    block_heads: int
    block_channels: int
    warps: int

    @property
    def head_blocks(self) -> int:
        return -(-self.heads // self.block_heads)

    @property
    def channel_blocks(self) -> int:
        return -(-self.channels // self.block_channels)

    def row_blocks(self, rows: int) -> int:
        return -(-rows // self.block_rows)

    def grid(self, rows: int) -> tuple[int, int, int]:
        return self.row_blocks(rows), self.head_blocks, self.channel_blocks


def has_triton() -> bool:
    return find_spec("triton") is not None


def interpreted() -> bool:
    """Whether Triton runs kernels in Python instead of compiling them."""
    if "TRITON_INTERPRET" not in os.environ or not has_triton():
        return False
    from triton import knobs

    return knobs.runtime.interpret


def tile_for(features: Tensor, heads: int, channels: int, warps: int = 4) -> Tile:
    """The tile for rows of `features`, each read as [heads, channels]."""
    scale = INTERPRETER_SCALE if features.is_cpu else 1
    per_thread = math.gcd(channels, 2 if features.dtype == torch.float64 else 4)
    return _tile(heads, channels, per_thread, warps, scale)


@functools.cache
def _tile(heads: int, channels: int, per_thread: int, warps: int, scale: int) -> Tile:
    block_channels = min(1 << (channels - 1).bit_length(), MAX_COLUMNS)
    block_heads = min(1 << (heads - 1).bit_length(), MAX_COLUMNS // block_channels)
    # Rows are added until each thread has one load per edge, of up to 16 aligned bytes.
    threads = 32 * warps
    rows = max(threads * per_thread // (block_heads * block_channels), 1)
    edges, rows = EDGES_PER_STEP * scale, min(rows * scale, threads)
    return Tile(heads, channels, edges, rows, block_heads, block_channels, warps)


def contiguous(inputs: Any) -> Any:
    """A named tuple of tensors, as the kernels address them."""
    return inputs._make(tensor if tensor is None else tensor.contiguous() for tensor in inputs)


def launch(name: str, grid: tuple[int, ...], tile: Tile, *arguments: Any) -> None:
    """Run the kernel `module.function` on the device of its first argument."""
    if all(grid):
        with torch.cuda.device_of(arguments[0]):  # Triton launches on the current device
            _kernel(name)[grid](*arguments, *tile[:-1], num_warps=tile.warps, enable_fp_fusion=True)


@functools.cache
def _kernel(name: str) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"{__package__}.kernels.{module}"), function)
