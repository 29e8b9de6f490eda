"""torch-scatter's softmax and torch-sparse's CSR product.

    out = alpha @ h    where alpha is a `SparseTensor` with a row per target

Shapes: T targets, S sources, E edges, and F features or H heads of C channels.
"""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations import Attention, DotAttention, PairAttention
from gnn_impls.aggregations.cost import Cost, Live, Problem
from gnn_impls.backends.csr.kernels import each_head
from gnn_impls.backends.edge_list import edge_scores, reordered
from gnn_impls.backends.protocol import Backend
from gnn_impls.graph import Edges, WeightedEdges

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

    def prepare_gcn(self, weighted: WeightedEdges) -> Any:
        matrix, order = _matrix(weighted.edges)
        return matrix.set_value(weighted.coefficients().index_select(0, order), layout="coo")

    def gcn(self, layout: Any, x: Tensor) -> Tensor:
        return _product(layout, None, x)  # [T, S] @ [S, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Any, Tensor]:
        return _matrix(edges)

    def gat(self, layout: tuple[Any, Tensor], h: Tensor, attention: Attention) -> Tensor:
        matrix, order = layout
        target, source, _ = matrix.coo()
        scores = edge_scores(source, target, h, reordered(attention, order))  # [E, H]
        alpha = F.dropout(_softmax(scores, target, matrix.size(0)), attention.dropout)  # [E, H]
        return each_head(_product, matrix, alpha, h)  # [T, H, C]

    prepare_pair = prepare_gat

    def pair(self, layout: tuple[Any, Tensor], h: Tensor, attention: PairAttention) -> Tensor:
        matrix, _ = layout
        target, source, _ = matrix.coo()
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(_softmax(scores, target, matrix.size(0)), attention.dropout)  # [E, H]
        return each_head(_product, matrix, alpha, h)  # [T, H, C]

    prepare_dot_attention = prepare_gat

    def dot_attention(self, layout: tuple[Any, Tensor], attention: DotAttention) -> Tensor:
        (matrix, order), h = layout, attention.x
        (target, source, _), attention = matrix.coo(), reordered(attention, order)
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(_softmax(scores, target, matrix.size(0)), attention.dropout)  # [E, H]
        return attention.with_edge_rows(each_head(_product, matrix, alpha, h), target, alpha)

    def cost(self, problem: Problem) -> Cost:
        peak = problem.peak_bytes(_LIVE)
        return Cost(38 * problem.edges, peak, 4 * peak + 2 * problem.message_bytes * problem.passes)


def _softmax(scores: Tensor, target: Tensor, num_targets: int) -> Tensor:
    from torch_scatter import scatter_softmax

    return scatter_softmax(scores, target, 0, num_targets)


def _product(matrix: Any, values: Tensor | None, x: Tensor) -> Tensor:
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


def _matrix(edges: Edges) -> tuple[Any, Tensor]:
    """The matrix with a row per target, and which listed edge each of its entries is."""

    def build() -> tuple[Any, Tensor]:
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
