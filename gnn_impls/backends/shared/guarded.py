"""The dense product as `auto` uses it: a value that is not finite travels only along edges.

A matrix multiplies every row by its zeros too, so one NaN would reach every node. A result that
is not finite is therefore computed again over the listed edges, forward and backward.
"""

import math
from typing import Any

import torch
from torch import Tensor

from gnn_impls.aggregations.pairs import Listed
from gnn_impls.backends.dense import Dense
from gnn_impls.backends.shared.matrices import Matrix
from gnn_impls.compat.torch import has_memory
from gnn_impls.graph import WeightedEdges

Guarded = tuple[Matrix, WeightedEdges]


class GuardedDense(Dense):
    """For listed edges with fixed weights."""

    group = Dense.group
    takes_bipartite = True

    def prepare_gcn(self, weighted: WeightedEdges) -> Guarded:  # type: ignore[override]
        return super().prepare_gcn(weighted), weighted

    def gcn(self, layout: Guarded, x: Tensor) -> Tensor:  # type: ignore[override]
        return _Product.apply(layout, x) if x.requires_grad else _product(*layout, x)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Guarded, x: Tensor) -> Tensor:
        ctx.layout = layout
        return _product(*layout, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        matrix, weighted = ctx.layout
        if has_memory(grad) and not torch.is_grad_enabled():
            out = matrix.mT @ grad
            if math.isfinite(out.sum()):
                return None, out
        edges = weighted.edges
        backwards = Listed(edges.target, edges.source, edges.num_sources)
        return None, backwards.sum(weighted.coefficients(), grad)


def _product(matrix: Matrix, weighted: WeightedEdges, x: Tensor) -> Tensor:
    out, edges = matrix @ x, weighted.edges
    if math.isfinite(out.sum()):
        # An autograd function's result cannot be changed in place if it is a view.
        return out if isinstance(matrix, Tensor) else out.detach()
    return Listed(edges.source, edges.target, edges.num_targets).sum(weighted.coefficients(), x)
