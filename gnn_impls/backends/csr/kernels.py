"""Compressed rows, and torch's fastest kernel for each thing that is done with them.

These kernels have no usable derivatives and need tensors with memory of their own. So a second
derivative, or a batch of gradients, gathers and adds as `edge_list` does.
"""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.aggregations.pairs import Listed
from gnn_impls.compat.torch import has_memory
from gnn_impls.graph import Edges
from gnn_impls.graph.cache import HasCache

M = TypeVar("M")

LARGEST_INT32 = 2**31 - 1
_SUM = 0  # the mode of `torch.embedding_bag`

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", module=__name__)


class Pattern(NamedTuple):
    """The entries as torch's sparse products get them."""

    offsets: Tensor  # [T + 1]
    column: Tensor
    place: Tensor | None = None  # [E] where each entry of the rows went, if some were merged


class CsrRows(HasCache):
    """Where a matrix has entries. Row i owns those at `offsets[i]:offsets[i + 1]`.

    A repeated edge stays an entry of its own, since it has its own attention and gradient.
    """

    def __init__(self, row: Tensor, column: Tensor, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        is_strict = _needs_distinct_columns(row.device)
        if is_strict:
            order = (row.long() * shape[1] + column).argsort(stable=True)
            self.row = row[order]  # [E]
        else:
            self.row, order = row.sort(stable=True)
        self.order = order.to(row.dtype)  # [E] where each entry was listed
        self.column = self.in_order(column)  # [E]
        starts = torch.arange(shape[0] + 1, dtype=row.dtype, device=row.device)
        self.offsets = torch.searchsorted(self.row, starts, out_int32=row.dtype == torch.int32)
        self.pattern = self._merged() if is_strict else Pattern(self.offsets, self.column)
        # torch's sparse tensors cannot have more entries than places.
        self.is_regular = 0 < len(self.pattern.column) <= shape[0] * shape[1]

    def in_order(self, listed: Tensor) -> Tensor:
        """[E, ...] in the order in which the entries were listed -> in that of the rows."""
        return listed.index_select(0, self.order)

    def positions(self) -> Tensor:
        """[E + 1] the numbers from 0 to E."""
        like = self.row
        return self.cached(
            "positions", lambda: torch.arange(len(like) + 1, dtype=like.dtype, device=like.device)
        )

    def transposed(self) -> "CsrRows":
        """Only a backward pass asks for it. It is then kept."""
        return self.cached("transposed", lambda: CsrRows(self.column, self.row, self.shape[::-1]))

    def pieces(self) -> tuple[Tensor, Tensor]:
        """Rows cut at every √E-th entry: the offsets of the pieces, and of each row's pieces."""

        def build() -> tuple[Tensor, Tensor]:
            count, offsets = len(self.row), self.offsets.long()
            step = math.isqrt(count) + 1
            cuts = torch.cat([offsets, torch.arange(0, count, step, device=offsets.device)])
            earlier_rows = torch.arange(len(offsets), device=offsets.device)
            return cuts.sort().values, earlier_rows + (offsets + step - 1) // step

        return self.cached("pieces", build)

    def _merged(self) -> Pattern:
        is_first = torch.ones_like(self.row, dtype=torch.bool)
        is_first[1:] = (self.row.diff() != 0) | (self.column.diff() != 0)
        if is_first.all():
            return Pattern(self.offsets, self.column)
        so_far = is_first.cumsum(0, dtype=self.row.dtype)
        return Pattern(F.pad(so_far, (1, 0))[self.offsets], self.column[is_first], so_far - 1)


def to_rows(edges: Edges) -> CsrRows:
    """A row per target and a column per source."""

    def build() -> CsrRows:
        shape = edges.num_targets, edges.num_sources
        is_small = max(*shape, edges.count) < LARGEST_INT32
        source, target = (edges.index.int() if is_small else edges.index).unbind()
        return CsrRows(target, source, shape)

    return edges.cached("csr", build)


def multiply(rows: CsrRows, values: Tensor, x: Tensor) -> Tensor:
    """`matrix @ x`, for values [E] and `x` [S, F], or with heads, [E, H] and [S, H, C]."""
    if not _suits_kernels(rows, values, x):
        return Listed(rows.column, rows.row, rows.shape[0]).sum(values, x)
    return _multiply(rows, values, x) if x.dim() == 2 else each_head(_multiply, rows, values, x)


def sampled_product(rows: CsrRows, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` at the entries alone: [T, F] and [S, F] -> [E], or with heads, [E, H]."""
    if not _suits_kernels(rows, left, right):
        return (left.index_select(0, rows.row) * right.index_select(0, rows.column)).sum(-1)
    zeros = _sparse(rows, left.new_zeros(len(rows.pattern.column)))

    def one_head(left: Tensor, right: Tensor) -> Tensor:
        products = torch.sparse.sampled_addmm(zeros, left, right.T).values()
        return products if rows.pattern.place is None else products[rows.pattern.place]

    if left.dim() == 2:
        return one_head(left.contiguous(), right.contiguous())
    return swap_axes(torch.stack([*map(one_head, swap_axes(left), swap_axes(right))]))


def gather(rows: CsrRows, index: Tensor, table: Tensor) -> Tensor:
    """`table[index]`, for an index with a number per entry."""
    if table.dim() == 2 and _suits_bags(table) and _suits_kernels(rows, table):
        return _sum_bags(rows.positions(), index, table)
    return table.index_select(0, index)


def sum_rows(rows: CsrRows, values: Tensor) -> Tensor:
    """The sum of each row's entries: [E, ...] -> [T, ...]."""
    if not _suits_kernels(rows, values):
        return values.new_zeros(rows.shape[0], *values.shape[1:]).index_add(0, rows.row, values)
    if not _suits_bags(values):
        return reduce_rows(rows, values, "sum")
    return _sum_bags(rows.offsets, rows.positions()[:-1], values)


def reduce_rows(rows: CsrRows, values: Tensor, how: str) -> Tensor:
    """Each row's "sum" or "max", in two steps: a GPU gives a whole segment to one thread."""
    for offsets in rows.pieces():
        values = torch.segment_reduce(values, how, offsets=offsets, unsafe=True)
    return values


def sum_columns(rows: CsrRows, values: Tensor) -> Tensor:
    """The sum of each column's entries: [E, ...] -> [S, ...]."""
    columns = rows.transposed()
    if _suits_kernels(rows, values) and _suits_bags(values):
        return _sum_bags(columns.offsets, columns.order, values)
    return sum_rows(columns, columns.in_order(values))


def each_head(
    product: Callable[[M, Tensor, Tensor], Tensor], matrix: M, alpha: Tensor, h: Tensor
) -> Tensor:
    """A sparse matrix has one value per entry, so each head needs a product of its own."""
    heads = zip(swap_axes(alpha), swap_axes(h), strict=True)
    return torch.stack([product(matrix, values, rows) for values, rows in heads], dim=1)


def swap_axes(tensor: Tensor) -> Tensor:
    """[A, B, ...] -> [B, A, ...], contiguous."""
    # torch transposes a tensor of just two axes on one thread.
    return tensor.unsqueeze(0).transpose(1, 2).contiguous().squeeze(0)


def _multiply(rows: CsrRows, values: Tensor, x: Tensor) -> Tensor:
    if _suits_bags(x):
        return _sum_bags(rows.offsets, rows.column, x, values)
    if rows.pattern.place is not None:
        merged = values.new_zeros(len(rows.pattern.column))
        values = merged.index_add_(0, rows.pattern.place, values)
    return torch.mm(_sparse(rows, values), x.contiguous())


def _sparse(rows: CsrRows, values: Tensor) -> Tensor:
    parts = rows.pattern.offsets, rows.pattern.column, values
    return torch.sparse_csr_tensor(*parts, rows.shape, device=values.device, check_invariants=False)


def _sum_bags(
    offsets: Tensor, index: Tensor, table: Tensor, weights: Tensor | None = None
) -> Tensor:
    """Each row's sum of `weights * table[index]`, which is the CSR product under another name."""
    if table.dim() == 3:
        return _sum_bags(offsets, index, table.flatten(1), weights).unflatten(1, table.shape[1:])
    # F.embedding_bag checks its arguments in Python, which shows on a small graph.
    table = table.detach().contiguous()
    return torch.embedding_bag(
        table, index, offsets, mode=_SUM, per_sample_weights=weights, include_last_offset=True
    )[0]


def _needs_distinct_columns(device: torch.device) -> bool:
    """cuSPARSE promises nothing for a row that lists a column twice."""
    return device.type != "cpu"


def _suits_bags(table: Tensor) -> bool:
    """Here `embedding_bag` has kernels compiled for the width, which prefetch the rows."""
    return table.is_cpu and table.dtype == torch.float32


def _suits_kernels(rows: CsrRows, *tensors: Tensor) -> bool:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return False
    return rows.is_regular and all(tensor.numel() and has_memory(tensor) for tensor in tensors)
