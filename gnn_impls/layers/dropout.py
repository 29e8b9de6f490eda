"""A faster dropout for the CPU.

Checkpointing draws each mask twice, perhaps once under a dispatch mode or a transform. So those
decide only how a mask is computed, and never which mask it is.
"""

from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn

from gnn_impls.backends.registry import why_unavailable
from gnn_impls.compat.torch import (
    has_memory,
    is_plain_eager,
    is_under_compiler,
    is_under_functorch,
    keep_checkpoints_uncompiled,
)

FEWEST_VALUES = 2**14  # torch drops fewer in the time that Python takes to reach a kernel
_PLAIN = (Tensor, nn.Parameter)


def dropout(x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`F.dropout`, with a mask that the backward computes again, so that nothing is stored.

    The masks follow `torch.manual_seed`, but are not torch's. It serves float32 and float64 tensors
    of 16,384 values or more on the CPU. For others, and when compiled or traced, it is `F.dropout`.

    >>> dropout(torch.ones(20_000), 0.75).unique()
    tensor([0., 4.])
    """
    return functional_dropout(x, p, training, inplace)


def functional_dropout(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` with torch's names for the arguments. Stored pickles name this function."""
    is_plain = type(input) in _PLAIN
    if is_plain and 0 <= p <= 1 and not (training and p):
        return input
    if not (is_plain and 0 < p < 1 and _is_served(input)):
        return F.dropout(input, p, training, inplace)
    keep_checkpoints_uncompiled()
    out = _dropped(input, torch.randint(2**62, (), device="cpu"), float(p))
    return input.copy_(out) if inplace else out


vars(functional_dropout)["__prepare_scriptable__"] = lambda: F.dropout  # if a module holds it


def _is_served(x: Tensor) -> bool:
    return (
        not (is_under_compiler() or torch.jit.is_tracing() or x.is_nested)
        and x.numel() >= FEWEST_VALUES
        and x.is_cpu
        and x.dtype in (torch.float32, torch.float64)
        and x.layout is torch.strided
        and why_unavailable("fused_cpu", x.device) is None
    )


def _dropped(x: Tensor, seed: Tensor, p: float) -> Tensor:
    if is_under_functorch():  # which takes only a slower kind of autograd function
        return _Dropped.forward(SimpleNamespace(), x, seed, p)
    return _Dropped.apply(x, seed, p)


class _Dropped(torch.autograd.Function):
    """Linear in `x`, and so its own derivative."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: Tensor, p: float) -> Tensor:
        from gnn_impls.backends.fused_cpu.dropout import dropped, factors  # needs llvmlite

        ctx.settings = seed, p
        if is_plain_eager() and type(x) in _PLAIN and has_memory(x):
            out = dropped(x, int(seed), p)
        else:
            out = x * factors(x, seed, p)
        return out if x.is_contiguous() else torch.empty_like(x).copy_(out)  # torch's strides

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _dropped(grad, *ctx.settings), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return _dropped(tangent, *ctx.settings)


def __getattr__(name: str) -> type:
    """Stored pickles look here for the classes that `accelerate` gave to these two modules."""
    if name not in ("Dropout", "MLP"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gnn_impls.layers.dropout_calls import class_with_our_dropout

    return class_with_our_dropout(nn.Dropout if name == "Dropout" else pyg.MLP)
