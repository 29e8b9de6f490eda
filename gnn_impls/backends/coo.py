"""Sparse COO matrices in plain torch: a softmax over the stored entries, then a sparse product."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.protocol import Attention, Backend, Cost, Problem
from gnn_impls.backends.softmax import edge_scores, segment_softmax
from gnn_impls.graph import Edges, WeightedEdges


class Pattern(NamedTuple):
    """Where a matrix has entries, sorted and without repeats, so that no call must coalesce."""

    indices: Tensor  # [2, nnz] row (target) and column (source)
    flipped: Tensor  # [2, nnz] the same for the transpose
    flip_order: Tensor  # [nnz] which entry stands at each position of the transpose
    unflip_order: Tensor  # [nnz] its inverse

    def transposed(self) -> "Pattern":
        return Pattern(self.flipped, self.indices, self.unflip_order, self.flip_order)


class Coo(Backend):
    name = "coo"
    group = "sparse"
    takes_transforms = False

    def unavailable(self, device: torch.device) -> str | None:
        return "torch's sparse product is not dependable on mps" if device.type == "mps" else None

    def prepare_gcn(self, weighted: WeightedEdges) -> tuple[Pattern, Tensor]:
        return _merged(weighted.edges, weighted.coefficients())

    def gcn(self, layout: tuple[Pattern, Tensor], x: Tensor) -> Tensor:
        return SparseProduct.apply(*layout, x)  # [N, N] @ [N, F]

    def prepare_gat(self, edges: Edges, dtype: torch.dtype) -> tuple[Pattern, Tensor | None]:
        pattern, count = _merged(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
        return pattern, count.log()[:, None] if len(count) < edges.count else None

    def gat(self, layout: tuple[Pattern, Tensor | None], h: Tensor, attention: Attention) -> Tensor:
        pattern, log_count = layout
        target, source = pattern.indices
        scores = edge_scores(source, target, h, attention)  # [nnz, H]
        if log_count is not None:  # an edge listed k times weighs k times as much
            scores = scores + log_count
        alpha = F.dropout(segment_softmax(scores, target, len(h)), attention.dropout)  # [nnz, H]
        heads = zip(alpha.T.contiguous(), h.transpose(0, 1).contiguous(), strict=True)
        return torch.stack([SparseProduct.apply(pattern, *each) for each in heads], 1)  # [N, H, C]

    def cost(self, problem: Problem) -> Cost:
        peak = 3.3 * problem.node_bytes
        if problem.model == "gat":
            peak += 4 * problem.score_bytes
            if problem.training:  # the values' backward gathers one head's rows at a time
                peak += problem.score_bytes + 3 * problem.message_bytes / problem.heads
        moved = problem.edges * problem.heads * 500 * (3 if problem.training else 1)
        return Cost(50 * problem.edges, peak, moved)


class SparseProduct(torch.autograd.Function):
    """`matrix @ x`. torch's own backward for the values would build a dense N x N matrix."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, x if values.requires_grad else None)
        matrix = torch.sparse_coo_tensor(
            pattern.indices, values, (len(x), len(x)), is_coalesced=True, check_invariants=False
        )
        return torch.mm(matrix, x.contiguous())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        pattern, (values, x) = ctx.pattern, ctx.saved_tensors
        grad, grad_values, grad_x = grad.contiguous(), None, None
        if ctx.needs_input_grad[1]:
            row, column = pattern.indices
            grad_values = (grad.index_select(0, row) * x.index_select(0, column)).sum(-1)
        if ctx.needs_input_grad[2]:
            flipped = values.index_select(0, pattern.flip_order)
            grad_x = SparseProduct.apply(pattern.transposed(), flipped, grad)
        return None, grad_values, grad_x


def _merged(edges: Edges, values: Tensor) -> tuple[Pattern, Tensor]:
    """The pattern of `edges`, and per-edge `values` summed into its entries."""
    pattern, entry = edges.cached("coo", lambda: _pattern(edges))
    return pattern, values.new_zeros(pattern.indices.shape[1]).index_add(0, entry, values)


def _pattern(edges: Edges) -> tuple[Pattern, Tensor]:
    size = edges.num_nodes
    keys, entry = torch.unique(edges.target * size + edges.source, return_inverse=True)
    indices = torch.stack([keys // size, keys % size])
    order = torch.argsort(indices[1], stable=True)
    return Pattern(indices, indices.flip(0)[:, order], order, order.argsort()), entry
