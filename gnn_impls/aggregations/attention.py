"""What all kinds of attention share: scores, a softmax over each target's edges, and a sum."""

from dataclasses import dataclass
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations.base import Aggregation
from gnn_impls.aggregations.pairs import Pairs


@dataclass(frozen=True, kw_only=True)
class SoftmaxSum(Aggregation):
    """`out[i] = bias + sum over e = j -> i of softmax(scores)[e] * h[j]`, in each head."""

    node_operands: ClassVar[tuple[str, ...]] = ("x", "targets")
    row_axes = 2

    def pair_scores(self, pairs: Pairs, h: Tensor) -> Tensor:
        """The score of each pair and head, from the sources' rows `h`."""
        raise NotImplementedError

    def formula(self, pairs: Pairs, keep: Tensor | None = None) -> Tensor:
        h = self.rows()
        alpha = pairs.softmax(self.pair_scores(pairs, h))
        return self.attended(pairs, alpha if keep is None else alpha * keep, h)

    def attended(self, pairs: Pairs, alpha: Tensor, h: Tensor) -> Tensor:
        """The result, given the attention of each pair and head."""
        return self.with_bias(pairs.sum(alpha, h))


def leaky_relu_(scores: Tensor, negative_slope: float) -> Tensor:
    """In place wherever the result still tells the backward pass which side a score was on."""
    return F.leaky_relu(scores, negative_slope, inplace=negative_slope > 0)
