"""N x N matrices for the two dense back ends."""

from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges


def to_matrix(edges: Edges, values: Tensor) -> Tensor:
    """[B, n, n] with a row per target. Repeated edges add up."""
    size = edges.num_nodes // edges.blocks
    entry = edges.target * size + edges.source % size
    matrix = values.new_zeros(edges.num_nodes * size).index_add_(0, entry, values)
    return matrix.view(edges.blocks, size, size)


def by_block(features: Tensor, blocks: int, size: int) -> Tensor:
    """[copies * B * n, ...] -> [copies, B, n, ...]."""
    return features.unflatten(0, (len(features) // max(blocks * size, 1), blocks, size))


class Mask(NamedTuple):
    """Restricts a softmax over all sources to a target's incoming edges."""

    # [B, n, n], added to the scores: -inf without an edge, and log k for an edge listed k times.
    log_count: Tensor
    # [B, n]. A row of only -inf would give NaN, so it is left open and its result zeroed.
    has_edge: Tensor


def to_mask(edges: Edges, dtype: torch.dtype) -> Mask:
    if edges.complete:
        zero = torch.zeros((), dtype=dtype, device=edges.device)
        size = edges.num_nodes
        return Mask(zero.expand(1, size, size), (zero + 1).expand(1, size))
    count = to_matrix(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
    has_edge = count.sum(-1) > 0
    return Mask(count.log_().masked_fill_(~has_edge[..., None], 0), has_edge.to(dtype))
