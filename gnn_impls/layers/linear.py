"""The linear map inside a layer, with PyG's initialisation."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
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

    def forward(self, x: Tensor) -> Tensor:
        if x.layout == torch.strided:
            return F.linear(x, self.weight)
        return torch.sparse.mm(x, self.weight.T.contiguous())


class LazyLinear(LazyModuleMixin, Linear):
    """Takes its input width from the first call, or from a checkpoint."""

    cls_to_become = Linear  # type: ignore[assignment]

    def initialize_parameters(self, x: Tensor) -> None:  # type: ignore[override]
        if isinstance(self.weight, UninitializedParameter):
            with torch.inference_mode(False):
                self.weight.materialize((self.out_channels, x.shape[-1]))
                self.reset_parameters()


def make_linear(in_channels: int, out_channels: int) -> Linear:
    return (LazyLinear if in_channels == -1 else Linear)(in_channels, out_channels)


def dropout(x: Tensor, p: float) -> Tensor:
    """Training-time dropout. A sparse `x` keeps its entries: only their values are dropped."""
    if x.layout == torch.strided:
        return F.dropout(x, p)
    x = x.to_sparse_csr()
    return torch.sparse_csr_tensor(
        x.crow_indices(), x.col_indices(), F.dropout(x.values(), p), x.shape, check_invariants=False
    )
