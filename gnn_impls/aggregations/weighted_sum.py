"""The weighted sum, which serves GCN, GraphSAGE, GIN and any other weighted row."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gnn_impls.aggregations.base import Aggregation
from gnn_impls.aggregations.pairs import Pairs
from gnn_impls.aggregations.request import Request
from gnn_impls.graph import Graph, Normalize, WeightedEdges

if TYPE_CHECKING:
    from gnn_impls.backends import Backend

_NORMALIZE: dict[str | None, Normalize] = {
    None: False,
    "symmetric": True,
    "row": "row",
    "col": "col",
    "mean": "row",  # without weights
}


@dataclass(frozen=True, kw_only=True)
class WeightedSum(Aggregation):
    """`out[i] = bias + sum over e = j -> i of coefficients[e] * linear(x[j])`."""

    method = "gcn"
    title = "GCN aggregation"
    kernels = "weighted_sum"
    operands = ("x", "linear", "bias", "coefficients")
    is_product = True

    # [E]. The layout holds their values. A fused back end sets this if they need a gradient.
    coefficients: Tensor | None = None

    @classmethod
    def prepare(cls, backend: Backend, graph: Graph, request: Request) -> Any:
        return backend.prepare_gcn(weighted_edges(graph, request))

    def run(self, backend: Backend, layout: Any) -> Tensor:
        if self.linear is None:
            return backend.gcn_with_bias(layout, self.x, self.bias)
        return backend.gcn_with_linear(layout, self.x, self.linear, self.bias)

    def formula(self, pairs: Pairs, keep: Tensor | None = None) -> Tensor:
        scale = pairs.coefficients() if self.coefficients is None else self.coefficients
        return self.with_bias(pairs.sum(scale, self.rows()))

    def row_shape(self) -> torch.Size:
        return self.x.shape[-1:] if self.linear is None else self.linear.shape[:1]

    def unread(self, wanted: Set[str]) -> Set[str]:
        """It is a product, so a factor is read only for the gradient of another."""
        factors = {"x", "linear", "coefficients"}
        learned = factors & wanted
        return {"bias", *(() if len(learned) > 1 else learned or factors)}


def weighted_edges(graph: Graph, request: Request) -> WeightedEdges:
    """What the weighted sum of `request` runs over."""
    edges, normalize = request.edges(graph), _NORMALIZE[request.normalize]
    weight = graph._current_weight() if request.weighted else None
    if weight is not None:
        # A learned weight is the user's own tensor, which may change before the backward pass.
        weight = weight.to(request.dtype, copy=graph._learned)
        if request.self_loops:
            if normalize is True and weight.requires_grad:
                weight = graph._edges.sharing_loop_gradients(weight)
            weight = graph._edges.weights_with_self_loops(weight, request.loop_weight)
        if request.normalize == "mean":
            weight, normalize = weight / torch.bincount(edges.target)[edges.target], False
    return WeightedEdges(edges, weight, normalize, request.dtype)
