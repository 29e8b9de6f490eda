"""What both kinds of attention share: tiles of heads, dropout, and the merging of split hubs."""

import functools
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.fused_cpu.jit.processor import CPU
from gnn_impls.backends.fused_cpu.jit.runtime import Work, launch, scratch, tiles
from gnn_impls.backends.fused_cpu.jit.vectors import drop, full
from gnn_impls.backends.fused_cpu.schedule import Schedule
from gnn_impls.backends.shared.fused import Settings


class Tile(NamedTuple):
    heads: int  # divides the number of heads
    lanes: int  # the channels of those heads, or an equal part of one head's
    group: int  # the heads whose softmax is taken at once, which also divides their number
    padding: int  # the channels that a head lacks for equal parts


def tile_of(h: Tensor, heads: int, channels: int) -> Tile:
    return _tile(heads, channels, CPU.tile_bytes // max(h.itemsize, 4))


@functools.cache
def _tile(heads: int, channels: int, most: int) -> Tile:
    def divisor(limit: int) -> int:
        return max(count for count in range(1, limit + 1) if heads % count == 0)

    group = divisor(most // 8)
    if channels <= most:
        together = divisor(min(most // channels, 16))
        return Tile(together, together * channels, group, 0)
    parts = -(-channels // most)
    lanes = -(-channels // (8 * parts)) * 8
    return Tile(1, lanes, group, parts * lanes - channels)


def pad(tensor: Any, channels: int) -> Any:
    """Give each head more channels, all zero, or take them off again if `channels` is negative."""
    return None if tensor is None else F.pad(tensor, (0, channels))


def edge_arguments(
    schedule: Schedule, work: Work, settings: Settings, gathered: Tensor, like: Tensor, group: int
) -> tuple[Any, ...]:
    """How the arguments of every kernel over edges begin. The last three are scratch rows."""
    heads = gathered.shape[1]
    return (
        *(schedule.spans, schedule.neighbours, schedule.edge_ids),
        *(
            float(settings.negative_slope),
            _dropout(settings),
            int(gathered.nbytes > CPU.cache_bytes),
        ),
        *scratch(like, work, heads, group, schedule.longest, schedule.longest, 1),
    )


def merge_hubs(schedule: Schedule, shifts: Tensor, totals: Tensor, *averages: Any) -> None:
    """Fold the further rows of each hub into its first, by their shares of the whole softmax."""
    hubs, hub_of = schedule.hubs.unique(return_inverse=True)
    rows = torch.cat([hubs, torch.arange(schedule.nodes, schedule.rows, device="cpu")])
    hub_of = torch.cat([torch.arange(len(hubs), device="cpu"), hub_of])

    def add_up(values: Tensor) -> Tensor:
        return values.new_zeros(len(hubs), *values.shape[1:]).index_add_(0, hub_of, values)

    own = shifts[rows]
    shift = shifts[hubs].scatter_reduce_(0, hub_of[:, None].expand_as(own), own, "amax")
    mass = totals[rows] * (own - shift[hub_of]).exp()
    shifts[hubs], totals[hubs] = shift, add_up(mass)
    share = mass / totals[hubs][hub_of]
    for average in averages:
        if average is not None:
            average[hubs] = add_up(
                average[rows] * (share if average.dim() == 2 else share[..., None])
            )


def kept(count: int, heads: int, settings: Settings) -> Tensor:
    """[count, heads] bool: the attention weights that dropout keeps."""
    weights = torch.empty(count, heads, dtype=torch.float32, device="cpu")
    launch(Work(count), (_drop_ones, _dropout(settings), tiles(weights, 1)))
    return weights != 0


def _drop_ones(chunk: int, begin: int, end: int, dropout: Any, weights: Any) -> None:
    for edge in range(begin, end):
        for head in range(weights.width):
            weights[edge, head] = drop(full(weights, 1), dropout, edge, head)


def _dropout(settings: Settings) -> tuple[int, int, float] | None:
    if settings.seed is None:
        return None
    share = settings.dropout
    return int(settings.seed), int(share * 2**31), 1 / (1 - share) if share < 1 else 0.0
