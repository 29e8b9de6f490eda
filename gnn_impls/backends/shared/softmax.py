"""Attention over listed edges, in plain torch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.shared.protocol import Attention, PairAttention


def edge_scores(source: Tensor, target: Tensor, h: Tensor, attention: Attention) -> Tensor:
    """[E, H] GAT's score of each edge. `attention.edge` has the order of `source` and `target`."""
    as_source, as_target = attention.scores(h)
    scores = as_source.index_select(0, source) + as_target.index_select(0, target)
    if attention.edge is not None:
        scores = scores + attention.edge
    return F.leaky_relu(scores, attention.negative_slope)


def pair_scores(source: Tensor, target: Tensor, h: Tensor, attention: PairAttention) -> Tensor:
    """[E, H] GATv2's score of each edge."""
    pairs = h.index_select(0, source) + attention.targets.index_select(0, target)  # [E, H, C]
    return (leaky_relu_(pairs, attention.negative_slope) * attention.vector).sum(-1)


def segment_softmax(scores: Tensor, target: Tensor, num_nodes: int) -> Tensor:
    """Softmax of [E, H] scores over each target's edges, shifted by that target's maximum."""
    segment = target[:, None].expand_as(scores)
    highest = scores.new_full((num_nodes, scores.shape[1]), -torch.inf)
    highest = highest.scatter_reduce(0, segment, scores.detach(), "amax")
    weights = (scores - highest.index_select(0, target)).exp()
    totals = torch.zeros_like(highest).scatter_add(0, segment, weights)
    return weights / totals.index_select(0, target)


def leaky_relu_(scores: Tensor, negative_slope: float) -> Tensor:
    """In place wherever the result still tells the backward pass which side a score was on."""
    return F.leaky_relu(scores, negative_slope, inplace=negative_slope > 0)


def reordered(attention: Attention, order: Tensor) -> Attention:
    """`attention` for a layout that holds the listed edge `order[k]` at position k."""
    if attention.edge is None:
        return attention
    return replace(attention, edge=attention.edge.index_select(0, order))


def each_head(product: Callable[..., Tensor], matrix: Any, alpha: Tensor, h: Tensor) -> Tensor:
    """A sparse matrix has one value per entry, so each head needs a product of its own."""
    heads = zip(swap_axes(alpha), swap_axes(h), strict=True)
    return torch.stack([product(matrix, values, rows) for values, rows in heads], dim=1)


def swap_axes(tensor: Tensor) -> Tensor:
    """[A, B, ...] -> [B, A, ...], contiguous."""
    # torch transposes a tensor of just two axes on one thread.
    return tensor.unsqueeze(0).transpose(1, 2).contiguous().squeeze(0)
