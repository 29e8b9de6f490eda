"""The layer's linear map for many nodes and few channels, where it costs more than the sum.

A general BLAS does not know that the whole weight matrix fits in the first-level cache.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.backends.custom_ops import is_eager
from gnn_impls.backends.fused_cpu.linear_kernels import outer, product
from gnn_impls.backends.fused_cpu.runtime import empty, launch
from gnn_impls.backends.fused_cpu.tiling import column_tiles

MIN_ROWS, MAX_WIDTH = 256, 256
TILE = 64  # four rows of this many sums fill half of AVX-512's registers, and overflow AVX2's
_HAS_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"


def linear(x: Tensor, weight: Tensor) -> Tensor:
    if not (
        is_eager(x)
        and _HAS_REGISTERS
        and x.dtype == torch.float32
        and x.dim() == 2
        and x.shape[0] >= MIN_ROWS
        and all(width % 16 == 0 and width <= MAX_WIDTH for width in weight.shape)
        and not torch.is_autocast_enabled("cpu")
        and is_eager(weight)
    ):
        return F.linear(x, weight)
    return _Linear.apply(x, weight) if torch.is_grad_enabled() else _product(x, weight.T)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight.T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, weight), (for_x, for_weight) = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():  # a second derivative is wanted
            return grad @ weight, grad.T @ x
        grad = grad.contiguous()
        return _product(grad, weight) if for_x else None, _outer(grad, x) if for_weight else None


def _chunks(rows: int) -> int:
    return min(rows // MIN_ROWS, 32)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for a tall `a`."""
    rows, inner = a.shape
    flat, out, chunks = a.contiguous().view(-1), empty(a, rows, b.shape[1]), _chunks(rows)
    for tile in column_tiles((b.contiguous(), out), TILE):
        launch(product, chunks, chunks, rows, inner, flat, *tile)
    return out


def _outer(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b` for tall `a` and `b`, summed in an order that does not depend on the threads."""
    (rows, width), chunks = a.shape, _chunks(a.shape[0])
    sums = a.new_zeros(chunks, width, b.shape[1])
    for tile in column_tiles((b.contiguous(), sums), TILE):
        launch(outer, chunks, chunks, rows, width, a.view(-1), *tile)
    return sums.sum(0)
