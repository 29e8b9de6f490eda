"""Dot-product attention, which serves TransformerConv."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor

from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.pairs import Listed, Pairs, sum_channels
from gnn_impls.graph import Graph

if TYPE_CHECKING:
    from gnn_impls.backends import Backend


@dataclass(frozen=True, kw_only=True)
class DotAttention(SoftmaxSum):
    """An edge e = j -> i scores `scale * targets[i] · (keys[j] + edge[e])` in each head.

    It sends `x[j] + edge[e]`. So `targets` are the queries and `x` the values. There is no bias.
    """

    method = "dot_attention"
    title = "dot-product attention"
    kernels = "dot_attention"
    is_optional = True
    operands = ("x", "keys", "targets", "edge")
    node_operands = ("x", "keys", "targets")
    edge_operands = ("edge",)
    numbers = ("scale", "dropout")
    scores_by_product = True
    rows_read = (2, 6)
    scores_read = (0, 3)

    keys: Tensor  # [S, H, C]
    targets: Tensor  # [T, H, C]
    scale: float
    edge: Tensor | None = None  # [E, H, C], in the order of the edges that the layout was made from
    dropout: float = 0.0  # the share of attention weights to drop; zero in evaluation

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        keys = pairs.at_sources(self.keys)
        keys = keys if self.edge is None else keys + self.edge
        return sum_channels(pairs.at_targets(self.targets) * keys) * self.scale

    def attended(self, pairs: Pairs, alpha: Tensor, h: Tensor) -> Tensor:
        out = pairs.sum(alpha, h)
        if self.edge is None:
            return out
        assert isinstance(pairs, Listed), "a matrix has no row per edge"
        return out + pairs.add_up(alpha[..., None] * self.edge)

    def with_edge_rows(self, out: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        """`out` [T, H, C], plus each edge's own row times its attention `alpha` [E, H]."""
        return out if self.edge is None else out.index_add(0, target, alpha[..., None] * self.edge)

    def row_shape(self) -> torch.Size:
        return self.targets.shape[-2:]

    def over(self, graph: Graph, backend: Backend | None) -> tuple[Graph, Self]:
        return graph if self.edge is None else graph._listed(), self
