"""torch's `scaled_dot_product_attention`, with the derivatives that its fused kernels lack."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnn_impls.compat.torch import has_memory, is_transformed


def flash_attention(
    mask: Tensor | None, scale: float, dropout: float, queries: Tensor, keys: Tensor, values: Tensor
) -> Tensor:
    """[B, H, T, C] and two of [B, H, S, C] -> [B, H, T, C]. `mask` is added to the scores."""
    rows, formula = (queries, keys, values), partial(written_out, mask, scale, dropout)
    if is_transformed() or not (queries.numel() and keys.numel()):
        return formula(*rows)
    out = F.scaled_dot_product_attention(*rows, mask, dropout, scale=scale)
    # The formula would draw another mask. With dropout, a CPU's kernel has all derivatives anyway.
    return _AnyDerivative.apply(formula, out, *rows) if out.requires_grad and not dropout else out


def written_out(
    mask: Tensor | None,
    scale: float,
    dropout: float,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    edge: Tensor | None = None,
) -> Tensor:
    """The same with every score in memory. `edge`, [B, H, T, S, C], joins keys and values."""
    queries = queries * scale
    scores = queries @ keys.mT  # [B, H, T, S]
    if edge is not None:
        scores = scores + torch.einsum("bhtc,bhtsc->bhts", queries, edge)
    alpha = F.dropout(torch.softmax(scores if mask is None else scores + mask, dim=-1), dropout)
    out = alpha @ values
    return out if edge is None else out + torch.einsum("bhts,bhtsc->bhtc", alpha, edge)


class _AnyDerivative(torch.autograd.Function):
    """Passes `out` on. An unusual backward pass differentiates `formula(*rows)` in its place."""

    @staticmethod
    def forward(ctx: Any, formula: Callable[..., Tensor], out: Tensor, *rows: Tensor) -> Tensor:
        ctx.formula = formula
        ctx.save_for_backward(*rows)
        return out.view_as(out)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        differentiable, wanted = torch.is_grad_enabled(), ctx.needs_input_grad[2:]
        if not differentiable and has_memory(grad):
            return None, grad, None, None, None
        with torch.enable_grad():
            rows = [each.view_as(each) for each in ctx.saved_tensors]  # two may be one tensor
            out = ctx.formula(*rows)
        asked = list(compress(rows, wanted))
        grads = iter(torch.autograd.grad(out, asked, grad, create_graph=differentiable))
        return None, None, *[next(grads) if is_wanted else None for is_wanted in wanted]
