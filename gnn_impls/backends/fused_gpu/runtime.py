"""Choose a kernel's tile and launch it. Triton is imported only when it is needed."""

import functools
import importlib
import math
import os
import shutil
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

EDGES_PER_STEP = 4  # independent gathers that each thread has in flight
MAX_COLUMNS = 128  # wider features are shared out between programs
# Scores and features are spread over threads differently. Within one warp they meet by shuffles;
# with several, every step over the edges would wait at barriers.
ATTENTION_WARPS = 1
# The interpreter pays per operation and not per element, so it gets fewer and larger tiles.
INTERPRETER_SCALE = 16
# For the kernels where the assembler would pick a lower limit, and spill to keep to it.
ALL_REGISTERS = 255


class Tile(NamedTuple):
    """The features' shape, then a program's share of [edges, rows, heads, channels]."""

    heads: int
    channels: int
    pitch: int  # a head's channels once they are `padded`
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


def why_nothing_launches() -> str | None:
    """Triton builds its launchers from C on the spot, which many cluster nodes cannot do."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return f"Triton needs a C compiler and finds no {' or '.join(compilers)}: name one in CC"
    return _why_no_driver()


@functools.cache
def _why_no_driver() -> str | None:
    try:
        importlib.import_module("triton").runtime.driver.active  # noqa: B018
    except Exception as error:  # whatever the compiler or the loader met
        return f"Triton cannot build its driver, which needs Python.h and libcuda.so: {error}"
    return None


def padded(rows: Tensor) -> Tensor:
    """`rows` with zeros after each head's channels, so that four can be loaded at a time."""
    missing = _pitch(rows.shape[-1]) - rows.shape[-1]
    return (F.pad(rows, (0, missing)) if missing else rows).contiguous()


def _pitch(channels: int) -> int:
    return channels if channels <= 2 else -(-channels // 4) * 4


def tile_for(features: Tensor, heads: int, channels: int, *, warps: int = 4) -> Tile:
    """The tile for rows of `features`, each read as [heads, channels]."""
    scale = INTERPRETER_SCALE if features.is_cpu else 1
    return _tile(heads, channels, features.dtype == torch.float64, warps, scale)


@functools.cache
def _tile(heads: int, channels: int, is_double: bool, warps: int, scale: int) -> Tile:
    pitch = _pitch(channels)
    block_channels = min(1 << (channels - 1).bit_length(), MAX_COLUMNS)
    block_heads = min(1 << (heads - 1).bit_length(), MAX_COLUMNS // block_channels)
    # Rows are added until each thread has one load per edge, of up to 16 aligned bytes.
    threads, per_thread = 32 * warps, math.gcd(pitch, 2 if is_double else 4)
    rows = max(threads * per_thread // (block_heads * block_channels), 1)
    edges = EDGES_PER_STEP // 2 if is_double else EDGES_PER_STEP  # or the registers run out
    shares = edges * scale, min(rows * scale, threads), block_heads, block_channels
    return Tile(heads, channels, pitch, *shares, warps)


def contiguous(inputs: Any) -> Any:
    """An aggregation, with its tensors as the kernels address them."""
    tensors = inputs.tensors()
    return inputs.holding(t if t is None else t.resolve_neg().contiguous() for t in tensors)


def launch(name: str, grid: tuple[int, ...], tile: Tile, *arguments: Any, **options: Any) -> None:
    """Run the kernel `module.function` on the device of its first argument."""
    if all(grid):
        options |= {"num_warps": tile.warps, "enable_fp_fusion": True}
        with torch.cuda.device_of(arguments[0]):  # Triton launches on the current device
            _kernel(name)[grid](*arguments, *tile[:-1], **options)


@functools.cache
def _kernel(name: str) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"{__package__}.kernels.{module}"), function)
