"""torch-scatter's softmax and torch-sparse's CSR product.

    out = alpha @ h    where alpha is a `SparseTensor` with a row per target

Shapes: T targets, S sources, E edges, and F features or H heads of C channels.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.attention import SoftmaxSum
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.backends.csr.kernels import each_head
from gnn_impls.backends.edge_list import edge_scores, reordered
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges

if TYPE_CHECKING:
    from torch_sparse import SparseTensor

    Sorted = tuple[SparseTensor, Tensor]  # a row per target, and which listed edge each entry is

INSTALL = (
    "run `make sparse`, or `pip install --no-build-isolation --no-cache-dir --force-reinstall "
    "--no-deps torch-scatter==2.1.2 torch-sparse==0.6.18`"
)

_LIVE = {
    "gcn": (Live(3), Live(3, scores=3)),
    "gat": (Live(3, scores=4.2), Live(4, scores=7.5)),
    "pair": (Live(2, messages=3), Live(2, scores=1, messages=3)),
    "dot_attention": (Live(3, messages=3), Live(3, scores=3, messages=4)),
}


class TorchSparse(Backend):
    name = "torch_sparse"
    group = "csr"
    takes_bipartite = True
    takes_edge_scores = True
    takes_transforms = False

    def unavailable(self, device: torch.device) -> str | None:
        if problem := _import_problem():
            return f"{problem}: {INSTALL}"
        if device.type == "cuda" and torch.ops.torch_sparse.cuda_version() == -1:
            return f"torch-sparse was built without CUDA: {INSTALL}"
        return "torch-sparse has no kernels for mps" if device.type == "mps" else None

    def prepare_gcn(self, weighted: WeightedEdges) -> SparseTensor:
        matrix, order = _matrix(weighted.edges)
        return matrix.set_value(weighted.coefficients().index_select(0, order), layout="coo")

    def gcn(self, layout: SparseTensor, x: Tensor) -> Tensor:
        return _product(layout, None, x)  # [T, S] @ [S, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Sorted:
        return _matrix(edges)

    prepare_pair = prepare_dot_attention = prepare_gat

    def gat(self, layout: Sorted, h: Tensor, attention: Attention) -> Tensor:
        matrix, order = layout
        return each_head(_product, matrix, _alpha(matrix, h, reordered(attention, order)), h)

    def pair(self, layout: Sorted, h: Tensor, attention: PairAttention) -> Tensor:
        return each_head(_product, layout[0], _alpha(layout[0], h, attention), h)

    def dot_attention(self, layout: Sorted, attention: DotAttention) -> Tensor:
        (matrix, order), h = layout, attention.x
        alpha = _alpha(matrix, h, attention := reordered(attention, order))
        out = each_head(_product, matrix, alpha, h)  # [T, H, C]
        return attention.with_edge_rows(out, matrix.storage.row(), alpha)

    def cost(self, problem: Problem) -> Cost:
        peak = problem.peak_bytes(_LIVE)
        return Cost(38 * problem.edges, peak, 4 * peak + 2 * problem.message_bytes * problem.passes)


def _alpha(matrix: SparseTensor, h: Tensor, attention: SoftmaxSum) -> Tensor:
    """[E, H] the attention of each entry."""
    from torch_scatter import scatter_softmax

    target, source, _ = matrix.coo()
    scores = edge_scores(source, target, h, attention)  # [E, H]
    return F.dropout(scatter_softmax(scores, target, 0, matrix.size(0)), attention.dropout)


def _product(matrix: SparseTensor, values: Tensor | None, x: Tensor) -> Tensor:
    matrix = matrix if values is None else matrix.set_value(values, layout="coo")
    if matrix.nnz() == 0:  # torch-sparse divides by the number of entries
        return (x[:0].sum(0) * matrix.storage.value().sum()).repeat(matrix.size(0), 1)
    # torch-sparse's backward has no derivative of its own, and would count as a constant.
    return _FirstOrderOnly.apply(matrix @ x)


class _FirstOrderOnly(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor) -> Tensor:
        ctx.mark_dirty(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            raise RuntimeError("back end 'torch_sparse' has no second derivative: use 'edge_list'")
        return grad


def _matrix(edges: Edges) -> Sorted:
    def build() -> Sorted:
        from torch_sparse import SparseTensor

        shape = edges.num_targets, edges.num_sources
        order = torch.argsort(edges.target * edges.num_sources + edges.source)
        row, column = edges.target[order], edges.source[order]
        matrix = SparseTensor(row=row, col=column, sparse_sizes=shape, is_sorted=True)
        return matrix.fill_cache_(), order  # the transpose too, for the backward

    return edges.cached("torch_sparse", build)


@functools.cache
def _import_problem() -> str | None:
    try:
        import torch_scatter  # noqa: F401
        import torch_sparse  # noqa: F401
    except ImportError:
        return "torch-scatter and torch-sparse are not installed"
    except (OSError, RuntimeError):
        return "torch-scatter or torch-sparse was built for another torch"
    return None
