"""Dense matrices with a row per target, for each of the B graphs of a batch.

In the shapes, T and S count the targets and the sources of one graph.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from gnn_impls.aggregations import DotAttention
from gnn_impls.backends.protocol import BackendUnavailable
from gnn_impls.graph import Edges, WeightedEdges

# Scores are made for a band of targets at a time: one that stays in a CPU's cache, or fills a GPU.
CPU_BAND_NUMBERS = 2**20
GPU_BAND_NUMBERS = 2**28
NARROWEST_BAND = 8


class Blocks(NamedTuple):
    """A block-diagonal matrix."""

    matrices: Tensor  # [B, T, S]

    def __matmul__(self, x: Tensor) -> Tensor:
        return (self.matrices @ x.unflatten(0, self.matrices.shape[::2])).flatten(0, 1)


class EqualRows(NamedTuple):
    """The matrix of a complete graph."""

    row: Tensor  # [1, S]

    def __matmul__(self, x: Tensor) -> Tensor:
        return (self.row @ x).expand_as(x).contiguous()


Coefficients = Tensor | Blocks | EqualRows


def to_matrix(edges: Edges, values: Tensor) -> Tensor:
    """Values [E] -> [B, T, S]. Repeated edges add up."""
    shape = _shape(edges)
    if edges.count > 2 * math.prod(shape) and values.is_cpu:  # long sums of repeats would drift
        return _scatter(edges.index, shape, values.double()).to(values.dtype)
    return _scatter(edges.index, shape, values)


def to_coefficients(weighted: WeightedEdges) -> Coefficients:
    edges = weighted.edges
    if edges.complete:
        row = torch.ones(1, edges.num_nodes, dtype=weighted.dtype, device=edges.device)
        return EqualRows(row * weighted.complete_coefficient())
    matrices = to_matrix(edges, weighted.coefficients())
    return matrices.squeeze(0) if edges.blocks == 1 else Blocks(matrices)


class Mask(NamedTuple):
    """Restricts a softmax over all sources to a target's incoming edges."""

    # [B, T, S], added to the scores: -inf without an edge, and log k for an edge listed k times.
    log_count: Tensor
    # [B, T]. A row of only -inf would give NaN, so it is left open and its result zeroed.
    has_edge: Tensor
    # Puts a value per listed edge in its place: [..., E] -> [..., B, T, S].
    place: Callable[[Tensor], Tensor]
    is_complete: bool = False  # so that nothing needs masking

    def by_head(self, rows: Tensor) -> Tensor:
        """[B * N, H, ...] -> [B, H, N, ...], for the sources or the targets."""
        graphs = len(self.has_edge)
        return rows.unflatten(0, (graphs, len(rows) // graphs)).transpose(1, 2).contiguous()

    def queries_keys_values(self, attention: DotAttention) -> tuple[Tensor, Tensor, Tensor]:
        return (
            self.by_head(attention.targets),
            self.by_head(attention.keys),
            self.by_head(attention.x),
        )

    def by_node(self, out: Tensor) -> Tensor:
        """[B, H, T, C] -> [B * T, H, C], with zeros for a target without edges."""
        return (out.transpose(1, 2) * self.has_edge[..., None, None]).flatten(0, 1)

    def by_pair(self, edge: Tensor) -> Tensor:
        """A score or a row per edge and head, [E, H, ...] -> [B, H, T, S, ...]."""
        if (self.log_count > 0).any():
            raise BackendUnavailable(
                "a dense back end has one score for each pair of nodes, so it cannot take repeated "
                "edges that have features: use a sparse one, such as 'csr'"
            )
        return self.place(edge.movedim(0, -1)).movedim((-3, -2, -1), (0, 2, 3))


def to_mask(edges: Edges, dtype: torch.dtype) -> Mask:
    if edges.complete:
        zero, shape = torch.zeros((), dtype=dtype, device=edges.device), _shape(edges)
        place = partial(torch.unflatten, dim=-1, sizes=shape)  # its edges are listed row by row
        return Mask(zero.expand(shape), (zero + 1).expand(shape[:2]), place, is_complete=True)
    count = to_matrix(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
    has_edge = count.sum(-1) > 0
    log_count = count.log_().masked_fill_(~has_edge[..., None], 0)
    return Mask(log_count, has_edge.to(dtype), partial(_scatter, edges.index, count.shape))


def in_bands(
    attend: Callable[..., Tensor], mask: Mask, h: Tensor, targets: Tensor, *others: Tensor
) -> Tensor:
    """Call `attend(log_count, targets, *others)` on one band of targets after another.

    All of these are [B, H, T, ...], and `h` is [B, H, S, C]. The result is [B * T, H, C].
    """
    whole = mask.log_count.unsqueeze(1), targets, *others
    numbers = targets.numel() * h.shape[2]  # what all bands together make
    limit = CPU_BAND_NUMBERS if h.is_cpu else GPU_BAND_NUMBERS
    if numbers <= limit:
        return mask.by_node(attend(*whole))
    band = max(NARROWEST_BAND, limit * targets.shape[2] // numbers)
    # One output for all bands: small ones kept between them would fragment the heap.
    out = h.new_empty(*targets.shape[:3], h.shape[3])
    for k, parts in enumerate(zip(*(each.split(band, dim=2) for each in whole), strict=True)):
        out[:, :, k * band : (k + 1) * band] = attend(*parts)
    return mask.by_node(out)


def head_by_head(
    attend: Callable[..., Tensor],
    mask: Mask,
    h: Tensor,
    targets: Tensor | None,
    vectors: Tensor,
    edge: Tensor | None = None,
) -> Tensor:
    """Call `attend` on each head's part of the other arguments. The result is [B * T, H, C]."""
    sources = mask.by_head(h).unbind(1)
    parts = [sources, sources if targets is None else mask.by_head(targets).unbind(1), vectors]
    if edge is not None:
        parts.append(mask.by_pair(edge).unbind(1))
    return mask.by_node(torch.stack([attend(*head) for head in zip(*parts, strict=True)], dim=1))


def _shape(edges: Edges) -> tuple[int, int, int]:
    return edges.blocks, edges.num_targets // edges.blocks, edges.num_sources // edges.blocks


def _scatter(edge_index: Tensor, shape: tuple[int, ...], values: Tensor) -> Tensor:
    """[..., E] -> [..., B, T, S]."""
    (source, target), (graphs, targets, sources) = edge_index, shape
    flat = values.new_zeros(*values.shape[:-1], graphs * targets * sources)
    return flat.index_add_(-1, target * sources + source % sources, values).unflatten(-1, shape)
