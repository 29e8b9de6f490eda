"""Dense matrices with a row per target, for each of the B graphs of a batch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges

# Scores are made for a band of targets at a time: one that stays in a CPU's cache, or fills a GPU.
CPU_BAND_NUMBERS = 2**20
GPU_BAND_NUMBERS = 2**28


def to_matrix(edges: Edges, values: Tensor) -> Tensor:
    """[B, N, N]. Repeated edges add up."""
    size = edges.num_nodes // edges.blocks
    entry = edges.target * size + edges.source % size
    matrix = values.new_zeros(edges.num_nodes * size).index_add_(0, entry, values)
    return matrix.view(edges.blocks, size, size)


def multiply(matrices: Tensor, x: Tensor) -> Tensor:
    """Each graph's matrix times its rows of `x`. A matrix of one row stands for equal rows."""
    if matrices.shape[1] == len(x):
        return matrices[0] @ x
    batch = x.unflatten(0, matrices.shape[::2])
    return (matrices @ batch).expand_as(batch).contiguous().view_as(x)


class Mask(NamedTuple):
    """Restricts a softmax over all sources to a target's incoming edges."""

    # [B, N, N], added to the scores: -inf without an edge, and log k for an edge listed k times.
    log_count: Tensor
    # [B, N]. A row of only -inf would give NaN, so it is left open and its result zeroed.
    has_edge: Tensor

    def by_head(self, rows: Tensor) -> Tensor:
        """[B * N, H, ...] -> [B, H, N, ...]."""
        return rows.unflatten(0, self.has_edge.shape).transpose(1, 2).contiguous()

    def by_node(self, out: Tensor) -> Tensor:
        """[B, H, N, C] -> [B * N, H, C], with zeros for a target without edges."""
        return (out.transpose(1, 2) * self.has_edge[..., None, None]).flatten(0, 1)


def to_mask(edges: Edges, dtype: torch.dtype) -> Mask:
    if edges.complete:
        zero, size = torch.zeros((), dtype=dtype, device=edges.device), edges.num_nodes
        return Mask(zero.expand(1, size, size), (zero + 1).expand(1, size))
    count = to_matrix(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
    has_edge = count.sum(-1) > 0
    return Mask(count.log_().masked_fill_(~has_edge[..., None], 0), has_edge.to(dtype))


def in_bands(attend: Callable[..., Tensor], mask: Mask, h: Tensor, targets: Tensor) -> Tensor:
    """Call `attend` on one band of `targets`, [B, H, N], after another."""
    band = max(8, (CPU_BAND_NUMBERS if h.is_cpu else GPU_BAND_NUMBERS) // (targets.numel() or 1))
    out = torch.empty_like(h)  # small outputs kept between the bands would fragment the heap
    for first in range(0, max(h.shape[2], 1), band):
        rows = slice(first, first + band)
        out[:, :, rows] = attend(mask.log_count[:, None, rows], targets[:, :, rows])
    return mask.by_node(out)
