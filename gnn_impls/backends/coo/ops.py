"""COO matrices whose entries are distinct, and their product with the rows of all heads."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnn_impls.graph import Edges
from gnn_impls.graph.cache import HasCache


class Positions(HasCache):
    """Where a matrix has entries."""

    def __init__(self, indices: Tensor, shape: tuple[int, int]) -> None:
        super().__init__()
        self.indices, self.shape = indices, shape  # [2, nnz] row (target) and column (source)

    def transposed(self) -> "Positions":
        """Only a backward pass asks for it. It is then kept."""
        return self.cached("transposed", lambda: Positions(self.indices.flip(0), self.shape[::-1]))

    def matrix(self, values: Tensor) -> Tensor:
        """[nnz, H] -> [T * H, S * H], where a node's row or column is `node * H + head`."""
        heads = values.shape[1]
        indices, order = self.cached(heads, lambda: self._with_heads(heads))
        return torch.sparse_coo_tensor(
            indices,
            values.flatten() if order is None else values.flatten()[order],
            (self.shape[0] * heads, self.shape[1] * heads),
            is_coalesced=order is not None,
            check_invariants=False,
        )

    def _with_heads(self, heads: int) -> tuple[Tensor, Tensor | None]:
        """The indices, and the order of their entries if they had to be sorted."""
        indices = self.indices
        if heads > 1:
            head = torch.arange(heads, device=indices.device)
            indices = (indices[..., None] * heads + head).flatten(1)
        if not _needs_sorted_entries(indices.device):
            return indices, None
        order = indices[0].argsort(stable=True)
        return indices[:, order], order


class Entries(NamedTuple):
    """The repeats of an edge share an entry, whose attention must be the sum of theirs."""

    positions: Positions
    entry: Tensor  # [E] the entry of each listed edge
    log_count: Tensor | None  # [nnz, 1], or None if no edge repeats

    def listed(self) -> tuple[Tensor, Tensor]:
        """The source and the target of each listed edge."""
        target, source = self.positions.indices.index_select(1, self.entry)
        return source, target

    def counted(self, scores: Tensor) -> Tensor:
        """[nnz, H] -> [nnz, H]. An edge listed k times weighs k times as much."""
        return scores if self.log_count is None else scores + self.log_count

    def summed(self, values: Tensor) -> Tensor:
        """[E, H] -> [nnz, H]."""
        sums = values.new_zeros(self.positions.indices.shape[1], values.shape[1])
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


def to_matrix(edges: Edges, values: Tensor) -> tuple[Positions, Tensor]:
    """The distinct positions of `edges`, and per-edge `values` summed into them."""
    positions, entry = _positions(edges)
    return positions, values.new_zeros(positions.indices.shape[1]).index_add(0, entry, values)


def to_entries(edges: Edges, dtype: torch.dtype) -> Entries:
    _, count = to_matrix(edges, torch.ones(edges.count, dtype=dtype, device=edges.device))
    return Entries(*_positions(edges), count.log()[:, None] if len(count) < edges.count else None)


def product(positions: Positions, values: Tensor, x: Tensor) -> Tensor:
    """Each head's `matrix @ x`: [nnz, H] and [S, H, C] -> [T, H, C]."""
    return _Product.apply(positions, values, x).unflatten(0, (positions.shape[0], x.shape[1]))


class _Product(torch.autograd.Function):
    """torch's own backward for the values would build a dense T x S matrix."""

    @staticmethod
    def forward(ctx: Any, positions: Positions, values: Tensor, x: Tensor) -> Tensor:
        ctx.positions = positions
        ctx.save_for_backward(values, x if values.requires_grad else None)
        return torch.mm(positions.matrix(values), x.contiguous().flatten(0, 1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        positions, (values, x) = ctx.positions, ctx.saved_tensors
        grad = grad.contiguous().unflatten(0, (positions.shape[0], values.shape[1]))
        grad_values = grad_x = None
        if ctx.needs_input_grad[1]:
            pieces = positions.indices.chunk(x.shape[1], dim=1)  # each gathers only [nnz, C]
            dots = [(grad.index_select(0, i) * x.index_select(0, j)).sum(-1) for i, j in pieces]
            grad_values = torch.cat(dots)
        if ctx.needs_input_grad[2]:
            grad_x = product(positions.transposed(), values, grad)
        return None, grad_values, grad_x


def _needs_sorted_entries(device: torch.device) -> bool:
    """A CPU takes the entries as they come. A card would sort them again in every call."""
    return device.type != "cpu"


def _positions(edges: Edges) -> tuple[Positions, Tensor]:
    """The distinct positions, by row and then by column, and the entry of each listed edge."""

    def build() -> tuple[Positions, Tensor]:
        _, columns = shape = edges.num_targets, edges.num_sources
        keys, entry = torch.unique(edges.target * columns + edges.source, return_inverse=True)
        return Positions(torch.stack([keys // columns, keys % columns]), shape), entry

    return edges.cached("coo", build)
