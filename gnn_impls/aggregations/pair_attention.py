"""Pair attention, which serves GATv2."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gnn_impls.aggregations.attention import SoftmaxSum, leaky_relu_
from gnn_impls.aggregations.pairs import Pairs, sum_channels

if TYPE_CHECKING:
    from gnn_impls.backends import Backend


@dataclass(frozen=True)
class PairAttention(SoftmaxSum):
    """An edge j -> i scores `vector · LeakyReLU(h[j] + targets[i])` in each head."""

    method = "pair"
    title = "pair attention"
    kernels = "pair_attention"
    is_optional = True
    operands = ("x", "bias", "targets", "vector")
    numbers = ("negative_slope", "dropout")
    scores_rows = True
    rows_read = (1, 4)
    scores_read = (0, 3)

    targets: Tensor  # [T, H, C]
    vector: Tensor  # [H, C]
    negative_slope: float
    dropout: float = 0.0  # the share of attention weights to drop; zero in evaluation

    def score(self, source_rows: Tensor, target_rows: Tensor) -> Tensor:
        """Two of [..., H, C], which broadcast, -> [..., H]."""
        return self._score_of_sum(source_rows + target_rows)

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        # Not through `score`, whose arguments would keep two more rows per edge alive.
        return self._score_of_sum(pairs.at_sources(h) + pairs.at_targets(self.targets))

    def run(self, backend: Backend, layout: Any) -> Tensor:
        return backend.pair_with_bias(layout, self.x, self, self.bias)

    def row_shape(self) -> torch.Size:
        return self.vector.shape

    def _score_of_sum(self, rows: Tensor) -> Tensor:
        return sum_channels(leaky_relu_(rows, self.negative_slope) * self.vector)
