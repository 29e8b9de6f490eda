"""The dense product as `auto` uses it: a value that is not finite travels only along edges.

A matrix multiplies every row by its zeros too, so one NaN would reach every node. A result that
is not finite is therefore computed again over the listed edges, forward and backward.
"""

import math
from functools import partial

import torch
from torch import Tensor

from gnn_impls.aggregations.pairs import Listed
from gnn_impls.backends.dense import Dense
from gnn_impls.backends.dense.matrices import to_matrix
from gnn_impls.compat.torch import has_memory
from gnn_impls.graph import WeightedEdges

Guarded = tuple[Tensor, WeightedEdges]  # the matrix is [T, S], or [B, T, S] for a batch


class GuardedDense(Dense):
    """For listed edges with fixed weights."""

    group = Dense.group
    takes_bipartite = True

    def prepare_gcn(self, weighted: WeightedEdges) -> Guarded:  # type: ignore[override]
        return to_matrix(weighted.edges, weighted.coefficients()).squeeze(0), weighted

    def gcn(self, layout: Guarded, x: Tensor) -> Tensor:  # type: ignore[override]
        matrix, weighted = layout
        if matrix.dim() == 2:
            out = product = torch.mm(matrix, x)
        else:
            product = torch.bmm(matrix, x.unflatten(0, matrix.shape[::2]))
            out = product.flatten(0, 1)
        if product.grad_fn is not None:  # a hook takes a fifth of an autograd function's time
            product.grad_fn.register_hook(partial(_mend_gradient, weighted))
            product = product.detach()
        if math.isfinite(product.sum()):
            return out
        edges = weighted.edges
        return Listed(edges.source, edges.target, edges.num_targets).sum(weighted.coefficients(), x)


def _mend_gradient(
    weighted: WeightedEdges, results: tuple[None, Tensor | None], given: tuple[Tensor]
) -> tuple[None, Tensor] | None:
    grad_x, edges = results[1], weighted.edges
    if grad_x is None or (has_memory(grad_x) and math.isfinite(grad_x.detach().sum())):
        return None
    backwards = Listed(edges.target, edges.source, edges.num_sources)
    grad = given[0].reshape(edges.num_targets, grad_x.shape[-1])
    return None, backwards.sum(weighted.coefficients(), grad).view_as(grad_x)
