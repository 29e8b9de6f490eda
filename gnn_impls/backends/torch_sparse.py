"""torch-scatter's softmax and torch-sparse's CSR product."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.backends.softmax import edge_scores
from gnn_impls.graph import Edges, WeightedEdges

INSTALL = (
    "run `make sparse`, or `pip install --no-build-isolation --no-cache-dir --force-reinstall "
    "--no-deps torch-scatter==2.1.2 torch-sparse==0.6.18`"
)


class TorchSparse(Backend):
    name = "torch_sparse"
    group = "csr"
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
        return _product(layout, x)  # [N, N] @ [N, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> Any:
        return _matrix(edges)[0]

    def gat(self, layout: Any, h: Tensor, attention: Attention) -> Tensor:
        from torch_scatter import scatter_softmax

        target, source, _ = layout.coo()
        scores = edge_scores(source, target, h, attention)  # [E, H]
        alpha = F.dropout(scatter_softmax(scores, target, 0, len(h)), attention.dropout)  # [E, H]
        heads = zip(alpha.T.contiguous(), h.transpose(0, 1).contiguous(), strict=True)
        return torch.stack([_product(layout.set_value(a, layout="coo"), v) for a, v in heads], 1)

    def cost(self, problem: Problem) -> Cost:
        peak: float = 3 * problem.node_bytes + (12 * problem.edges if problem.training else 0)
        moved = 2 * problem.message_bytes
        if problem.model == "gat":
            peak += (7.5 if problem.training else 5) * problem.score_bytes
            moved += 40 * problem.score_bytes
        return Cost(36 * problem.edges, peak, moved * (3 if problem.training else 1))


def _product(matrix: Any, x: Tensor) -> Tensor:
    if matrix.nnz() == 0:  # torch-sparse divides by the number of entries
        return x * matrix.storage.value().sum()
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

        size = edges.num_nodes
        order = torch.argsort(edges.target * size + edges.source)
        row, column = edges.target[order], edges.source[order]
        matrix = SparseTensor(row=row, col=column, sparse_sizes=(size, size), is_sorted=True)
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
