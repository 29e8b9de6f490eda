"""The linear map and dropout, for node features that may be a sparse matrix."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.compat.torch import is_transformed, needs_plain_backward
from gnn_impls.layers.dropout import dropout as dense_dropout


@torch.compiler.disable
def sparse_linear(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight.T` for a sparse `x`."""
    table = weight.T.contiguous()
    if x.layout not in (torch.sparse_coo, torch.sparse_csr):
        x = x.to_sparse_coo()
    if _is_plain_cpu(x) and x.dtype == table.dtype and not (x.requires_grad or is_transformed()):
        return _SparseRows.apply(table, *_compressed_rows(x))
    if x.is_cuda and torch.is_autocast_enabled("cuda"):  # where only CSR has half types
        with torch.autocast("cuda", enabled=False):
            return torch.sparse.mm(x.to(table.dtype), table)
    return torch.sparse.mm(x, table)


def dropout(x: Tensor, p: float) -> Tensor:
    """Training-time dropout. A sparse `x` keeps its entries: only their values are dropped."""
    if x.layout == torch.sparse_csr:
        parts = x.crow_indices(), x.col_indices(), dropout(x.values(), p)
        return torch.sparse_csr_tensor(*parts, x.shape, check_invariants=False)
    if x.layout != torch.strided:
        x = x.to_sparse_coo().coalesce()
        return torch.sparse_coo_tensor(
            x.indices(), dropout(x.values(), p), x.shape, is_coalesced=True, check_invariants=False
        )
    return dense_dropout(x, p)


class _SparseRows(torch.autograd.Function):
    """`x @ table` for a CSR `x`. torch's own backward would sort the entries on every call."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, values: Tensor, columns: Tensor, starts: Tensor) -> Tensor:
        ctx.save_for_backward(values, columns, starts)
        ctx.width = len(table)
        # Detached, it skips the bookkeeping for its own backward.
        return F.embedding_bag(
            columns,
            table.detach(),
            starts,
            mode="sum",
            per_sample_weights=values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        values, columns, starts = ctx.saved_tensors
        if needs_plain_backward(grad):
            rows = values[:, None] * grad[torch.repeat_interleave(starts.diff())]
            return (
                rows.new_zeros(ctx.width, grad.shape[1]).index_add(0, columns, rows),
                None,
                None,
                None,
            )
        from scipy.sparse import csc_array

        parts = values.numpy(force=True), columns.numpy(), starts.numpy()
        transposed = csc_array(parts, shape=(ctx.width, len(grad)))
        return torch.from_numpy(transposed @ grad.numpy(force=True)), None, None, None


def _compressed_rows(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The values, their columns, and where each row starts."""
    if x.layout == torch.sparse_csr:
        return x.values(), x.col_indices(), x.crow_indices()
    x = x.coalesce()
    rows, columns = x.indices().contiguous()
    return x.values(), columns, torch.searchsorted(rows, torch.arange(len(x) + 1, device=x.device))


def _is_plain_cpu(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in (torch.float32, torch.float64)
