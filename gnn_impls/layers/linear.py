"""A layer's linear map, with PyG's initialisation, and dropout: on dense or sparse features."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import UninitializedParameter, is_lazy


def glorot_(weight: Tensor) -> None:
    bound = math.sqrt(6 / (weight.shape[-2] + weight.shape[-1]))
    nn.init.uniform_(weight, -bound, bound)


class Linear(nn.Module):
    """`x @ weight.T`, for dense or sparse `x`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.weight = (
            UninitializedParameter()
            if in_channels == -1
            else nn.Parameter(torch.empty(out_channels, in_channels))
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if not is_lazy(self.weight):
            glorot_(self.weight)

    def forward(self, x: Tensor, product: Callable[..., Tensor] = F.linear) -> Tensor:
        if x.layout == torch.strided:
            return product(x, self.weight)
        if x.dense_dim():
            raise ValueError("a sparse x must be sparse in both dimensions, not hybrid")
        table = self.weight.T.contiguous()
        if x.layout not in (torch.sparse_coo, torch.sparse_csr):
            x = x.to_sparse_coo()
        if _is_plain_cpu(x) and x.dtype == table.dtype and not x.requires_grad:
            return _SparseRows.apply(table, *_compressed_rows(x))
        return torch.sparse.mm(x, table)


class LazyLinear(LazyModuleMixin, Linear):
    """Takes its input width from the first call, or from a checkpoint."""

    cls_to_become = Linear  # type: ignore[assignment]

    def initialize_parameters(self, x: Tensor, *_: Any) -> None:  # type: ignore[override]
        if isinstance(self.weight, UninitializedParameter):
            with torch.inference_mode(False):
                self.weight.materialize((self.out_channels, x.shape[-1]))
                self.reset_parameters()


def make_linear(in_channels: int, out_channels: int) -> Linear:
    return (LazyLinear if in_channels == -1 else Linear)(in_channels, out_channels)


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
    if _is_plain_cpu(x) and p < 1:
        # F.dropout draws its mask at a third of this speed.
        return x * torch.rand_like(x).ge_(p).div_(1 - p)
    return F.dropout(x, p)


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
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        from scipy.sparse import csc_array

        parts = tuple(part.numpy() for part in ctx.saved_tensors)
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
