"""COO matrices whose entries are sorted and distinct, so that no call must coalesce them."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges


class Pattern(NamedTuple):
    """Where a matrix has entries."""

    shape: tuple[int, int]
    indices: Tensor  # [2, nnz] row (target) and column (source)
    flipped: Tensor  # [2, nnz] the same for the transpose
    flip_order: Tensor  # [nnz] which entry stands at each position of the transpose
    unflip_order: Tensor  # [nnz] its inverse

    def transposed(self) -> "Pattern":
        shape = self.shape[::-1]
        return Pattern(shape, self.flipped, self.indices, self.unflip_order, self.flip_order)


class Entries(NamedTuple):
    """The repeats of an edge share an entry, whose attention must be the sum of theirs."""

    pattern: Pattern
    entry: Tensor  # [E] the entry of each listed edge
    log_count: Tensor | None  # [nnz, 1], or None if no edge repeats

    def listed(self) -> tuple[Tensor, Tensor]:
        """The source and the target of each listed edge."""
        target, source = self.pattern.indices.index_select(1, self.entry)
        return source, target

    def counted(self, scores: Tensor) -> Tensor:
        """[nnz, H] -> [nnz, H]. An edge listed k times weighs k times as much."""
        return scores if self.log_count is None else scores + self.log_count

    def summed(self, values: Tensor) -> Tensor:
        """[E, H] -> [nnz, H]."""
        sums = values.new_zeros(self.pattern.indices.shape[1], values.shape[1])
        return sums.index_add(0, self.entry, values)

    def merged(self, scores: Tensor) -> Tensor:
        """[E, H] -> [nnz, H]. An entry scores the log of the sum of its edges' exponentials."""
        if self.log_count is None:
            return torch.empty_like(scores).index_copy(0, self.entry, scores)
        highest = scores.new_full((len(self.log_count), scores.shape[1]), -torch.inf)
        highest.scatter_reduce_(0, self.entry[:, None].expand_as(scores), scores.detach(), "amax")
        weights = (scores - highest.index_select(0, self.entry)).exp()
        totals = torch.zeros_like(highest).index_add(0, self.entry, weights)
        return highest + totals.log()


def to_matrix(edges: Edges, values: Tensor) -> tuple[Pattern, Tensor]:
    """The pattern of `edges`, and per-edge `values` summed into its entries."""
    pattern, entry = _pattern(edges)
    return pattern, values.new_zeros(pattern.indices.shape[1]).index_add(0, entry, values)


def to_entries(edges: Edges, dtype: torch.dtype) -> Entries:
    _, count = to_matrix(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
    return Entries(*_pattern(edges), count.log()[:, None] if len(count) < edges.count else None)


def product(pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
    """`matrix @ x`. torch's own backward for the values would build a dense T x S matrix."""
    return _Product.apply(pattern, values, x)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, x if values.requires_grad else None)
        matrix = torch.sparse_coo_tensor(
            pattern.indices, values, pattern.shape, is_coalesced=True, check_invariants=False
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
            grad_x = product(pattern.transposed(), values.index_select(0, pattern.flip_order), grad)
        return None, grad_values, grad_x


def _pattern(edges: Edges) -> tuple[Pattern, Tensor]:
    """The pattern, and the entry of each listed edge."""

    def build() -> tuple[Pattern, Tensor]:
        _, columns = shape = edges.num_targets, edges.num_sources
        keys, entry = torch.unique(edges.target * columns + edges.source, return_inverse=True)
        indices = torch.stack([keys // columns, keys % columns])
        order = torch.argsort(indices[1], stable=True)
        return Pattern(shape, indices, indices.flip(0)[:, order], order, order.argsort()), entry

    return edges.cached("coo", build)
