"""Edge weights and GCN's normalisation of them."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gnn_impls.compat.torch import is_transformed
from gnn_impls.graph.checks import BadWeights
from gnn_impls.graph.edges import Edges

Normalize = bool | Literal["row", "col"]


class NegativeDegree(BadWeights):
    def __init__(self, node: int, degree: float) -> None:
        super().__init__(node, degree)
        self.node, self.degree = node, degree

    def __str__(self) -> str:
        return (
            f"node {self.node} has a negative weighted degree ({self.degree:.4g}), so GCN cannot "
            "normalise by it: leave out the edge weights, or pass normalize=False"
        )


@dataclass(frozen=True)
class WeightedEdges:
    """What GCN sums over: `out[target[e]] += coefficients()[e] * x[source[e]]`."""

    edges: Edges
    weight: Tensor | None  # [E] before normalisation; None means all ones
    normalize: Normalize
    dtype: torch.dtype

    def weights(self) -> Tensor:
        """[E] the weights before normalisation."""
        if self.weight is None:
            return torch.ones(self.edges.count, dtype=self.dtype, device=self.edges.device)
        return self.weight

    def coefficients(self) -> Tensor:
        """[E] the normalised weights."""
        if self.normalize is False:
            return self.weights()
        source, target = self.edges.index.unbind()
        end = target if self.normalize == "row" else source
        if self.weight is None and self.normalize is not True:  # two roots would round a half
            return inverse_power(self.degrees(), -1).index_select(0, end)
        root = inverse_power(self.degrees(), -0.5).to(self.dtype)
        left = root.index_select(0, end)
        right = root.index_select(0, target) if self.normalize is True else left
        # The weight goes between the roots: for a tiny degree, their product would overflow.
        return (left if self.weight is None else left * self.weight) * right

    def complete_coefficient(self) -> float:
        """The one coefficient that all edges of a complete graph share."""
        return 1 / max(self.edges.num_nodes, 1) if self.normalize else 1.0

    def degrees(self) -> Tensor:
        """[N] the weighted degree that normalisation divides by. A negative one is refused."""
        edges = self.edges
        by_source = self.normalize == "col"
        node = edges.source if by_source else edges.target
        nodes = edges.num_sources if by_source else edges.num_targets
        if self.weight is None:
            return torch.bincount(node, minlength=nodes).to(self.dtype)
        # A float32 running sum loses the small weights of a hub.
        weight = self.weight if edges.device.type == "mps" else self.weight.double()
        degree = weight.new_zeros(nodes).index_add(0, node, weight)
        if (degree < 0).any():
            first = int((degree < 0).nonzero()[0])
            raise NegativeDegree(first, degree[first].item())
        return degree


def is_learned(weight: Tensor) -> bool:
    """Whether `weight` must be read on every call, because a kept copy could not stand for it."""
    return weight.requires_grad or is_transformed()


def inverse_power(degree: Tensor, power: float) -> Tensor:
    """`degree ** power`, where zero gives zero and a finite gradient."""
    if not is_learned(degree):
        return degree.pow(power).nan_to_num_(posinf=0)
    positive = degree > 0
    return torch.where(positive, degree, 1).pow(power) * positive
