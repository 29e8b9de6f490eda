"""Attention over listed edges, for the back ends in plain torch."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention
from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.pairs import Listed

A = TypeVar("A", Attention, DotAttention)


def edge_scores(source: Tensor, target: Tensor, h: Tensor, attention: SoftmaxSum) -> Tensor:
    """[E, H] the score of each edge. Edge operands have the order of `source` and `target`."""
    return attention.pair_scores(Listed(source, target, num_targets=0), h)


def reordered(attention: A, order: Tensor) -> A:
    """`attention` for a layout that holds the listed edge `order[k]` at position k."""
    if attention.edge is None:
        return attention
    return attention.changed(edge=attention.edge.index_select(0, order))


def each_head(product: Callable[..., Tensor], matrix: Any, alpha: Tensor, h: Tensor) -> Tensor:
    """A sparse matrix has one value per entry, so each head needs a product of its own."""
    heads = zip(swap_axes(alpha), swap_axes(h), strict=True)
    return torch.stack([product(matrix, values, rows) for values, rows in heads], dim=1)


def swap_axes(tensor: Tensor) -> Tensor:
    """[A, B, ...] -> [B, A, ...], contiguous."""
    # torch transposes a tensor of just two axes on one thread.
    return tensor.unsqueeze(0).transpose(1, 2).contiguous().squeeze(0)
