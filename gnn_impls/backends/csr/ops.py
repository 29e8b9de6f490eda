"""Differentiable operations on compressed rows.

torch's own backward passes would sort the edges on every call, or build a dense T x S matrix.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gnn_impls.backends.csr.kernels import (
    CsrRows,
    gather,
    multiply,
    reduce_rows,
    sampled_product,
    sum_columns,
    sum_rows,
    swap_axes,
)
from gnn_impls.graph.cache import HasCache

# In float32, the exponentials of scores within this bound neither vanish nor overflow in a sum.
SAFE_SCORE = 60

Map = Callable[[Tensor], Tensor]


class CsrMatrix(HasCache):
    """[T, S] with `values` [E] at the entries of `rows`. Values [E, H] make a matrix per head."""

    def __init__(self, rows: CsrRows, values: Tensor) -> None:
        super().__init__()
        self.rows, self.values = rows, values

    def __matmul__(self, x: Tensor) -> Tensor:
        if self.values.requires_grad:
            return _LearnedProduct.apply(self.rows, self.values, _head_major(x))
        return _linear(partial(multiply, self.rows, self.values), self._transposed_product, x)

    def _transposed_product(self, grad: Tensor) -> Tensor:
        columns = self.rows.transposed()
        return multiply(columns, self.cached("values", lambda: columns.in_order(self.values)), grad)


def at_sources(rows: CsrRows, nodes: Tensor) -> Tensor:
    """What each edge's source holds: [S, ...] -> [E, ...]."""
    return _linear(partial(gather, rows, rows.column), partial(sum_columns, rows), nodes)


def at_targets(rows: CsrRows, nodes: Tensor) -> Tensor:
    """What each edge's target holds: [T, ...] -> [E, ...]."""
    return _linear(partial(gather, rows, rows.row), partial(sum_rows, rows), nodes)


def row_dots(rows: CsrRows, targets: Tensor, sources: Tensor) -> Tensor:
    """The product of each edge's two rows: [T, H, C] and [S, H, C] -> [E, H]."""
    return _RowDots.apply(rows, _head_major(targets), _head_major(sources))


def row_softmax(rows: CsrRows, scores: Tensor) -> Tensor:
    """Softmax of [E, H] scores over each row's segment."""
    return _RowSoftmax.apply(rows, scores)


def _head_major(x: Tensor) -> Tensor:
    """The same tensor with each head's rows together in memory, for all products that read it."""
    return swap_axes(x).transpose(0, 1) if x.dim() == 3 else x


def _linear(function: Map, transposed: Map, x: Tensor) -> Tensor:
    return _Linear.apply(function, transposed, x) if x.requires_grad else function(x)


class _Linear(torch.autograd.Function):
    """A fixed linear function, whose backward pass is its transpose."""

    @staticmethod
    def forward(ctx: Any, function: Map, transposed: Map, x: Tensor) -> Tensor:
        ctx.transposed = transposed
        return function(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed(grad)


class _LearnedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: CsrRows, values: Tensor, x: Tensor) -> Tensor:
        ctx.rows = rows
        ctx.save_for_backward(values, x)
        return multiply(rows, values, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor | None]:
        (values, x), grad, grad_x = ctx.saved_tensors, _head_major(grad), None
        if ctx.needs_input_grad[2]:
            columns = ctx.rows.transposed()
            grad_x = multiply(columns, gather(ctx.rows, columns.order, values), grad)
        return None, sampled_product(ctx.rows, grad, x), grad_x


class _RowDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: CsrRows, targets: Tensor, sources: Tensor) -> Tensor:
        ctx.rows = rows
        ctx.save_for_backward(targets, sources)
        return sampled_product(rows, targets, sources)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        rows, columns, (targets, sources) = ctx.rows, ctx.rows.transposed(), ctx.saved_tensors
        by_column = gather(rows, columns.order, grad)
        return None, multiply(rows, grad, sources), multiply(columns, by_column, targets)


class _RowSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: CsrRows, scores: Tensor) -> Tensor:
        if _may_overflow(scores):
            highest = reduce_rows(rows, scores, "max")
            weights = (scores - at_targets(rows, highest)).exp_()
        else:
            weights = scores.exp()
        alpha = weights.div_(at_targets(rows, sum_rows(rows, weights)))
        ctx.rows = rows
        ctx.save_for_backward(alpha)
        return alpha

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        rows, (alpha,) = ctx.rows, ctx.saved_tensors
        weighted = alpha * grad
        totals = gather(rows, rows.row, sum_rows(rows, weighted))
        return None, torch.addcmul(weighted, alpha, totals, value=-1)


def _may_overflow(scores: Tensor) -> bool:
    """One quick pass can spare the CPU each row's maximum. On a GPU, the host would wait for it."""
    if not scores.numel():
        return False
    return not (scores.is_cpu and all(abs(bound.item()) < SAFE_SCORE for bound in scores.aminmax()))
